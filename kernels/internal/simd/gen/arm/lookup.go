package arm

import (
	"fmt"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// Loops over a block take the registers of the last four tokens, which their kernels do not have.
const (
	roundsReg  = "R23"
	columnsReg = "R24" // the stack pointer, plus a vector for each round
	bookReg    = "R25"
)

// rounds emits a loop over a wide block.
func (f *function) rounds(body func()) {
	f.emit("MOVD", "RSP", columnsReg)
	f.emit("MOVD", imm(spec.Rounds), roundsReg)
	f.repeat(roundsReg, func() {
		body()
		f.advance(imm(vectorBytes), columnsReg)
	})
}

func (r *reader) Column() spec.Column {
	start := r.reserve(spec.Rounds)
	return spec.Column{
		Set:     func(round int, v operand) { r.store(v, at(start+round*vectorBytes, "RSP")) },
		Current: at(start, columnsReg),
	}
}

func (r *reader) Lookup(levels []int8, _ bool, indices func() []operand) func(quad int) operand {
	const columnBytes = spec.Rounds * vectorBytes
	e := spec.Entries{Type: r.format.Type}
	start, size := r.reserve((1+e.Regions())*e.Columns()*spec.Rounds), e.Columns()*columnBytes
	r.rounds(func() {
		for i, pair := range indices() {
			r.store(pair, at(start+i*columnBytes, columnsReg))
		}
	})

	r.book = e.Book(levels)
	r.emit("MOVD", arg("book"), bookReg)
	r.emit("ADD", imm(start), "RSP", columnsReg)
	r.emit("MOVD", imm(size/vectorBytes), roundsReg)
	r.repeat(roundsReg, func() {
		move, pair := map[int]string{4: "MOVWU", 8: "MOVD"}[e.Len()], []operand{scratchReg, scratch2Reg}
		for offset := 0; offset < vectorBytes; offset += 4 { // two at a time, for the cores that run in order
			for i, entry := range pair {
				r.emit("MOVHU", at(offset+2*i, columnsReg), entry)
			}
			for _, entry := range pair {
				r.emit(move, fmt.Sprintf("(%s)(%s<<%d)", bookReg, entry, log2(e.Len())), entry)
			}
			for i, entry := range pair {
				region, place := e.Place(offset + 2*i)
				r.emit(move, entry, at((1+region)*size+place, columnsReg))
			}
		}
		r.advance(imm(vectorBytes), columnsReg)
	})

	return func(quad int) operand {
		column, region := e.Find(quad)
		first := start + (1+region)*size + column*columnBytes
		v := r.load(at(first, columnsReg))
		if e.Len() == 8 {
			r.update(v, []opcode{uzp1(words), uzp2(words)}[quad%2], at(first+size, columnsReg))
		}
		return v
	}
}

func (r *reader) Signed(into, flags operand, first int) operand {
	negative := r.flagged(flags, first)
	return r.fold(r.update(into, eor, negative), sub(bytes), negative)
}
