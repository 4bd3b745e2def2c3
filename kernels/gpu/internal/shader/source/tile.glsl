// The product of a band of BAND_ROWS rows and TOKENS tokens, on matrix units. The grid is tokens, bands, and splits of
// the columns.
//
// A step covers two pieces of each row. Each thread unpacks one into shared memory, and fetches its next while that is
// multiplied. The activations are staged in the order of the weights' runs.

#include "types/weights.glsl"
#include "tile_stages.glsl"
#include "tile_results.glsl"

#define pieces (args.columns / 32)
#define PREFETCH_STEPS 12
#define THREAD_TOKENS (TOKENS * 8 / THREADS)

Address weightRow;
uint tokenRows[THREAD_TOKENS];
Packed weights;
uvec4 activations[THREAD_TOKENS];

// A row with an odd number of pieces ends with its last one twice, the second time against zeros.
uint pieceOf(uint step, uint which) { return min(2 * step + which, pieces - 1); }

void prefetchStep(uint step) { prefetch(weightRow + min(step * rowBytes(512) / 8, rowBytes(args.columns) - 1)); }

void fetchStep(uint step) {
    weights = fetchPiece(weightRow, pieceOf(step, thread % 2));
    uint which = thread / 4 % 2, column = columnOf(pieceOf(step, which), thread / 2 % 2) + thread % 2 * 8;
    UNROLL for (uint i = 0; i < THREAD_TOKENS; i++) {
        activations[i] = 2 * step + which < pieces ? load128(addressOf(tokenRows[i] + column / 2)) : uvec4(0);
    }
}

void stageStep(uint step, uint stage) {
    UNROLL for (uint i = 0; i < 4; i++) {
        share128(stagedAt(stage, thread / 2, thread % 2 * 4 + i), weightHalves(weights, 2 * step + thread % 2, i / 2, i % 2));
    }
    UNROLL for (uint i = 0; i < THREAD_TOKENS; i++) share128(stagedAt(stage, BAND_ROWS + thread / 8 + i * THREADS / 8, thread % 8), activations[i]);
}

void run() {
    uint first = group.x * TOKENS, count = min(uint(TOKENS), args.tokens - first), expert = 0;
    if (args.experts != 0) {
        awaitInputs();
        uvec4 tile = load128(addressOf(args.experts + 4 * group.x));
        expert = tile.x, first = tile.y, count = tile.z;
        if (count == 0) return;
    }
    Band band = bandOf(group.y, BAND_ROWS);
    uint row = thread / 2 % (BAND_ROWS / 2);
    weightRow = thread < BAND_ROWS ? rowAddress(band.near, expert, band.nearRow + row) : rowAddress(band.far, expert, band.farRow + row);
    UNROLL for (uint i = 0; i < THREAD_TOKENS; i++) {
        tokenRows[i] = args.from + (first + min(thread / 8 + i * THREADS / 8, count - 1)) * (args.columns / 2);
    }

    uint steps = ceilDiv(pieces, 2), step = steps * group.z / args.splits, end = steps * (group.z + 1) / args.splits;
    for (uint i = thread % 2; i < PREFETCH_STEPS; i += 2) prefetchStep(step + i);
    awaitInputs();
    clearSums();
    fetchStep(step);
    for (uint stage = 0; step < end; step++) {
        stageStep(step, stage);
        fetchStep(min(step + 1, end - 1));
        if (step % 2 == thread % 2) prefetchStep(min(step + PREFETCH_STEPS, end));
        publishStage();
        multiplyStage(stage);
        stage = stage + 1 == STAGES ? 0 : stage + 1;
    }
    finishStages();

    UNROLL for (uint pass = 0; pass < TOKENS / PASS_TOKENS; pass++) {
        sharePass(pass);
        barrier();
        for (uint line = thread / HALF_QUADS; line < PASS_TOKENS && pass * PASS_TOKENS + line < count; line += THREADS / HALF_QUADS) {
            uint token = first + pass * PASS_TOKENS + line, offset = thread % HALF_QUADS * 4;
            vec4 near = sharedQuad(line * SUMS_BYTES + offset * 4), far = sharedQuad(line * SUMS_BYTES + (BAND_ROWS / 2 + offset) * 4);
            if (args.splits == 1) {
                deliverScaled(band, expert, token, offset, near, far);
            } else {
                put(partialAt(group.z, token, offset), near);
                put(partialAt(group.z, token, BAND_ROWS / 2 + offset), far);
            }
        }
        barrier();
    }
}
