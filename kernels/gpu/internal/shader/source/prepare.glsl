// Turns each row into the 16-bit floats that tile.glsl multiplies, with a scale that keeps them in range. The scale
// also carries the factor of an RMS norm.

vec4 weighted(vec4 x, uint column) { return args.norm == 0 ? x : x * quadAt(args.norm + column); }

void run() {
    awaitInputs();
    uint row = group.x, from = args.from + (args.sources == 0 ? row : wordAt(args.sources + row)) * args.columns;
    float squares = 0.0f;
    uint peak = 0;
    for (uint column = thread * 4; column < args.columns; column += THREADS * 4) {
        vec4 x = quadAt(from + column);
        squares += dot(x, x);
        peak = max(peak, peakBits(weighted(x, column)));
    }
    squares = groupAdd(squares, 0);
    float scale = uintBitsToFloat(groupMax(peak, REDUCTION_BYTES)) * (1.0f / 1024.0f), factor = 1.0f / max(scale, 1e-30f);
    for (uint column = thread * 4; column < args.columns; column += THREADS * 4) {
        store64(addressOf(args.to + (row * args.columns + column) / 2), halvesOf(weighted(quadAt(from + column), column) * factor));
    }
    if (args.norm != 0) scale *= inversesqrt(squares / float(args.columns) + args.epsilon);
    if (thread == 0) put(args.scales + row, scale);
}
