package x86

import (
	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// A reader is the [spec.Reader] for x86.
type reader struct {
	*function
	rows  rowSet
	masks map[byte]operand
}

func newReader(f *function) *reader { return &reader{f, f.weightRows(f.lanes), map[byte]operand{}} }

func (r *reader) Span() int               { return 2 * r.lanes }
func (r *reader) Free(vectors ...operand) { r.free(vectors...) }

func (r *reader) Hold(vectors ...operand) []operand {
	return spec.Collect(len(vectors), func(i int) operand { return r.spill(vectors[i]) })
}

func (r *reader) Words(offset, bytes int) []operand {
	if bytes > r.Span() {
		return append(r.Words(offset, 16), r.Words(offset+16, 16)...)
	}
	words := r.transposed(offset, bytes)
	// Leave room to read as much again, and to work.
	for i := len(words) - 1; i >= 0 && r.freeRegisters() < r.Span()/4+2; i-- {
		words[i] = r.spill(words[i])
	}
	return words
}

func (r *reader) transposed(offset, bytes int) []operand {
	if bytes == 16 {
		return r.transpose4(spec.Collect(4, func(row int) operand { return r.everyFourth(row, offset) }))
	}
	twoRows := func(first int) []operand {
		return r.transpose4(spec.Collect(4, func(i int) operand {
			v := r.vector()
			r.move(r.rows.at(first+i, offset), ymm(v))
			r.emit("VINSERTI64X4", imm(1), r.rows.at(first+i+4, offset), v, v)
			return v
		}))
	}
	low, high := twoRows(0), twoRows(8)
	for i := range 4 {
		first := r.apply("VSHUFI32X4", imm(0x88), high[i], low[i])
		r.emit("VSHUFI32X4", imm(0xDD), high[i], low[i], high[i])
		r.free(low[i])
		low[i] = first
	}
	return append(low, high...)
}

// everyFourth returns 16 bytes of a row, then of the row four on, and so on.
func (r *reader) everyFourth(row, offset int) operand {
	v, insert := r.vector(), "VINSERTI128"
	if r.avx512() {
		insert = "VINSERTI32X4"
	}
	r.move(r.rows.at(row, offset), xmm(v))
	r.emit(insert, imm(1), r.rows.at(row+4, offset), ymm(v), ymm(v))
	for part := 2; part < r.lanes/4; part++ {
		r.emit(insert, imm(part), r.rows.at(row+4*part, offset), v, v)
	}
	return v
}

func (r *reader) Half(offset int) operand {
	parts := r.vectors(r.lanes / 8)
	r.zero(parts...)
	for row := range r.lanes {
		part := xmm(parts[row/8])
		r.emit("VPINSRW", imm(row%8), r.rows.at(row, offset), part, part)
	}
	v := parts[0]
	if r.avx512() {
		r.emit("VINSERTI32X4", imm(1), xmm(parts[1]), ymm(v), ymm(v))
		r.free(parts[1])
	}
	r.emit("VCVTPH2PS", r.half(v), v)
	return v
}

func (r *reader) HalfIn(words operand, first int) operand {
	v := r.pick(words, [4]int{first, first + 1, none, none})
	if r.avx512() {
		r.emit("VPMOVDW", v, ymm(v))
	} else {
		r.update(r.update(v, "VPACKUSDW", v), "VPERMQ", imm(0x08))
	}
	r.emit("VCVTPH2PS", r.half(v), v)
	return v
}

// mask returns a constant with a value in every byte. The nibbles' masks are used throughout, and worth a register
// where there are 32.
func (r *reader) mask(value byte) operand {
	if r.masks[value] == "" {
		r.masks[value] = r.bytes(value)
		if r.avx512() && (value == 0x0F || value == 0xF0) {
			r.masks[value] = r.load(r.masks[value])
		}
	}
	return r.masks[value]
}

func (r *reader) Field(words operand, shift int, mask byte) operand {
	if shift == 0 {
		return r.combine(r.bitwise("VPAND"), words, r.mask(mask))
	}
	return r.update(r.shifted(words, shift), r.bitwise("VPAND"), r.mask(mask))
}

func (r *reader) Insert(into, words operand, shift int, mask byte) operand {
	if !r.avx512() {
		return r.fold(into, "VPOR", r.Field(words, shift, mask))
	}
	if shift != 0 || inMemory(words) {
		words = r.shifted(words, shift)
		defer r.free(words)
	}
	r.emit("VPTERNLOGD", imm(0xF8), r.mask(mask), words, into) // into | words&mask
	return into
}

// SignedBytes offsets them by 128 for VNNI, which wants one side unsigned. VPMADDUBSW would overflow on that, so there
// they stay signed.
func (r *reader) SignedBytes(words operand) operand {
	if r.vnni {
		return r.update(r.inRegister(words), r.bitwise("VPXOR"), r.bytes(0x80))
	}
	return words
}

// Nibbles makes them high nibbles for VNNI, which are offset by 128 like full bytes and 16 times too large. Without it
// they stay low, and the multiplier supplies the 16.
func (r *reader) Nibbles(words operand, high bool) operand {
	from, to := 0, 0
	if high {
		from = 4
	}
	if r.vnni {
		to = 4
	}
	return r.Field(words, to-from, 0x0F<<to)
}

func (r *reader) NibbleScale(scale operand) operand {
	return r.update(scale, "VMULPS", r.floats(1.0/16))
}

// GroupScale returns 32 bits for VNNI, and otherwise 16 bits twice.
func (r *reader) GroupScale(words operand, b int, signed bool) operand {
	switch {
	case !r.vnni:
		return r.wordPair(words, b, b, signed, 0)
	case signed:
		return r.update(r.pick(words, [4]int{none, none, none, b}), "VPSRAD", imm(24))
	}
	return r.pick(words, [4]int{b, none, none, none})
}

func (r *reader) Offsets(words operand, b int, signed bool, shift int) operand {
	return r.wordPair(words, b, b+1, signed, shift)
}

func (r *reader) wordPair(words operand, low, high int, signed bool, shift int) operand {
	switch {
	case signed:
		return r.update(r.pick(words, [4]int{none, low, none, high}), "VPSRAW", imm(8-shift))
	case shift > 0:
		return r.update(r.wordPair(words, low, high, false, 0), "VPSLLW", imm(shift))
	}
	return r.pick(words, [4]int{low, none, high, none})
}

// Centres holds without VNNI, where a group is summed in 16 bits. That wraps around, but is right again once centred.
func (t *target) Centres() bool { return !t.vnni }
