// Writes the norm of each row, or adds it, perhaps times the SiLU of a gate. The grid is rows and their parts.

#include "norm.glsl"

void run() {
    awaitInputs();
    uint start = rowOf(0, args.width * groups.y, group.x) + group.y * args.width, from = args.from + start, to = args.to + start;
    float mean = 0.0f, squares = 0.0f;
    if ((args.norm.flags & CENTRED) != 0) {
        for (uint i = thread; i < args.width; i += THREADS) mean += floatAt(from + i);
        mean = groupAdd(mean, 0) / float(args.width);
    }
    for (uint i = thread; i < args.width; i += THREADS) squares += (floatAt(from + i) - mean) * (floatAt(from + i) - mean);
    squares = groupAdd(squares, REDUCTION_BYTES) / float(args.width);
    for (uint i = thread; i < args.width; i += THREADS) {
        float x = normed(args.norm, i, floatAt(from + i), mean, squares);
        if (args.gate != 0) x *= floatAt(args.gate + start + i) * sigmoid(floatAt(args.gate + start + i));
        put(to + i, args.residual == 0 ? x : x + floatAt(to + i));
    }
}
