package convert_test

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/convert"
)

const queries = "base_model.model.model.layers.0.self_attn.q_proj."

// newAdapter is one for newLlama, with some more settings.
func newAdapter(settings string) *checkpoint {
	c := &checkpoint{tensors: map[string]*tensor{}, files: map[string]string{
		"adapter_config.json": "\ufeff" + `{"peft_type": "LORA", "r": 2, "lora_alpha": 4, "init_lora_weights": true` + settings + "}\r\n",
	}}
	c.add(queries+"lora_A.weight", 2, 256)
	c.add(queries+"lora_B.weight", 32, 2)
	return c
}

func TestAdapterRefusals(t *testing.T) {
	convertAdapter := func(c *checkpoint, typ string) error {
		dir := c.write(t)
		if len(c.tensors) > 0 {
			check(t, os.Rename(filepath.Join(dir, "model.safetensors"), filepath.Join(dir, "adapter_model.safetensors")))
		}
		if !convert.IsAdapter(dir) {
			t.Error("the folder is not taken for an adapter")
		}
		return convert.Adapter(t.Context(), dir, []byte(newLlama().files["config.json"]), filepath.Join(dir, "out.gguf"), convert.Options{Type: typ})
	}
	expect := func(err error, says string) {
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
	}
	check(t, convertAdapter(newAdapter(""), ""))
	expect(convertAdapter(newAdapter(""), "q8_0"), "use f16, bf16 or f32")
	for settings, says := range map[string]string{
		`, "peft_type": "IA3"`:                 `"IA3"`,
		`, "use_dora": true`:                   "DoRA",
		`, "alora_invocation_tokens": [1]`:     "activated LoRA",
		`, "layer_replication": [[0, 1]]`:      "layer_replication",
		`, "init_lora_weights": "pissa_niter"`: "init_lora_weights",
		`, "lora_alpha": 0`:                    "must be positive",
		`, "alpha_pattern": {"(": 1}`:          "alpha_pattern",
		`,`:                                    "adapter_config.json: invalid",
	} {
		expect(convertAdapter(newAdapter(settings), ""), says)
	}
	for says, change := range map[string]func(*checkpoint){
		"there is no adapter_model.safetensors": func(c *checkpoint) { clear(c.tensors) },
		"is incomplete":                         func(c *checkpoint) { delete(c.tensors, queries+"lora_B.weight") },
		"has shape [64 2]":                      func(c *checkpoint) { c.add(queries+"lora_B.weight", 64, 2) },
		"holds the weight NaN":                  func(c *checkpoint) { c.tensors[queries+"lora_B.weight"].values[3] = float32(math.NaN()) },
		"replace or add weights":                func(c *checkpoint) { c.add("base_model.model.lm_head.weight", 4, 256) },
		"llama model of 1 layers":               func(c *checkpoint) { c.add(strings.Replace(queries, "0", "1", 1)+"lora_A.weight", 2, 256) },
	} {
		c := newAdapter("")
		change(c)
		expect(convertAdapter(c, ""), says)
	}
}
