package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/gguf"
)

// loadFloats returns a vector of any type of float.
func (f *function) loadFloats(t gguf.Type, from operand) operand {
	switch t {
	case gguf.F16:
		return f.apply("VCVTPH2PS", from)
	case gguf.BF16:
		return f.update(f.apply("VPMOVZXWD", from), "VPSLLD", imm(16))
	}
	return f.load(from)
}

func denseProducts(u *unit) string {
	var table strings.Builder
	for _, t := range []gguf.Type{gguf.F32, gguf.F16, gguf.BF16} {
		fmt.Fprintf(&table, "gguf.%v: %s,\n", t, byCount("productArgs", upTo(u.denseTokens), func(n int) string { return denseKernel(u, t, n) }))
	}
	return "dense: map[gguf.Type][]func(*productArgs){\n" + table.String() + "},\n"
}

// denseKernel multiplies four rows of floats by some tokens. Here lanes run along the row, and are summed at the end.
func denseKernel(u *unit, t gguf.Type, tokens int) string {
	const rows = 4
	return u.defineProduct(fmt.Sprintf("dense%vx%d", t, tokens), func(f *function) {
		weights := f.weightRows(rows)
		inputs := rowSet{bases: []operand{inputReg, "R9"}[:(tokens+3)/4], stride: "R10", triple: "R11"}
		f.emit("MOVQ", arg("input"), inputReg)
		f.emit("MOVQ", arg("inBytes"), inputs.stride)
		inputs.setUp(f)
		sums := collect(tokens, func(int) []operand { return f.vectors(rows) })
		f.zero(slices.Concat(sums...)...)

		f.repeat(counterReg, func() {
			x := collect(tokens, func(token int) operand { return f.load(inputs.at(token, 0)) })
			for row := range rows {
				w := f.loadFloats(t, weights.at(row, 0))
				for token := range tokens {
					f.emit("VFMADD231PS", x[token], w, sums[token][row])
				}
				f.free(w)
			}
			f.free(x...)
			step := t.RowBytes(f.lanes)
			for line := range rows * step / 64 {
				f.emit(prefetchOp, at(64*line, aheadReg))
			}
			f.emit("ADDQ", imm(rows*step), aheadReg)
			weights.advance(f, step)
			inputs.advance(f, f.vectorBytes())
		})

		f.emit("MOVQ", arg("out"), outReg)
		for _, s := range sums {
			f.move(xmm(f.sum4(s)), at(0, outReg))
			f.emit("ADDQ", arg("outBytes"), outReg)
		}
	})
}

// sum4 consumes four vectors and returns their sums in the first four lanes, each added up in the same order.
func (f *function) sum4(vectors []operand) operand {
	v := f.transpose4(vectors)
	sum := f.update(f.update(v[0], "VADDPS", v[1]), "VADDPS", f.update(v[2], "VADDPS", v[3]))
	f.free(v[1:]...)
	return f.reduceParts(sum, "VADDPS")
}

func mixtures(u *unit) string {
	kernels := func(t gguf.Type) string {
		return byCount("mixArgs", upTo(u.queryTile), func(n int) string { return mixKernel(u, t, n) })
	}
	return fmt.Sprintf("QueryTile: %d,\nmix: [2][]func(*mixArgs){\n%s,\n%s,\n},\n", u.queryTile,
		strings.TrimPrefix(kernels(gguf.F32), "[]func(*mixArgs)"), strings.TrimPrefix(kernels(gguf.F16), "[]func(*mixArgs)"))
}

// mixKernel adds up the rows of a strip, weighted by each query's factors. It takes as many columns at once as there
// are registers for, which does not change any column's sum.
func mixKernel(u *unit, t gguf.Type, queries int) string {
	const (
		strip                = 32
		factorsReg, stripReg = "SI", "BX"
	)
	arg := func(field string) operand { return "mixArgs_" + field + "(" + argsReg + ")" }
	row := func(query, offset int, base operand) operand {
		return fmt.Sprintf("(%d*const_QueryStride+%d)(%s)", 4*query, offset, base)
	}
	return u.define(fmt.Sprintf("mix%vx%d", t, queries), "(a *mixArgs)", 8, func(f *function) {
		width := strip / f.lanes
		for width*(queries+1)+1 > f.registers {
			width /= 2
		}
		f.emit("MOVQ", "a+0(FP)", argsReg)
		f.emit("MOVQ", arg("out"), outReg)
		f.emit("MOVQ", arg("ahead"), aheadReg)
		sums := f.vectors(queries * width)
		for first := 0; first < strip; first += width * f.lanes {
			result := func(i int) operand { return row(i/width, 4*(first+i%width*f.lanes), outReg) }
			f.emit("MOVQ", arg("factors"), factorsReg)
			f.emit("MOVQ", arg("strip"), stripReg)
			f.emit("MOVQ", arg("depth"), counterReg)
			f.zero(sums...)
			f.emit("CMPB", arg("keep"), imm(0))
			f.unless("JEQ", func() {
				for i, sum := range sums {
					f.move(result(i), sum)
				}
			})
			f.repeat(counterReg, func() {
				columns := collect(width, func(i int) operand { return f.loadFloats(t, at(t.RowBytes(first+i*f.lanes), stripReg)) })
				for query := range queries {
					factor := f.broadcast(row(query, 0, factorsReg))
					for i, column := range columns {
						f.emit("VFMADD231PS", factor, column, sums[query*width+i])
					}
					f.free(factor)
				}
				f.free(columns...)
				for offset := 0; offset < t.RowBytes(width*f.lanes); offset += 64 {
					f.emit(prefetchOp, at(offset, aheadReg))
				}
				f.emit("ADDQ", imm(t.RowBytes(width*f.lanes)), aheadReg)
				f.emit("ADDQ", imm(t.RowBytes(strip)), stripReg)
				f.emit("ADDQ", imm(4), factorsReg)
			})
			for i, sum := range sums {
				f.move(sum, result(i))
			}
		}
	})
}
