package recipe

import (
	"fmt"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/gguf"
)

func TestTypes(t *testing.T) {
	r, err := Parse("Q4_K_M")
	if err != nil {
		t.Fatal(err)
	}
	matrix := func(name string, cols int) arch.Tensor {
		return arch.Tensor{Name: name + ".weight", Shape: []int{cols, 3}}
	}
	tensors := []arch.Tensor{
		matrix("token_embd", 256), matrix("position_embd", 256), {Name: "output_norm.weight", Shape: []int{256}},
		matrix("blk.0.attn_q", 512), matrix("blk.0.attn_k", 576), matrix("blk.0.ffn_up", 40), matrix("output", 256),
	}
	want := []gguf.Type{gguf.Q4_K, gguf.F32, gguf.F32, gguf.Q4_K, gguf.Q5_0, gguf.F16, gguf.Q6_K}
	if got := r.Types(tensors, 16); !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got := r.Types(tensors[:1], 16); got[0] != gguf.Q6_K {
		t.Errorf("an embedding that is also the output is %v, want Q6_K", got[0])
	}

	var precise []int
	for layer := range 16 {
		if r.Types([]arch.Tensor{matrix(fmt.Sprintf("blk.%d.ffn_down", layer), 256)}, 16)[0] == gguf.Q6_K {
			precise = append(precise, layer)
		}
	}
	if want := []int{0, 1, 4, 7, 10, 13, 14, 15}; !slices.Equal(precise, want) {
		t.Errorf("ffn_down is Q6_K in layers %v, want %v", precise, want)
	}
}
