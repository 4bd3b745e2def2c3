package oracle

import (
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"

	"github.com/hotseat/hotseat/engine"
)

const (
	tinyVocabulary = 272 // more than the tokenizer has, as in many published models
	tinyPositions  = 320

	rotarySizes = `"vocab_size": 272, "hidden_size": 64, "intermediate_size": 96, "num_hidden_layers": 3,
		"num_attention_heads": 4, "max_position_embeddings": 512, "bos_token_id": 259, "eos_token_id": 259`
	llama3Rope = `"model_type": "llama", "num_key_value_heads": 2, "head_dim": 32, "tie_word_embeddings": true, "rope_theta": 5000,
		"rope_scaling": {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
		"original_max_position_embeddings": 128}, ` + rotarySizes
	linearRope = `"model_type": "llama", "rope_scaling": {"type": "linear", "factor": 2.5}, ` + rotarySizes
)

// A tinyCase's exported fields are for tiny_models.py.
type tinyCase struct {
	name, config string
	context      int // that the engine must serve

	Resaved bool // config.json is as transformers writes it today, not as given here
	Sharded bool
	DType   string
	Tokens  []engine.Token
}

var tinyCases = []tinyCase{
	{name: "llama", context: 512, DType: "float16", config: `"model_type": "llama", ` + rotarySizes},
	{name: "llama with biases", context: 512, DType: "float32", Resaved: true, Sharded: true,
		config: `"model_type": "llama", "num_key_value_heads": 1, "attention_bias": true, "mlp_bias": true, "rms_norm_eps": 0.01, ` + rotarySizes},
	{name: "llama3 rope_scaling", context: 512, DType: "bfloat16", config: llama3Rope},
	{name: "llama3 rope_parameters", context: 512, DType: "bfloat16", Resaved: true, config: llama3Rope},
	{name: "linear rope_scaling", context: 512, DType: "float32", config: linearRope},
	{name: "linear rope_parameters", context: 512, DType: "float32", Resaved: true, config: linearRope},
	{name: "mistral", context: 512, DType: "bfloat16", Resaved: true,
		config: `"model_type": "mistral", "num_key_value_heads": 2, "head_dim": 24, "sliding_window": null, "rope_theta": 1e6, ` + rotarySizes},
	// One more than the positions compared: a request needs room for a reply.
	{name: "mistral with a window", context: tinyPositions + 1, DType: "float32",
		config: `"model_type": "mistral", "num_key_value_heads": 2, "sliding_window": 321, ` + rotarySizes},
	{name: "qwen2", context: 512, DType: "bfloat16",
		config: `"model_type": "qwen2", "num_key_value_heads": 2, "sliding_window": 16, "max_window_layers": 1, "rope_theta": 1e6, ` + rotarySizes},
	{name: "qwen3", context: 512, DType: "bfloat16", Resaved: true,
		config: `"model_type": "qwen3", "num_key_value_heads": 2, "tie_word_embeddings": true, ` + rotarySizes},
	{name: "gpt2", context: 384, DType: "float32", Resaved: true,
		config: `"model_type": "gpt2", "vocab_size": 272, "n_embd": 64, "n_head": 4, "n_layer": 3, "n_positions": 384,
			"bos_token_id": 259, "eos_token_id": 259`},
}

func TestArchitectures(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	tokens := make([]engine.Token, tinyPositions)
	for i := range tokens {
		tokens[i] = rng.Int32N(tinyVocabulary)
	}
	root := t.TempDir()
	for _, c := range tinyCases {
		c.Tokens = tokens
		description, err := json.Marshal(c)
		check(t, err)
		dir := filepath.Join(root, c.name)
		check(t, os.Mkdir(dir, 0o777))
		check(t, os.WriteFile(filepath.Join(dir, "case.json"), description, 0o666))
		check(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte("{"+c.config+"}"), 0o666))
	}
	runOracle(t, "python", "testdata/tiny_models.py", root)

	for _, c := range tinyCases {
		t.Run(c.name, func(t *testing.T) {
			dir := filepath.Join(root, c.name)
			path := converted(t, dir, "f32")
			model := open(t, path)
			if got := model.Info().Context; got != c.context {
				t.Errorf("the context is %d, want %d", got, c.context)
			}
			want := readFloats(t, filepath.Join(dir, "logits.f32"))
			expectClose(t, "largest error against transformers", largestError, evaluate(t, model, tokens), want, 1e-3)

			limit := 1e-3
			if model.Info().Architecture == "gpt2" {
				limit = 1e-2 // llama.cpp looks GELU up in a table of F16
			}
			got, want := withLlamaCpp(t, model, path, sampleText)
			expectClose(t, "largest error against llama.cpp", largestError, got, want, limit)
		})
	}
}
