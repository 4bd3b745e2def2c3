// The types with 32 weights in a block: Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL and MXFP4.

#include "types/blocks.glsl"

uint runOf(uint piece, uint side) { return side; }

#if defined(Q8_0)

#define SIGNED_CODES
struct Packed { uint scale; Loose first, second; };

Packed fetch(Address block, uint piece) { return Packed(fixed16(block), fetchLoose(block + 2), fetchLoose(block + 18)); }
Run unpack(Packed p, uint piece, uint side) { return Run(tighten(side == 0 ? p.first : p.second), fromHalf(p.scale), 0.0f); }

#elif defined(Q4_0) || defined(IQ4_NL) || defined(MXFP4)

#include "types/code_books.glsl"
struct Packed { uint scale; Loose codes; };

Packed fetch(Address block, uint piece) {
    return Packed(BLOCK_BYTES == 17 ? fixed8(block) : fixed16(block), fetchLoose(block + (BLOCK_BYTES - 16)));
}

Run unpack(Packed p, uint piece, uint side) {
    uvec4 codes = nibbles(tighten(p.codes), side);
#if defined(Q4_0)
    return Run(codes, fromHalf(p.scale), -8.0f * fromHalf(p.scale));
#elif defined(IQ4_NL)
    return Run(lookUpAll(NON_LINEAR, codes), fromHalf(p.scale), 0.0f);
#else
    return Run(lookUpAll(TWICE_FP4, codes), 0.5f * uintBitsToFloat(p.scale << 23), 0.0f);
#endif
}

#else

// After the scale, the _1 types have an offset, and then the Q5 types have each code's fifth bit.
#define HAS_OFFSET (BLOCK_BYTES != 22)
#define HAS_FIFTH_BITS (BLOCK_BYTES != 20)
struct Packed { uint scale, offset; uvec2 fifthBits; Loose codes; };

Packed fetch(Address block, uint piece) {
    Address codes = block + (BLOCK_BYTES - 16);
    return Packed(fixed16(block), fixed16(block + 2), uvec2(fixed16(codes - 4), fixed16(codes - 2)), fetchLoose(codes));
}

Run unpack(Packed p, uint piece, uint side) {
    uvec4 codes = nibbles(tighten(p.codes), side);
    if (HAS_FIFTH_BITS) {
        uvec4 bits = uvec4(side == 0 ? p.fifthBits.x : p.fifthBits.y) >> uvec4(0, 4, 8, 12) & 15u;
        codes |= bits * 0x02040810u & 0x10101010u; // bit i moves to bit 4 of byte i
    }
    float scale = fromHalf(p.scale);
    return Run(codes, scale, HAS_OFFSET ? fromHalf(p.offset) : -16.0f * scale);
}

#endif
