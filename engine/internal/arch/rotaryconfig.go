package arch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// rotaryCheckpoint is how transformers names the tensors of Llama and its descendants, with one architecture's changes.
func rotaryCheckpoint(changes map[string]source) checkpointLayout {
	sources := map[string]source{
		"token_embd":        {name: "embed_tokens"},
		"blk.#.attn_norm":   {name: "layers.#.input_layernorm"},
		"blk.#.attn_q":      {name: "layers.#.self_attn.q_proj"},
		"blk.#.attn_k":      {name: "layers.#.self_attn.k_proj"},
		"blk.#.attn_v":      {name: "layers.#.self_attn.v_proj"},
		"blk.#.attn_output": {name: "layers.#.self_attn.o_proj"},
		"blk.#.ffn_norm":    {name: "layers.#.post_attention_layernorm"},
		"blk.#.ffn_gate":    {name: "layers.#.mlp.gate_proj"},
		"blk.#.ffn_up":      {name: "layers.#.mlp.up_proj"},
		"blk.#.ffn_down":    {name: "layers.#.mlp.down_proj"},
		"output_norm":       {name: "norm"},
		"output":            {name: "lm_head"},
	}
	maps.Copy(sources, changes)
	return checkpointLayout{prefix: "model.", buffers: []string{".rotary_emb.inv_freq"}, heads: []string{"lm_head."}, sources: sources}
}

// rotaryConfig is the config.json of Llama and its descendants.
type rotaryConfig struct {
	Context     int      `json:"max_position_embeddings"`
	Vocabulary  int      `json:"vocab_size"`
	Layers      int      `json:"num_hidden_layers"`
	Width       int      `json:"hidden_size"`
	FeedForward int      `json:"intermediate_size"`
	Heads       int      `json:"num_attention_heads"`
	KVHeads     nullable `json:"num_key_value_heads"`
	HeadDim     nullable `json:"head_dim"`
	Epsilon     float64  `json:"rms_norm_eps"`
	Activation  string   `json:"hidden_act"`
	Tied        bool     `json:"tie_word_embeddings"`

	Window     nullable `json:"sliding_window"`
	UseWindow  bool     `json:"use_sliding_window"`
	FullLayers int      `json:"max_window_layers"`
	LayerTypes []string `json:"layer_types"`

	// transformers 5 has all of these in rope_parameters.
	RopeBase       float64     `json:"rope_theta"`
	RopeFraction   float64     `json:"partial_rotary_factor"`
	RopeScaling    *ropeConfig `json:"rope_scaling"`
	RopeParameters *ropeConfig `json:"rope_parameters"`
}

type ropeConfig struct {
	Type            string  `json:"rope_type"`
	OlderType       string  `json:"type"`
	Base            float64 `json:"rope_theta"`
	Fraction        float64 `json:"partial_rotary_factor"`
	Factor          float64 `json:"factor"`
	LowFactor       float64 `json:"low_freq_factor"`
	HighFactor      float64 `json:"high_freq_factor"`
	OriginalContext float64 `json:"original_max_position_embeddings"`
}

// nullable is a size that null sets to zero, where an absent key leaves the default.
type nullable int

func (n *nullable) UnmarshalJSON(text []byte) error {
	*n = 0
	return json.Unmarshal(text, (*int)(n))
}

// Model types differ in when sliding_window applies.
func neverSlides(rotaryConfig) bool  { return false }
func alwaysSlides(rotaryConfig) bool { return true }
func slidesIfAsked(c rotaryConfig) bool {
	if c.LayerTypes != nil {
		return c.UseWindow && slices.Contains(c.LayerTypes, "sliding_attention")
	}
	return c.UseWindow && c.FullLayers < c.Layers
}

// reader returns the reader of a model type that has c for its defaults.
func (c rotaryConfig) reader(slides func(rotaryConfig) bool) configReader {
	c.Epsilon, c.Activation, c.RopeBase, c.RopeFraction = 1e-6, "silu", 10000, 1
	return func(config []byte) (*Conversion, error) {
		c := c
		if err := decodeConfig(config, &c); err != nil {
			return nil, err
		}
		if !slides(c) {
			c.Window = 0
		}
		return c.conversion()
	}
}

func (c rotaryConfig) conversion() (*Conversion, error) {
	rope := cmp.Or(c.RopeScaling, c.RopeParameters, new(ropeConfig))
	switch {
	case c.Activation != "silu" && c.Activation != "swish":
		return nil, unsupported(fmt.Sprintf("the activation %.40q", c.Activation))
	case cmp.Or(rope.Fraction, c.RopeFraction) != 1:
		return nil, unsupported("rope over part of a head")
	}
	conversion := &Conversion{Tied: c.Tied, Params: Params{
		Context: c.Context, Vocabulary: c.Vocabulary, Layers: c.Layers, Width: c.Width, FeedForward: c.FeedForward,
		Heads: c.Heads, KVHeads: cmp.Or(int(c.KVHeads), c.Heads), HeadDim: cmp.Or(int(c.HeadDim), c.Width/max(c.Heads, 1)),
		Window: int(c.Window), Epsilon: c.Epsilon, RopeBase: cmp.Or(rope.Base, c.RopeBase),
	}}
	switch scaling := cmp.Or(rope.Type, rope.OlderType, "default"); scaling {
	case "default":
	case "linear":
		if rope.Factor <= 0 {
			return nil, badConfig(errors.New("linear rope scaling needs a positive factor"))
		}
		conversion.RopeScale = rope.Factor
	case "llama3":
		if rope.Factor < 1 || rope.LowFactor <= 0 || rope.HighFactor < rope.LowFactor {
			return nil, badConfig(errors.New("llama3 rope scaling needs factor >= 1 and 0 < low_freq_factor <= high_freq_factor"))
		}
		conversion.ropeDivisor = func(frequency float64) float64 {
			return rope.llama3Divisor(frequency * cmp.Or(rope.OriginalContext, float64(c.Context)) / (2 * math.Pi))
		}
	default:
		return nil, unsupported(fmt.Sprintf("%.40q rope scaling", scaling))
	}
	return conversion, nil
}

// llama3Divisor slows a pair by Factor if it makes few turns within the original context, not at all if it makes many,
// and by a blend in between.
func (r *ropeConfig) llama3Divisor(turns float64) float64 {
	switch {
	case turns >= r.HighFactor:
		return 1
	case turns <= r.LowFactor:
		return r.Factor
	}
	kept := (turns - r.LowFactor) / (r.HighFactor - r.LowFactor)
	return 1 / (kept + (1-kept)/r.Factor)
}
