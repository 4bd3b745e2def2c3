// What the kernels of a matrix product share: which rows go together, and what becomes of their sums.

// A Band is neighbouring rows in two equal halves. In a gated product the near half is the gate's, and the far half is
// the same rows of the other matrix.
struct Band { Target near, far; uint nearRow, farRow; };

Band bandOf(uint index, uint rows) {
    if (args.delivery == GATE_BY_FIRST) return Band(args.first, args.second, index * rows / 2, index * rows / 2);
    uint firstBands = ceilDiv(args.first.rows, rows), secondBands = ceilDiv(args.second.rows, rows);
    Target target = args.first;
    if (index >= firstBands + secondBands) {
        target = args.third;
        index -= firstBands + secondBands;
    } else if (index >= firstBands) {
        target = args.second;
        index -= firstBands;
    }
    return Band(target, target, index * rows, index * rows + rows / 2);
}

#include "activation.glsl"

// A kernel delivers the sums of one row at a time, or of four.
#ifdef DELIVERS_QUADS
#define Values vec4
#define valuesAt quadAt
vec4 activate(vec4 x) { return vec4(activate(x.x), activate(x.y), activate(x.z), activate(x.w)); }
vec4 gate(vec4 by, vec4 x) { return vec4(gate(by.x, x.x), gate(by.y, x.y), gate(by.z, x.z), gate(by.w, x.w)); }
#else
#define Values float
#define valuesAt floatAt
#endif

Values biasOf(Target target, uint expert, uint row) {
    return target.bias == 0 || row >= target.rows ? Values(0.0f) : valuesAt(target.bias + expert * target.stack + row);
}

// joined returns what becomes of a row's sum, given what the output holds.
Values joined(Target target, uint token, uint row, Values sum) {
    if (args.delivery == WRITE || row >= target.rows) return activate(sum);
    Values held = valuesAt(rowOf(target.to, target.rows, token) + row);
    return args.delivery == ADD ? held + sum : gate(held, sum);
}

void write(Target target, uint token, uint row, Values values) {
    if (row < target.rows) put(rowOf(target.to, target.rows, token) + row, values);
}

// deliver writes the results at an offset into both halves of a band.
void deliver(Band band, uint expert, uint token, uint offset, Values near, Values far) {
    uint nearRow = band.nearRow + offset, farRow = band.farRow + offset;
    near += biasOf(band.near, expert, nearRow);
    far += biasOf(band.far, expert, farRow);
    if (args.delivery == GATE_BY_FIRST) {
        write(band.far, token, farRow, gate(near, far));
        return;
    }
    near = joined(band.near, token, nearRow, near);
    far = joined(band.far, token, farRow, far);
    write(band.near, token, nearRow, near);
    write(band.far, token, farRow, far);
}
