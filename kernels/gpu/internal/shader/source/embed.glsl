// Writes a row of a matrix to each row of a buffer, or adds it.

#include "types/weights.glsl"

void run() {
    awaitInputs();
    uint index = load32(args.indices + group.x * ROW_BYTES);
    for (uint piece = thread; piece < args.columns / 32; piece += THREADS) {
        Packed p = fetchPiece(args.weights + Address(index) * rowBytes(args.columns), piece);
        UNROLL for (uint i = 0; i < 8; i++) {
            uint to = args.to + group.x * args.columns + columnOf(piece, i / 4) + i % 4 * 4;
            vec4 x = weightsOf(p, piece, i / 4, i % 4) * args.scale;
            put(to, args.residual == 0 ? x : x + quadAt(to));
        }
    }
}
