package arm

import (
	"fmt"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// A reader is the [spec.Reader] for NEON. It reads the four rows that rowRegs point at.
type reader struct {
	*function
	biased bool             // whether Nibbles leaves the 8 for the multiplier to take away
	room   int              // the registers that Hold must leave free
	kept   map[byte]operand // registers with a value in every byte
}

func newReader(f *function, q *spec.Format, biased bool) *reader {
	r := &reader{function: f, biased: biased, room: 2*8 + 1, kept: map[byte]operand{}} // 32 bytes, a group made of them, its scale
	keep := func(value byte, needed bool) {
		if needed {
			r.kept[value] = f.into(f.lasting(), movi(value))
		}
	}
	keep(0x0F, q.Bits < 8)
	keep(0x30, q.Bits == 6)
	keep(8, q.Bits == 4 && !q.Wide() && !biased)
	return r
}

// withBytes emits result = v op a vector with a value in every byte.
func (r *reader) withBytes(result operand, op opcode, v operand, value byte) operand {
	other := r.kept[value]
	if other == "" {
		other = r.apply(movi(value))
		defer r.free(other)
	}
	return r.into(result, op, v, other)
}

func (r *reader) Span() int                         { return vectorBytes }
func (r *reader) Centres() bool                     { return false }
func (r *reader) Free(vectors ...operand)           { r.free(vectors...) }
func (r *reader) SignedBytes(v operand) operand     { return v }
func (r *reader) NibbleScale(scale operand) operand { return scale }

// Hold spills what would leave too little room.
func (r *reader) Hold(vectors ...operand) []operand {
	return spec.Collect(len(vectors), func(i int) operand {
		if r.spare() >= r.room {
			return vectors[i]
		}
		return r.spill(vectors[i])
	})
}

func (r *reader) Words(offset, count int) []operand {
	if count > vectorBytes {
		return append(r.Words(offset, vectorBytes), r.Words(offset+vectorBytes, count-vectorBytes)...)
	}
	rows := spec.Collect(lanes, func(row int) operand { return r.load(at(offset, rowRegs[row])) })
	low01, high01 := r.interleave(words, rows[0], rows[1])
	low23, high23 := r.interleave(words, rows[2], rows[3])
	w0, w1 := r.interleave(doubles, low01, low23)
	w2, w3 := r.interleave(doubles, high01, high23)
	return []operand{w0, w1, w2, w3}
}

// Half gathers in a general register, since the vector units are the busy ones.
func (r *reader) Half(offset int) operand {
	r.emit("MOVHU", at(offset, rowRegs[0]), scratchReg)
	for row := 1; row < lanes; row++ {
		r.emit("MOVHU", at(offset, rowRegs[row]), scratch2Reg)
		r.emit("ORR", fmt.Sprint(scratch2Reg, "<<", 16*row), scratchReg)
	}
	return r.update(r.fetch("FMOVD", scratchReg), fcvtl)
}

func (r *reader) HalfIn(v operand, first int) operand {
	return r.update(r.pick(v, func(i int) int { return i/2%lanes*4 + first + i%2 }), fcvtl)
}

// shifted returns each byte moved left by count bits, or right if count is negative, and the bits that can still be set.
func (r *reader) shifted(v operand, count int) (result operand, live byte) {
	if count < 0 {
		return r.apply(ushr(bytes, -count), v), 0xFF >> -count
	}
	return r.apply(shl(bytes, count), v), 0xFF << count
}

func (r *reader) Field(v operand, shift int, mask byte) operand {
	if shift == 0 {
		return r.withBytes(r.vector(), and, v, mask)
	}
	v, live := r.shifted(v, shift)
	if live&^mask == 0 {
		return v
	}
	return r.withBytes(v, and, v, mask)
}

func (r *reader) Insert(into, v operand, shift int, mask byte) operand {
	if shift != 0 {
		v, _ = r.shifted(v, shift)
		defer r.free(v)
	}
	return r.withBytes(into, bit, v, mask)
}

func (r *reader) Nibbles(v operand, high bool) operand {
	shift := 0
	if high {
		shift = -4
	}
	if v = r.Field(v, shift, 0x0F); r.biased {
		return v
	}
	return r.withBytes(v, sub, v, 8)
}

// GroupScale returns 32 bits.
func (r *reader) GroupScale(v operand, b int, signed bool) operand {
	return r.extend(words, v, signed, 0, func(row int) int { return 4*row + b })
}

// Offsets returns the four rows' first numbers, and then their second ones.
func (r *reader) Offsets(v operand, b int, signed bool, shift int) operand {
	return r.extend(halves, v, signed, shift, func(i int) int { return 4*(i%lanes) + b + i/lanes })
}

// extend returns a vector whose i-th element is byte from(i) of v, times 2 to the shift.
func (r *reader) extend(s shape, v operand, signed bool, shift int, from func(i int) int) operand {
	size, place := s.bits()/8, 0
	if signed {
		place = size - 1
	}
	v = r.pick(v, func(i int) int {
		if i%size != place {
			return none
		}
		return from(i / size)
	})
	switch {
	case signed:
		return r.update(v, sshr(s, 8*place-shift))
	case shift > 0:
		return r.update(v, shl(s, shift))
	}
	return v
}
