package convert_test

import (
	"encoding/binary"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

// A checkpoint is a model's folder, for a test to change and then write.
type checkpoint struct {
	files   map[string]string
	tensors map[string]*tensor
}

type tensor struct {
	dtype  string // of four bytes
	shape  []int
	values []float32
}

func (c *checkpoint) add(name string, shape ...int) *tensor {
	count := 1
	for _, n := range shape {
		count *= n
	}
	rng := rand.New(rand.NewPCG(uint64(len(c.tensors)), 0))
	t := &tensor{"F32", shape, make([]float32, count)}
	for i := range t.values {
		t.values[i] = rng.Float32() - 0.5
	}
	c.tensors[name] = t
	return t
}

const tokenizerJSON = `{"model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
	"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false, "use_regex": true}, "decoder": {"type": "ByteLevel"}}`

// newLlama has one layer, two heads, and a tied output.
func newLlama() *checkpoint {
	c := &checkpoint{tensors: map[string]*tensor{}, files: map[string]string{
		"tokenizer.json": tokenizerJSON,
		"config.json": `{"model_type": "llama", "vocab_size": 4, "hidden_size": 256, "intermediate_size": 40,
			"num_hidden_layers": 1, "num_attention_heads": 2, "head_dim": 16, "tie_word_embeddings": true}`,
	}}
	c.add("model.embed_tokens.weight", 4, 256)
	for _, norm := range []string{"norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"} {
		c.add("model."+norm+".weight", 256)
	}
	for _, name := range []string{"q", "k", "v"} {
		c.add("model.layers.0.self_attn."+name+"_proj.weight", 32, 256)
	}
	c.add("model.layers.0.self_attn.o_proj.weight", 256, 32)
	c.add("model.layers.0.mlp.gate_proj.weight", 40, 256)
	c.add("model.layers.0.mlp.up_proj.weight", 40, 256)
	c.add("model.layers.0.mlp.down_proj.weight", 256, 40)
	return c
}

// newGPT2 is named as the original checkpoints are, and its feed-forward matrices take several chunks each.
func newGPT2() *checkpoint {
	c := &checkpoint{tensors: map[string]*tensor{}, files: map[string]string{
		"tokenizer.json": tokenizerJSON,
		"config.json":    `{"model_type": "gpt2", "vocab_size": 4, "n_embd": 96, "n_inner": 9000, "n_layer": 1, "n_head": 2, "n_positions": 8}`,
	}}
	c.add("wte.weight", 4, 96)
	c.add("wpe.weight", 8, 96)
	c.add("h.0.attn.bias", 1, 1, 8, 8)
	for name, shape := range map[string][]int{
		"h.0.ln_1": {96}, "h.0.ln_2": {96}, "ln_f": {96},
		"h.0.attn.c_attn": {96, 288}, "h.0.attn.c_proj": {96, 96}, "h.0.mlp.c_fc": {96, 9000}, "h.0.mlp.c_proj": {9000, 96},
	} {
		c.add(name+".weight", shape...)
		c.add(name+".bias", shape[len(shape)-1])
	}
	return c
}

func (c *checkpoint) write(t *testing.T) (dir string) {
	t.Helper()
	files := maps.Clone(c.files)
	if len(c.tensors) > 0 {
		index := map[string]any{}
		var data []byte
		for _, name := range slices.Sorted(maps.Keys(c.tensors)) {
			tensor, start := c.tensors[name], len(data)
			data = append(data, make([]byte, 4*len(tensor.values))...)
			gguf.F32.Encode(data[start:], tensor.values)
			index[name] = map[string]any{"dtype": tensor.dtype, "shape": tensor.shape, "data_offsets": []int{start, len(data)}}
		}
		header, err := json.Marshal(index)
		check(t, err)
		files["model.safetensors"] = string(slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, data))
	}
	dir = t.TempDir()
	for name, content := range files {
		check(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o777))
		check(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o666))
	}
	return dir
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
