package arm

import (
	"fmt"
	"strings"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

const panelVectors = 2 * setVectors

func arg(field string) operand { return "productArgs_" + field + "(" + argsReg + ")" }

func (u *unit) defineProduct(name string, body func(f *function)) string {
	return u.define(name, "(a *productArgs)", 8, func(f *function) {
		f.emit("MOVD", "a+0(FP)", argsReg)
		f.emit("MOVD", arg("ahead"), aheadReg)
		f.emit("MOVD", arg("out"), outReg)
		body(f)
		f.emit("MOVD", aheadReg, arg("ahead"))
	})
}

func (f *function) eachBlock(body func()) {
	f.emit("MOVD", arg("blocks"), counterReg)
	f.repeat(counterReg, body)
}

// eachFourRows runs body with rowRegs at the start of each vector of rows that a call covers.
func (f *function) eachFourRows(body func()) {
	f.emit("MOVD", arg("weights"), weightsReg)
	f.emit("MOVD", arg("rowBytes"), rowBytesReg)
	f.emit("MOVD", imm(setVectors), passReg)
	f.repeat(passReg, func() {
		f.emit("MOVD", weightsReg, rowRegs[0])
		f.spread(rowRegs, rowBytesReg)
		f.advance(rowBytesReg+"<<2", weightsReg)
		body()
	})
}

// quantizedProducts returns the statements that give a Set s its kernels.
func quantizedProducts(u *unit, t target) string {
	var table strings.Builder
	for _, q := range spec.Formats {
		direct := spec.ByCount("productArgs", spec.UpTo(t.directTokens), func(n int) string { return directKernel(u, t.direct, q, n) })
		unpack, panel := unpackKernel(u, t.tile, q)
		tile := spec.ByCount("productArgs", t.tiles, func(n int) string { return tileKernel(u, t.tile, q, panel, n) })
		fmt.Fprintf(&table, "gguf.%v: {\ndirect: %s,\nunpack: %s,\ntile: %s,\nparts: 2, partBytes: %d,\naheadSlots: %d,\n},\n",
			q.Type, direct, unpack, tile, setVectors*panel.Pieces*vectorBytes, panelSlots(q))
	}
	return fmt.Sprintf("s.directTokens, s.tiles = %d, %#v\ns.quantized = map[gguf.Type]*quantizedKernels{\n%s}\n", t.directTokens, t.tiles, &table)
}

// directKernel multiplies rows by a few tokens, straight from the file's layout.
func directKernel(u *unit, how method, q *spec.Format, tokens int) string {
	return u.defineProduct(fmt.Sprintf("direct%sx%d%s", q.Name, tokens, how), func(f *function) {
		// Taking the 8 from a block's nibbles costs eight instructions, and from its sums two for each token.
		biased := q.Bits == 4 && tokens < 4
		r := newReader(f, q, biased)
		r.room += tokens // for the sums of a wide block
		if how == widening {
			r.room += 4
		}
		m := &multiplier{function: f, format: q, method: how, vectors: 1, tokens: tokens, biased: biased, ahead: directPrefetcher(f, q)}
		f.eachFourRows(func() {
			m.loop(func() {
				q.Unpack(r, spec.Direct{M: m})
				f.advance(imm(q.Type.BlockBytes()), rowRegs...)
				f.advance(imm(lanes*q.Type.BlockBytes()), aheadReg)
			})
			f.advance(imm(vectorBytes), outReg)
		})
	})
}

// unpackKernel fills one half of a panel, in which the vectors of rows take turns block by block.
func unpackKernel(u *unit, how method, q *spec.Format) (name string, panel *spec.Panel) {
	name = u.defineProduct(fmt.Sprint("unpack", q.Name, how), func(f *function) {
		r, ahead := newReader(f, q, false), panelPrefetcher(f, q, panelVectors)
		panel = &spec.Panel{Store: func(v operand, piece int) {
			f.store(v, at(piece*vectorBytes, panelReg))
			ahead.pass(1)
		}}
		sink := spec.Sink(panel)
		if how == matrix {
			sink = pairer{panel, f, map[int]operand{}}
		}
		f.emit("MOVD", arg("panel"), outReg)
		f.eachFourRows(func() {
			f.emit("MOVD", outReg, panelReg)
			f.eachBlock(func() {
				q.Unpack(r, sink)
				f.advance(imm(q.Type.BlockBytes()), rowRegs...)
				f.advance(imm(panelVectors*panel.Pieces*vectorBytes), panelReg)
			})
			f.advance(imm(panel.Pieces*vectorBytes), outReg)
		})
	})
	return name, panel
}

// tileKernel multiplies a panel by a tile of tokens.
func tileKernel(u *unit, how method, q *spec.Format, panel *spec.Panel, tokens int) string {
	return u.defineProduct(fmt.Sprintf("tile%sx%d%s", q.Name, tokens, how), func(f *function) {
		f.emit("MOVD", arg("panel"), panelReg)
		m := &multiplier{function: f, format: q, method: how, vectors: panelVectors, tokens: tokens, ahead: panelPrefetcher(f, q, 1)}
		m.loop(func() {
			panel.Replay(m, func(piece int) []operand {
				return spec.Collect(panelVectors, func(vector int) operand { return at((vector*panel.Pieces+piece)*vectorBytes, panelReg) })
			})
			f.advance(imm(panelVectors*panel.Pieces*vectorBytes), panelReg)
		})
	})
}
