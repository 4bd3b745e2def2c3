package x86

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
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
		fmt.Fprintf(&table, "gguf.%v: %s,\n", t, spec.ByCount("productArgs", spec.UpTo(u.denseTokens), func(n int) string { return denseKernel(u, t, n) }))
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
		sums := spec.Collect(tokens, func(int) []operand { return f.vectors(rows) })
		f.zero(slices.Concat(sums...)...)

		f.repeat(counterReg, func() {
			x := spec.Collect(tokens, func(token int) operand { return f.load(inputs.at(token, 0)) })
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
