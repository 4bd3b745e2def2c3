package spec

import "github.com/hotseat/hotseat/gguf"

// Formats lists the quantised types. A new one is a row and an unpacker here, and the same in simd's reference.
var Formats = []*Format{
	{"Q8_0", gguf.Q8_0, 8, 32, unpackQ8_0},
	{"Q4_0", gguf.Q4_0, 4, 32, unpackQ4_0},
	{"Q4K", gguf.Q4_K, 4, 32, unpackQ4K},
	{"Q6K", gguf.Q6_K, 6, 16, unpackQ6K},
}

// Q8_0 is a 16-bit scale and 32 signed bytes.
func unpackQ8_0(r Reader, s Sink) {
	for column := 0; column < 32; column += r.Span() {
		for i, weights := range r.Words(2+column, r.Span()) {
			s.Quad(column/4+i, r.SignedBytes(weights))
		}
	}
	s.EndBlock(r.Half(0))
}

// Q4_0 is a 16-bit scale and 16 bytes, whose low nibbles are the first 16 weights.
func unpackQ4_0(r Reader, s Sink) {
	for i, packed := range r.Words(2, 16) {
		s.Quad(i, r.Nibbles(packed, false))
		s.Quad(i+4, r.Nibbles(packed, true))
		r.Free(packed)
	}
	s.EndBlock(r.NibbleScale(r.Half(0)))
}

// Q4_K is two 16-bit scales, 12 bytes that pack a 6-bit scale and offset for each group of 32, and four runs of 32 bytes
// that each hold two groups.
func unpackQ4K(r Reader, s Sink) {
	head := r.Words(0, 16)
	sixBits := func(first Vector, shift int) []Vector {
		return r.Hold(r.Field(first, 0, 0x3F), r.Insert(r.Field(head[3], shift, 0x0F), first, -2, 0x30))
	}
	scales, offsets := sixBits(head[1], 0), sixBits(head[2], -4)
	blockScales := r.Hold(r.HalfIn(head[0], 0), r.HalfIn(head[0], 2))
	r.Free(head...)

	for run := range 4 {
		packed := r.Words(16+32*run, 32)
		for side := range 2 {
			group := 2*run + side
			for i := range packed {
				s.Quad(8*group+i, r.Field(packed[i], -4*side, 0x0F))
			}
			s.EndGroup(r.GroupScale(scales[group/4], group%4, false))
		}
		r.Free(packed...)
	}
	for pair := range 4 {
		s.Offsets(pair, 32, r.Offsets(offsets[pair/2], pair%2*2, false, 0))
	}
	s.EndBlock(blockScales...)
}

// Q6_K is 128 bytes of low nibbles, 64 of high pairs of bits, a signed scale for each group of 16, and a 16-bit scale.
// In each half of the block, byte i of the high bits serves weights i, i+32, i+64 and i+96. Weights are offset by 32.
func unpackQ6K(r Reader, s Sink) {
	scales := r.Hold(r.Words(192, 16)...)
	for start := 0; start < 64; start += r.Span() {
		side, column := start/32, start%32
		high := r.Words(128+start, r.Span())
		for run := range 2 {
			low := r.Words(64*side+32*run+column, r.Span())
			for quarter := run; quarter < 4; quarter += 2 {
				for i := range low {
					quad := (128*side+32*quarter+column)/4 + i
					s.Quad(quad, r.Insert(r.Field(low[i], -4*(quarter/2), 0x0F), high[i], 4-2*quarter, 0x30))
					if group := quad / 4; quad%4 == 3 {
						s.EndGroup(r.GroupScale(scales[group/4], group%4, true))
					}
				}
			}
			r.Free(low...)
		}
		r.Free(high...)
	}
	for pair := 0; pair < 8 && !r.Centres(); pair++ {
		s.Offsets(pair, 16, r.Offsets(scales[pair/2], pair%2*2, true, 5))
	}
	s.EndBlock(r.Half(208))
}
