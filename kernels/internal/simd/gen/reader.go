package main

// A reader loads parts of one block from each of a vector's worth of rows, with a row in each lane.
type reader struct {
	*function
	rows rowSet
}

// span is the number of bytes that words reads most cheaply.
func (r *reader) span() int { return 2 * r.lanes }

// words returns a vector for each four bytes of a run of 16 or 32.
func (r *reader) words(offset, bytes int) []operand {
	switch {
	case bytes == 16:
		return r.hold(r.transpose4(collect(4, func(row int) operand { return r.everyFourth(row, offset) }))...)
	case !r.avx512():
		return append(r.words(offset, 16), r.words(offset+16, 16)...)
	}
	twoRows := func(first int) []operand {
		return r.transpose4(collect(4, func(i int) operand {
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

// halves returns each row's 16-bit float at an offset, as a float.
func (r *reader) halves(offset int) operand {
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

// halfAt returns the 16-bit float at a byte of each lane, as a float.
func (r *reader) halfAt(words operand, first int) operand {
	v := r.pick(words, [4]int{first, first + 1, none, none})
	if r.avx512() {
		r.emit("VPMOVDW", v, ymm(v))
	} else {
		r.update(r.update(v, "VPACKUSDW", v), "VPERMQ", imm(0x08))
	}
	r.emit("VCVTPH2PS", r.half(v), v)
	return v
}

// offsetBytes turns signed bytes into what the multiplier takes: VNNI wants them offset by 128. Without it, full bytes
// would overflow, so they stay signed.
func (r *reader) offsetBytes(signed operand) operand {
	if r.vnni {
		return r.update(signed, r.bitwise("VPXOR"), r.bytes(0x80))
	}
	return signed
}

// unsignedScale returns a byte of each lane as a group's scale: 32 bits for VNNI, else 16 bits twice.
func (r *reader) unsignedScale(words operand, b int) operand {
	if r.vnni {
		return r.pick(words, [4]int{b, none, none, none})
	}
	return r.pick(words, [4]int{b, none, b, none})
}

// signedScale is unsignedScale for a signed byte.
func (r *reader) signedScale(words operand, b int) operand {
	if r.vnni {
		return r.update(r.pick(words, [4]int{none, none, none, b}), "VPSRAD", imm(24))
	}
	return r.update(r.pick(words, [4]int{none, b, none, b}), "VPSRAW", imm(8))
}
