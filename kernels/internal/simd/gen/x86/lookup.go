package x86

import (
	"fmt"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// rounds emits a loop over a wide block. Its counter is the offset into columns from their ends.
func (f *function) rounds(body func()) {
	f.borrowing([]operand{counterReg}, func() {
		f.emit("MOVQ", imm(-spec.Rounds*f.vectorBytes()), counterReg)
		top := f.newLabel()
		f.place(top)
		body()
		f.emit("ADDQ", imm(f.vectorBytes()), counterReg)
		f.emit("JNZ", top)
	})
}

// borrowing lets body change general registers.
func (f *function) borrowing(registers []operand, body func()) {
	saved := f.reserve(1)
	for i, register := range registers {
		f.emit("MOVQ", register, at(saved+8*i, spillBase))
	}
	body()
	for i, register := range registers {
		f.emit("MOVQ", at(saved+8*i, spillBase), register)
	}
}

// current returns the round's vector of the column at an offset in the frame.
func (f *function) current(column int) operand {
	return at(column+spec.Rounds*f.vectorBytes(), spillBase) + "(" + counterReg + "*1)"
}

func (r *reader) Column() spec.Column {
	start := r.reserve(spec.Rounds)
	return spec.Column{
		Set:     func(round int, v operand) { r.store(v, at(start+round*r.vectorBytes(), spillBase)) },
		Current: r.current(start),
	}
}

// mostPermuted is the size of the largest code book that AVX-512 searches faster than general registers index it.
const mostPermuted = 1024

func (r *reader) Lookup(levels []int8, magnitudes bool, indices func() []operand) func(quad int) operand {
	if magnitudes && r.avx512() {
		levels = spec.Collect(len(levels), func(i int) int8 { return levels[i] + int8(r.Bias()) })
	}
	e := spec.Entries{Type: r.format.Type}
	permutes := r.avx512() && len(e.Type.Codebook().Entries) <= mostPermuted
	start := r.reserve(e.Columns() * spec.Rounds)
	column := func(i int) int { return start + i*spec.Rounds*r.vectorBytes() }
	r.borrowing([]operand{bookReg, "R9", "R10", "R11"}, func() {
		r.emit("MOVQ", arg("book"), bookReg)
		r.rounds(func() {
			pairs := indices()
			if permutes {
				r.permute(pairs)
			}
			for i, pair := range pairs {
				r.store(pair, r.current(column(i)))
			}
		})
		if !permutes {
			start = r.index(e, start)
		}
	})
	if permutes {
		r.book = fmt.Sprintf("packedBook(gguf.%v)", e.Type)
		return r.expander(e, levels, column)
	}
	r.book = e.Book(levels)
	return func(quad int) operand {
		c, region := e.Find(quad)
		v := r.load(r.current(column(c + region*e.Columns())))
		if e.Len() == 8 {
			r.emit("VSHUFPS", imm(0x88+0x55*(quad%2)), r.current(column(c+(region+1)*e.Columns())), v, v)
		}
		return v
	}
}

const bookReg = "R8"

// index looks up the columns at an offset in the frame, and returns the offset of the first region. It beats the gather
// instructions, which are microcode on AMD's chips and on those of Intel's that have the fix for Downfall.
func (r *reader) index(e spec.Entries, indices int) (regions int) {
	const pointer, end, entry, step = "R9", "R10", "R11", 32
	size := e.Columns() * spec.Rounds * r.vectorBytes()
	regions = r.reserve(e.Regions() * e.Columns() * spec.Rounds)
	move := map[int]string{4: "MOVL", 8: "MOVQ"}[e.Len()]
	r.emit("LEAQ", at(indices, spillBase), pointer)
	r.emit("LEAQ", at(indices+size, spillBase), end)
	r.while(pointer, end, func() {
		for offset := 0; offset < step; offset += 2 {
			region, place := e.Place(offset)
			r.emit("MOVWLZX", at(offset, pointer), entry)
			r.emit(move, fmt.Sprintf("(%s)(%s*%d)", bookReg, entry, e.Len()), entry)
			r.emit(move, entry, at(regions-indices+region*size+place, pointer))
		}
		r.emit("ADDQ", imm(step), pointer)
	})
	return regions
}

// permute replaces 16-bit indices by their entries of a packed book. Each permutation serves the indices that fall in
// its 64 entries, and leaves the others as they are.
func (r *reader) permute(indices []operand) {
	const chunkLen = 64
	chunks := spec.Collect(len(indices), func(i int) operand { return r.apply("VPSRLW", imm(6), indices[i]) })
	for chunk := range len(r.format.Type.Codebook().Entries) / chunkLen {
		low, high := r.load(at(2*chunk*chunkLen, bookReg)), r.load(at((2*chunk+1)*chunkLen, bookReg))
		number := r.load(r.pattern(0x00010001 * uint32(chunk)))
		for i, v := range indices {
			r.emit("VPCMPEQW", number, chunks[i], flagged)
			r.emit("VPERMI2W", high, low, flagged, v)
		}
		r.free(low, high, number)
	}
	r.free(chunks...)
}

// expander returns a function that turns packed entries into quads. An entry's nibbles go to a byte each, and hold a
// code of each of its quads.
func (r *reader) expander(e spec.Entries, levels []int8, column func(int) int) func(quad int) operand {
	var nibbles operand
	return func(quad int) operand {
		entry, part := 4*quad/e.Len(), quad%(e.Len()/4)
		if b := entry % 2 * 2; part == 0 {
			nibbles = r.update(r.pick(r.current(column(entry/2)), [4]int{b, b + 1, b, b + 1}), "VPSRLVW", r.kept(r.pattern(4<<16)))
			if e.Len() == 8 { // VPSHUFB passes over bits 4 to 6, and a 3-bit code leaves bit 7 clear
				r.update(nibbles, "VPANDD", r.mask(spec.Bytes(0x0F)))
			}
		}
		var table [16]byte
		for i := range table {
			table[i] = byte(levels[min(i>>(2*part)&(1<<(16/e.Len())-1), len(levels)-1)])
		}
		if part+1 < e.Len()/4 {
			return r.Map(r.load(nibbles), table)
		}
		return r.Map(nibbles, table)
	}
}

// Signed mirrors bytes around the bias, which AVX-512's levels already have. AVX2 makes each flag the sign of a byte
// that is not zero.
func (r *reader) Signed(into, flags operand, first int) operand {
	if r.avx512() {
		r.testFlags(flags, first)
		r.withConstant(r.bytes(byte(2*r.Bias())), func(twice operand) { r.emit("VPSUBB", into, twice, flagged, into) })
		return into
	}
	bits := spec.FlagBits(first)
	signs := r.update(r.Field(flags, 0, bits), "VPADDB", r.pattern(spec.Bytes(0x80)-bits|1<<24))
	return r.Add(r.fold(into, "VPSIGNB", signs), r.Bias())
}
