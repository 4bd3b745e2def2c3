package x86

import (
	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

const (
	// A sweep's lanes are so many neighbouring blocks, in each of as many runs.
	sweepSide = 4
	// sweepLead is how far down each run it prefetches.
	sweepLead = 2 << 10
)

// sweepKernel multiplies the rows of four runs by one token. See simd.Set.multiplySweeping.
func sweepKernel(u *unit, q *spec.Format) string {
	const rowsReg, stepReg = panelReg, outBytesReg
	return u.defineProduct("sweep"+q.Name(), func(f *function) {
		runs := rowSet{bases: []operand{"R8", "R9", "R10", "R11"}, pitch: q.Type.BlockBytes()}
		f.emit("MOVQ", arg("weights"), runs.bases[0])
		for i, base := range runs.bases[1:] {
			f.emit("MOVQ", runs.bases[i], base)
			f.emit("ADDQ", arg("rowBytes"), base)
		}
		m := newMultiplier(f, q, 1, 1, downRuns(f, q, runs))
		m.sweeps = true
		if inMemory(m.cells[0].total) {
			m.cells[0].total = f.vector()
		}
		total := m.cells[0].total
		f.emit("MOVQ", arg("rows"), rowsReg)
		f.emit("MOVQ", arg("out"), outReg)
		f.repeat(rowsReg, func() {
			f.emit("MOVQ", arg("input"), inputReg)
			f.emit("MOVQ", arg("blocks"), counterReg)
			f.emit("MOVQ", arg("firstStep"), stepReg)
			f.zero(total)
			f.repeat(counterReg, func() {
				q.Unpack(&reader{function: f, format: q, rows: runs}, spec.Direct{M: m})
				for _, base := range runs.bases {
					f.emit("ADDQ", stepReg, base)
				}
				f.emit("MOVQ", imm(sweepSide*runs.pitch), stepReg)
				f.emit("ADDQ", arg("inBytes"), inputReg)
			})
			f.withConstant(f.pattern(0, 4, 8, 12), func(firsts operand) { f.emit("VPERMPS", total, firsts, total) })
			f.move(xmm(total), at(0, outReg))
			f.emit("ADDQ", imm(16), outReg)
		})
	})
}

// addInOrder adds the products of a row's four blocks to the total in its first lane, one after another.
func (m *multiplier) addInOrder(total, a, b operand) {
	m.emit("VFMADD231PS", a, b, total)
	for block := 1; block < sweepSide; block++ {
		x, y := m.apply("VPSHUFD", imm(block), a), m.apply("VPSHUFD", imm(block), b)
		m.emit("VFMADD231PS", x, y, total)
		m.free(x, y)
	}
}
