package main

import "github.com/hotseat/hotseat/gguf"

// A quantFormat describes a quantised type to the kernel builders.
//
// Its unpacker reads one block of a vector's worth of rows through a [reader], which puts each row in its own lane, and
// hands the pieces to a [sink]. A new type is an unpacker and a row here, and a reference in package simd.
type quantFormat struct {
	name   string
	ggml   gguf.Type
	bits   int // of the unsigned weights that the unpacker hands over
	unpack func(r *reader, s sink)
}

var quantFormats = []*quantFormat{
	{"Q8_0", gguf.Q8_0, 8, unpackQ8_0},
	{"Q4_0", gguf.Q4_0, 4, unpackQ4_0},
	{"Q4K", gguf.Q4_K, 4, unpackQ4K},
	{"Q6K", gguf.Q6_K, 6, unpackQ6K},
}

// wide says whether blocks are 256 weights in groups with integer scales, rather than 32 weights.
func (q *quantFormat) wide() bool { return q.ggml.BlockLen() == 256 }

// A sink takes the pieces of a block in the order below, and frees their registers.
type sink interface {
	// quad takes weights 4i to 4i+3 as unsigned bytes. A narrow block's are offset by half their range.
	quad(i int, weights operand)
	// endGroup takes the integer scale of the quads since the last group, in a wide block. A group too long for
	// [target.quadsPerSum] is given in parts.
	endGroup(scale operand)
	// offsets takes two 16-bit factors for a wide block's pair of negated sums of so many activations. Those of 32
	// have a scale of their own; those of 16 are in the units of the weights.
	offsets(pair, of int, factors operand)
	// endBlock takes the block's scale as a float, and then that of the offsets if they have one.
	endBlock(scales ...operand)
}

// Q8_0 is a 16-bit scale and 32 signed bytes.
func unpackQ8_0(r *reader, s sink) {
	for column := 0; column < 32; column += r.span() {
		for i, weights := range r.words(2+column, r.span()) {
			s.quad(column/4+i, r.offsetBytes(weights))
		}
	}
	s.endBlock(r.halves(0))
}

// Q4_0 is a 16-bit scale and 16 bytes, whose low nibbles are the first 16 weights.
func unpackQ4_0(r *reader, s sink) {
	// As high nibbles, the weights are offset by 128 like any other narrow type's. Without VNNI that would overflow,
	// and the multiplier makes up the factor of 16 instead.
	shift := 0
	if r.vnni {
		shift = 4
	}
	nibble := r.mask(0x0F << shift)
	for i, packed := range r.words(2, 16) {
		s.quad(i, r.field(packed, shift, nibble))
		s.quad(i+4, r.field(packed, shift-4, nibble))
		r.free(packed)
	}
	r.free(nibble)
	s.endBlock(r.update(r.halves(0), "VMULPS", r.floats(1.0/16)))
}

// Q4_K is two 16-bit scales, 12 bytes that pack a 6-bit scale and offset for each group of 32, and four runs of 32 bytes
// that each hold two groups.
func unpackQ4K(r *reader, s sink) {
	head := r.words(0, 16)
	sixBits := func(first operand, shift int) []operand {
		last := r.insertField(r.field(head[3], shift, r.bytes(0x0F)), first, -2, r.bytes(0x30))
		return r.hold(r.field(first, 0, r.bytes(0x3F)), last)
	}
	scales, offsets := sixBits(head[1], 0), sixBits(head[2], -4)
	r.free(head[1:]...)

	nibble := r.mask(0x0F)
	for run := range 4 {
		packed := r.words(16+32*run, 32)
		for side := range 2 {
			group := 2*run + side
			for i := range packed {
				s.quad(8*group+i, r.field(packed[i], -4*side, nibble))
			}
			s.endGroup(r.unsignedScale(scales[group/4], group%4))
		}
		r.free(packed...)
	}
	for pair := range 4 {
		s.offsets(pair, 32, r.pick(offsets[pair/2], [4]int{pair % 2 * 2, none, pair%2*2 + 1, none}))
	}
	s.endBlock(r.halfAt(head[0], 0), r.halfAt(head[0], 2))
}

// Q6_K is 128 bytes of low nibbles, 64 of high pairs of bits, a signed scale for each group of 16, and a 16-bit scale.
// In each half of the block, byte i of the high bits serves weights i, i+32, i+64 and i+96.
func unpackQ6K(r *reader, s sink) {
	scales := r.words(192, 16)
	nibble, pair := r.mask(0x0F), r.mask(0x30)
	for side := range 2 {
		for column := 0; column < 32; column += r.span() {
			high := r.words(128+32*side+column, r.span())
			for run := range 2 {
				low := r.words(64*side+32*run+column, r.span())
				for quarter := run; quarter < 4; quarter += 2 {
					for i := range low {
						quad := (128*side+32*quarter+column)/4 + i
						s.quad(quad, r.insertField(r.field(low[i], -4*(quarter/2), nibble), high[i], 4-2*quarter, pair))
						if group := quad / 4; (quad+1)%min(4, r.quadsPerSum(6)) == 0 {
							s.endGroup(r.signedScale(scales[group/4], group%4))
						}
					}
				}
				r.free(low...)
			}
			r.free(high...)
		}
	}
	for pair := range 8 {
		// Weights are offset by 32, and a byte in a word's high half shifted right by 3 is 32 times itself.
		s.offsets(pair, 16, r.update(r.pick(scales[pair/2], [4]int{none, pair % 2 * 2, none, pair%2*2 + 1}), "VPSRAW", imm(3)))
	}
	s.endBlock(r.halves(208))
}
