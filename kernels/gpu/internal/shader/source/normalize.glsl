// Writes the norm of each row, or adds it.

#include "norm.glsl"

void run() {
    awaitInputs();
    uint from = rowOf(args.from, args.width, group.x), to = rowOf(args.to, args.width, group.x);
    float mean = 0.0f, squares = 0.0f;
    if ((args.norm.flags & CENTRED) != 0) {
        for (uint i = thread; i < args.width; i += THREADS) mean += floatAt(from + i);
        mean = groupAdd(mean, 0) / float(args.width);
    }
    for (uint i = thread; i < args.width; i += THREADS) squares += (floatAt(from + i) - mean) * (floatAt(from + i) - mean);
    squares = groupAdd(squares, REDUCTION_BYTES) / float(args.width);
    for (uint i = thread; i < args.width; i += THREADS) {
        float x = normed(args.norm, i, floatAt(from + i), mean, squares);
        put(to + i, args.residual == 0 ? x : x + floatAt(to + i));
    }
}
