// The product of matrices and one token, or one token and expert, for each group.y. Memory's speed bounds it.
//
// Each workgroup normalises and quantises the token for itself, which is quicker than a launch that does it once. Then
// each subgroup multiplies two rows at a time, with a piece to a lane.

#include "types/weights.glsl"
#include "product.glsl"

#define pieces (args.columns / 32)
#define PREFETCH_BYTES 4096 // of each row that a subgroup starts with

// Shared memory has a reduction, and then the token as arrays with an element for each piece.
uint staged(uint array, uint piece) { return REDUCTION_BYTES + (array * pieces + piece) * 16; }

#ifdef FLOAT_WEIGHTS

#define IN_FLIGHT 1

// The arrays are the eight quads of a piece.
void stageRun(uint piece, uint side, uint turn, vec4 a, vec4 b, vec4 c, vec4 d) {
    share(staged(side * 4 + turn % 4, piece), a);
    share(staged(side * 4 + (turn + 1) % 4, piece), b);
    share(staged(side * 4 + (turn + 2) % 4, piece), c);
    share(staged(side * 4 + (turn + 3) % 4, piece), d);
}

float dotPiece(Packed p, uint piece) {
    float sum = 0.0f;
    UNROLL for (uint i = 0; i < 8; i++) sum += dot(weightsOf(p, piece, i / 4, i % 4), sharedQuad(staged(i, piece)));
    return sum;
}

#else

#define IN_FLIGHT 2

// The arrays are each side's bytes, and then both sides' scales and sums.
void stageRun(uint piece, uint side, uint turn, vec4 a, vec4 b, vec4 c, vec4 d) {
    float peak = uintBitsToFloat(max(max(peakBits(a), peakBits(b)), max(peakBits(c), peakBits(d))));
    float factor = 127.0f / max(peak, 1e-30f), scale = peak * (1.0f / 127.0f);
    uvec4 bytes = uvec4(bytesOf(a * factor), bytesOf(b * factor), bytesOf(c * factor), bytesOf(d * factor));
    int sum = 0;
    UNROLL for (uint i = 0; i < 4; i++) {
        share32(staged(side, piece) + (turn + i) % 4 * 4, bytes[i]);
        sum = dotBytes(bytes[i], 0x01010101u, sum);
    }
    share(staged(2, piece) + side * 8, scale);
    share(staged(2, piece) + side * 8 + 4, scale * float(sum));
}

float dotPiece(Packed p, uint piece) {
    vec4 factors = sharedQuad(staged(2, piece));
    float sum = 0.0f;
    UNROLL for (uint side = 0; side < 2; side++) {
        Run run = runIn(p, piece, side);
        uvec4 bytes = shared128(staged(side, piece));
        int codes = 0;
        UNROLL for (uint i = 0; i < 4; i++) codes = dotBytes(run.codes[i], bytes[i], codes);
        sum += run.scale * factors[2 * side] * float(codes) + run.offset * factors[2 * side + 1];
    }
    return sum;
}

#endif

// stage puts a token in shared memory, times the norm's weights, and returns the norm's remaining factor.
float stage(uint token) {
    float squares = 0.0f;
    for (uint run = thread; run < 2 * pieces; run += THREADS) {
        // Lanes begin at different quads of their runs, so that they read different banks of the cache.
        uint piece = run / 2, side = run % 2, turn = lane / 2;
        vec4 x[4];
        UNROLL for (uint i = 0; i < 4; i++) {
            uint column = columnOf(piece, side) + (turn + i) % 4 * 4;
            x[i] = quadAt(args.from + token * args.columns + column);
            squares += dot(x[i], x[i]);
            if (args.norm != 0) x[i] *= quadAt(args.norm + column);
        }
        stageRun(piece, side, turn, x[0], x[1], x[2], x[3]);
    }
    squares = groupAdd(squares, 0);
    return args.norm == 0 ? 1.0f : normFactor(squares / float(args.columns) + args.epsilon);
}

void prefetchBand(uint index, uint expert) {
    Band band = bandOf(index, 2);
    Address near = rowAddress(band.near, expert, band.nearRow), far = rowAddress(band.far, expert, band.farRow);
    for (uint at = lane * 64; at < min(rowBytes(args.columns), uint(PREFETCH_BYTES)); at += LANES * 64) {
        prefetch(near + at);
        prefetch(far + at);
    }
}

void run() {
    uint token = group.y, source = token, expert = 0;
    uint index = group.x * SUBGROUPS + subgroup;
    uint bands = args.delivery == GATE_BY_FIRST ? args.first.rows : ceilDiv(args.first.rows, 2) + ceilDiv(args.second.rows, 2) + ceilDiv(args.third.rows, 2);
    if (args.experts != 0) {
        awaitInputs();
        expert = uint(floatAt(rowOf(args.experts, 2 * args.used, token / args.used) + token % args.used));
        source = token / args.sharing;
    }
    if (index < bands) prefetchBand(index, expert);
    awaitInputs();
    float factor = stage(source);

    for (; index < bands; index += groups.x * SUBGROUPS) {
        Band band = bandOf(index, 2);
        Address nearRow = rowAddress(band.near, expert, band.nearRow), farRow = rowAddress(band.far, expert, band.farRow);
        float near = 0.0f, far = 0.0f;
        for (uint first = lane; first < pieces; first += IN_FLIGHT * LANES) {
            Packed nears[IN_FLIGHT], fars[IN_FLIGHT];
            UNROLL for (uint i = 0; i < IN_FLIGHT; i++) {
                uint piece = first + i * LANES < pieces ? first + i * LANES : first;
                nears[i] = fetchPiece(nearRow, piece);
                fars[i] = fetchPiece(farRow, piece);
            }
            UNROLL for (uint i = 0; i < IN_FLIGHT; i++) {
                bool real = first + i * LANES < pieces;
                uint piece = real ? first + i * LANES : first;
                float nearPart = dotPiece(nears[i], piece), farPart = dotPiece(fars[i], piece);
                near += real ? nearPart : 0.0f;
                far += real ? farPart : 0.0f;
            }
        }
        near = subgroupAdd(near);
        far = subgroupAdd(far);
        if (lane == 0) deliver(band, expert, token, 0, near * factor, far * factor);
    }
}
