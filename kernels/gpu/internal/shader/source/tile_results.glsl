// Where a tile's sums go. If its columns are split between workgroups, they wait as partials for gather.glsl.

#define DELIVERS_QUADS
#include "product.glsl"

#define HALF_QUADS (BAND_ROWS / 8)

// The grids of both kernels have the bands along y.
uint partialAt(uint split, uint token, uint offset) {
    return args.partials + ((split * args.tokens + token) * groups.y + group.y) * BAND_ROWS + offset;
}

void deliverScaled(Band band, uint expert, uint token, uint offset, vec4 near, vec4 far) {
    float scale = floatAt(args.norm + token);
    deliver(band, expert, token, offset, near * scale, far * scale);
}
