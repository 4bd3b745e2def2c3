// Package x86 generates the kernels for AVX2, AVX-VNNI and AVX-512.
//
//	asm.go          a function's text, its registers and its constants
//	vector.go       the vector operations, whatever their width
//	reader.go       taking quantised blocks apart
//	multiplier.go   multiplying the pieces
//	product.go      the kernels made of those two: direct, unpack and tile
//	dense.go        products with float weights
//	mix.go          attention's products
//	elementwise.go  the small ops
//	quantize.go     activations to 8 bits
package x86

import (
	"fmt"

	"github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"
)

// A target is an instruction set and the shapes of kernel that suit it.
type target struct {
	name      string // of the set, as HOTSEAT_ISA has it
	suffix    string // of its functions
	lanes     int    // floats in a vector
	registers int
	vnni      bool // whether it has VPDPBUSD

	directTokens int   // the most tokens that a direct kernel takes
	tiles        []int // the numbers of tokens that tile kernels take
	denseTokens  int
	queryTile    int
}

var targets = []*target{
	{name: "avx2", suffix: "AVX2", lanes: 8, registers: 16, directTokens: 4, tiles: []int{3, 4}, denseTokens: 3, queryTile: 6},
	{name: "avx512", suffix: "AVX512", lanes: 16, registers: 32, vnni: true, directTokens: 8, tiles: []int{4, 5, 6}, denseTokens: 6, queryTile: 12},
}

// Generate returns the files of each target.
func Generate() (outputs []spec.Output) {
	for _, t := range targets {
		u := &unit{target: t, constants: map[string]operand{}}
		set := fmt.Sprintf("func new%s() *Set {\nreturn &Set{\nName: %q, lanes: %d,\n", t.suffix, t.name, t.lanes) +
			elementwise(u) + quantizers(u) + quantizedProducts(u) + denseProducts(u) + mixtures(u) + "}\n}\n"
		outputs = append(outputs, spec.Output{Name: t.name + "_amd64", Go: set + u.declarations.String(), Assembly: u.text.String() + u.data.String()})
	}
	return outputs
}
