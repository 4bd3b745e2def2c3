// Package recipe chooses the type of each tensor in a file of a named quantisation, such as Q4_K_M.
package recipe

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/gguf"
)

// A Recipe is a mix of tensor types.
type Recipe struct {
	name     string
	fileType uint32 // llama.cpp's number for the mix

	body      gguf.Type
	output    gguf.Type // of the matrix that gives the logits
	sensitive gguf.Type // of the value and down projections, in half of the layers
}

var recipes = []Recipe{
	{"f32", 0, gguf.F32, gguf.F32, gguf.F32},
	{"f16", 1, gguf.F16, gguf.F16, gguf.F16},
	{"bf16", 32, gguf.BF16, gguf.BF16, gguf.BF16},
	{"q8_0", 7, gguf.Q8_0, gguf.Q8_0, gguf.Q8_0},
	{"q6_k", 18, gguf.Q6_K, gguf.Q6_K, gguf.Q6_K},
	{"q4_k_m", 15, gguf.Q4_K, gguf.Q6_K, gguf.Q6_K},
	{"q4_0", 2, gguf.Q4_0, gguf.Q6_K, gguf.Q4_0},
}

// Parse finds a recipe by its name, in either case.
func Parse(name string) (Recipe, error) {
	var known []string
	for _, r := range recipes {
		if strings.EqualFold(name, r.name) {
			return r, nil
		}
		known = append(known, r.name)
	}
	return Recipe{}, fmt.Errorf("cannot write type %.40q: use one of %s", name, strings.Join(known, ", "))
}

// Pure returns the recipe that stores every matrix in one type, for tests and benchmarks.
func Pure(t gguf.Type) Recipe {
	const guessed = 1024 // llama.cpp's number for a mix with no name
	return Recipe{name: t.String(), fileType: guessed, body: t, output: t, sensitive: t}
}

// Metadata returns the keys that name the recipe in a file.
func (r Recipe) Metadata() []gguf.Entry {
	return []gguf.Entry{
		{Key: "general.file_type", Value: r.fileType},
		{Key: "general.quantization_version", Value: uint32(2)},
	}
}

// Types returns the type of each tensor of a model.
func (r Recipe) Types(tensors []arch.Tensor, layers int) []gguf.Type {
	output := "output.weight"
	if !slices.ContainsFunc(tensors, func(t arch.Tensor) bool { return t.Name == output }) {
		output = "token_embd.weight"
	}
	types := make([]gguf.Type, len(tensors))
	for i, t := range tensors {
		switch {
		case len(t.Shape) == 1 || t.Name == "position_embd.weight" || t.Name == "token_types.weight" || strings.HasPrefix(t.Name, "cls."):
			types[i] = gguf.F32
		case t.Name == output:
			types[i] = fitting(r.output, t.Shape[0])
		case isSensitive(t.Name, layers):
			types[i] = fitting(r.sensitive, t.Shape[0])
		default:
			types[i] = fitting(r.body, t.Shape[0])
		}
	}
	return types
}

// isSensitive picks the layers that llama.cpp's Q4_K_M does, so that files of one name have one size and speed: the
// first and last eighth, and every third between them.
func isSensitive(tensor string, layers int) bool {
	var layer int
	var kind string
	if _, err := fmt.Sscanf(tensor, "blk.%d.%s", &layer, &kind); err != nil {
		return false
	}
	if kind != "attn_v.weight" && kind != "attn_qkv.weight" && kind != "ffn_down.weight" {
		return false
	}
	first, last := layers/8, 7*layers/8
	return layer < first || layer >= last || (layer-first)%3 == 2
}

// fitting falls back to a more precise type where a row is not a whole number of blocks.
func fitting(want gguf.Type, cols int) gguf.Type {
	for _, typ := range []gguf.Type{want, gguf.Q8_0} {
		if cols%typ.BlockLen() == 0 {
			return typ
		}
	}
	return gguf.F16
}
