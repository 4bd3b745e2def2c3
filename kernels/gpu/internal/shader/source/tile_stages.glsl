// Picks the way to multiply a tile's stages.

#define STAGE_BYTES ((BAND_ROWS + TOKENS) * LINE_BYTES)
#define PASS_TOKENS 32
#define SUMS_BYTES (BAND_ROWS * 4 + 16)

#if HOPPER
#include "tile_hopper.h"
#else
#include "tile_fragments.glsl"
#endif
