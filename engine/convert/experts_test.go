package convert_test

import (
	"strconv"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/convert"
)

const mlp = "model.layers.0.mlp."

// withoutMLP is newLlama with other keys in place of its model type, and no feed-forward layer yet.
func withoutMLP(keys string) *checkpoint {
	c := newLlama()
	c.files["config.json"] = strings.TrimSuffix(c.files["config.json"], "}") + `, "num_key_value_heads": 2, "num_experts_per_tok": 1, ` + keys + "}"
	for _, name := range []string{"gate", "up", "down"} {
		delete(c.tensors, mlp+name+"_proj.weight")
	}
	return c
}

// ossHidden makes each expert's matrices take several chunks.
const ossHidden = 2080

func newGPTOSS() *checkpoint {
	c := withoutMLP(`"model_type": "gpt_oss", "num_local_experts": 2, "intermediate_size": ` + strconv.Itoa(ossHidden))
	c.add("model.layers.0.self_attn.sinks", 2)
	c.add(mlp+"router.weight", 2, 256)
	c.add(mlp+"experts.gate_up_proj", 2, 256, 2*ossHidden)
	c.add(mlp+"experts.down_proj", 2, ossHidden, 256)
	return c
}

func TestInterleavedExpertsAreSplitAcrossChunks(t *testing.T) {
	c := newGPTOSS()
	f, source := converted(t, c, convert.Options{Type: "f32"}), c.tensors[mlp+"experts.gate_up_proj"].values
	for odd, name := range []string{"blk.0.ffn_gate_exps.weight", "blk.0.ffn_up_exps.weight"} {
		_, got := decoded(f, name)
		if len(got) != len(source)/2 {
			t.Fatalf("%s has %d values", name, len(got))
		}
		for i, x := range got {
			expert, row, col := i/256/ossHidden, i/256%ossHidden, i%256
			if want := source[(expert*256+col)*2*ossHidden+2*row+odd]; x != want {
				t.Fatalf("%s: expert %d has %v at row %d and column %d, want %v", name, expert, x, row, col, want)
			}
		}
	}
}

func TestBadExpertsAreRefused(t *testing.T) {
	const down = mlp + "experts.down_proj"
	for want, spoil := range map[string]func(*checkpoint){
		down + " has shape [1 2080 256]":                  func(c *checkpoint) { c.add(down, 1, ossHidden, 256) },
		"no tensor layers.0.mlp.experts.down_proj_scales": func(c *checkpoint) { c.add(down+"_blocks", 1) },
		"not whole blocks of MXFP4": func(c *checkpoint) {
			delete(c.tensors, down)
			c.add(down+"_blocks", 1)
			c.add(down+"_scales", 1)
		},
		"no tensor layers.0.block_sparse_moe.experts.1.w1": func(c *checkpoint) {
			*c = *withoutMLP(`"model_type": "mixtral", "num_local_experts": 2`)
			c.add("model.layers.0.block_sparse_moe.gate.weight", 2, 256)
			c.add("model.layers.0.block_sparse_moe.experts.0.w1.weight", 40, 256)
		},
	} {
		c := newGPTOSS()
		spoil(c)
		_ = expectRefusal(t.Context(), t, c.write(t), convert.Options{}, want)
	}
}
