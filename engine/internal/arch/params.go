package arch

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/hotseat/hotseat/gguf"
)

// Params are a model's hyper-parameters.
type Params struct {
	Architecture                                    string
	Context, Vocabulary, Layers, Width, FeedForward int
	Heads, KVHeads, HeadDim                         int
	Window                                          int // of sliding attention, or 0
	Epsilon                                         float64
	RopeBase                                        float64
	RopeScale                                       float64 // positions are divided by it; 0 means 1

	Pooling     Pooling
	TokenTypes  int
	InputLength int // to which the publisher cuts the texts to embed, or 0
}

// Keys of the metadata, after the architecture's name and a dot.
const (
	contextKey      = "context_length"
	layersKey       = "block_count"
	widthKey        = "embedding_length"
	feedForwardKey  = "feed_forward_length"
	headsKey        = "attention.head_count"
	kvHeadsKey      = "attention.head_count_kv"
	keyLengthKey    = "attention.key_length"
	valueLengthKey  = "attention.value_length"
	windowKey       = "attention.sliding_window"
	rmsEpsilonKey   = "attention.layer_norm_rms_epsilon"
	layerEpsilonKey = "attention.layer_norm_epsilon"
	ropeDimsKey     = "rope.dimension_count"
	ropeBaseKey     = "rope.freq_base"
	ropeScalingKey  = "rope.scaling.type"
	ropeScaleKey    = "rope.scaling.factor"
	causalKey       = "attention.causal"
	poolingKey      = "pooling_type"
	inputLengthKey  = "hotseat.input_length"
)

// validate bounds every size, far above any published model, so that no product of them overflows and nothing
// allocated from them is large.
func (p Params) validate() error {
	for _, size := range []struct {
		name               string
		value, least, most int
	}{
		{"context length", p.Context, 1, 1 << 24},
		{"vocabulary size", p.Vocabulary, 1, 1 << 21},
		{"layer count", p.Layers, 1, 1 << 10},
		{"embedding length", p.Width, 1, 1 << 16},
		{"feed-forward length", p.FeedForward, 1, 1 << 19},
		{"head count", p.Heads, 1, 1 << 10},
		{"KV head count", p.KVHeads, 1, p.Heads},
		{"head size", p.HeadDim, 2, 1 << 10},
		{"sliding window", p.Window, 0, math.MaxInt32},
		{"pooling type", int(p.Pooling), 0, int(Rank)},
		{"token type count", p.TokenTypes, 0, 1 << 8},
		{"input length", p.InputLength, 0, math.MaxInt32},
	} {
		if size.value < size.least || size.value > size.most {
			return fmt.Errorf("the %s is %d, outside %d to %d", size.name, size.value, size.least, size.most)
		}
	}
	rotary := !architectures[p.Architecture].learnedPositions
	switch {
	case p.Heads%p.KVHeads != 0:
		return fmt.Errorf("%d heads cannot share %d KV heads evenly", p.Heads, p.KVHeads)
	case !within(p.Epsilon, 1e-30, 1):
		return fmt.Errorf("the norm's epsilon is %g, not a small positive number", p.Epsilon)
	case rotary && p.HeadDim%2 != 0:
		return fmt.Errorf("the head size is %d, and rope needs an even one", p.HeadDim)
	case rotary && !within(p.RopeBase, 1, 1e30):
		return fmt.Errorf("the rope base is %g, outside 1 to 1e30", p.RopeBase)
	case p.RopeScale != 0 && !within(p.RopeScale, 1e-3, 1e6):
		return fmt.Errorf("the rope scaling factor is %g, outside 0.001 to 1e6", p.RopeScale)
	}
	return nil
}

// within is false for NaN.
func within(x, least, most float64) bool { return x >= least && x <= most }

// Metadata returns the keys that describe the model in a file. The architecture must be a supported one.
func (p Params) Metadata() []gguf.Entry {
	a := architectures[p.Architecture]
	entries := []gguf.Entry{{Key: "general.architecture", Value: p.Architecture}}
	add := func(key string, value any) {
		entries = append(entries, gguf.Entry{Key: p.Architecture + "." + key, Value: value})
	}
	add("vocab_size", uint32(p.Vocabulary))
	add(contextKey, uint32(p.Context))
	add(layersKey, uint32(p.Layers))
	add(widthKey, uint32(p.Width))
	add(feedForwardKey, uint32(p.FeedForward))
	add(headsKey, uint32(p.Heads))
	add(kvHeadsKey, uint32(p.KVHeads))
	add(keyLengthKey, uint32(p.HeadDim))
	add(valueLengthKey, uint32(p.HeadDim))
	add(a.epsilonKey, float32(p.Epsilon))
	if p.Window > 0 {
		add(windowKey, uint32(p.Window))
	}
	if !a.learnedPositions {
		add(ropeDimsKey, uint32(p.HeadDim))
		add(ropeBaseKey, float32(p.RopeBase))
	}
	if a.encoder {
		add(causalKey, false)
		entries = append(entries, gguf.Entry{Key: "tokenizer.ggml.token_type_count", Value: uint32(p.TokenTypes)})
	}
	if p.Pooling != NoPooling {
		add(poolingKey, uint32(p.Pooling))
	}
	if p.InputLength > 0 {
		add(inputLengthKey, uint32(p.InputLength))
	}
	if p.RopeScale != 0 {
		add(ropeScalingKey, "linear")
		add(ropeScaleKey, float32(p.RopeScale))
	}
	return entries
}

// readParams reads and validates a header's hyper-parameters. Absent keys take llama.cpp's defaults.
func readParams(h *gguf.Header) (Params, error) {
	m := h.Metadata
	if kind, _ := m.String("general.type"); kind == "adapter" || kind == "mmproj" || kind == "imatrix" {
		return Params{}, fmt.Errorf("the file is an %s, not a model: use the model that it goes with", kind)
	}
	if len(h.Tensors) == 0 {
		return Params{}, errors.New("the file has no weights, at most a vocabulary: use a whole model")
	}
	name, ok := m.String("general.architecture")
	if !ok {
		return Params{}, malformed(errors.New("general.architecture is missing"))
	}
	a, err := lookup(name)
	if err != nil {
		return Params{}, err
	}

	k := &keys{prefix: name + ".", present: m.Keys()}
	p := Params{
		Architecture: name,
		Context:      required(k, m.Int, contextKey),
		Layers:       required(k, m.Int, layersKey),
		Width:        required(k, m.Int, widthKey),
		FeedForward:  required(k, m.Int, feedForwardKey),
		Heads:        required(k, m.Int, headsKey),
		Epsilon:      required(k, m.Float, a.epsilonKey),
		Window:       optional(k, m.Int, windowKey, 0),
		RopeBase:     optional(k, m.Float, ropeBaseKey, 10000),
		RopeScale:    optional(k, m.Float, ropeScaleKey, optional(k, m.Float, "rope.scale_linear", 0)),
		Pooling:      Pooling(optional(k, m.Int, poolingKey, 0)),
		InputLength:  optional(k, m.Int, inputLengthKey, 0),
	}
	p.KVHeads = optional(k, m.Int, kvHeadsKey, p.Heads)
	p.HeadDim = optional(k, m.Int, keyLengthKey, p.Width/max(p.Heads, 1))
	if optional(k, m.String, ropeScalingKey, "") == "none" {
		p.RopeScale = 0
	}
	embedding, ok := h.Tensor("token_embd.weight")
	if !ok || len(embedding.Shape) != 2 {
		return Params{}, malformed(errors.New("tensor token_embd.weight is missing or not a matrix"))
	}
	p.Vocabulary = embedding.Shape[1]
	if types, ok := h.Tensor("token_types.weight"); ok {
		p.TokenTypes = int(types.Elements() / int64(max(p.Width, 1)))
	}

	if feature := unsupportedFeature(k, m, p); feature != "" {
		return Params{}, unsupported(feature)
	}
	if err := cmp.Or(k.err, p.validate()); err != nil {
		return Params{}, malformed(err)
	}
	if tokens := m.Len("tokenizer.ggml.tokens"); tokens > 0 && tokens != p.Vocabulary {
		return Params{}, malformed(fmt.Errorf("the tokenizer has %d tokens but the embedding has %d", tokens, p.Vocabulary))
	}
	return p, nil
}

// unsupportedFeature names what the file asks for that would change its results and that no op does.
func unsupportedFeature(k *keys, m gguf.Metadata, p Params) string {
	encoder := architectures[p.Architecture].encoder
	switch scaling := optional(k, m.String, ropeScalingKey, "none"); {
	case optional(k, m.Int, "expert_count", 0) > 0:
		return "a mixture of experts"
	case scaling != "none" && scaling != "linear":
		return fmt.Sprintf("%.40q rope scaling", scaling)
	case optional(k, m.Float, "rope.scaling.attn_factor", 1) != 1:
		return "a rope attention factor"
	case optional(k, m.Int, ropeDimsKey, p.HeadDim) != p.HeadDim:
		return "rope over part of a head"
	case optional(k, m.Int, valueLengthKey, p.HeadDim) != p.HeadDim:
		return "keys and values of different sizes"
	case !encoder && !optional(k, m.Bool, causalKey, true):
		return "non-causal attention in a decoder"
	case encoder && optional(k, m.Bool, causalKey, false):
		return "causal attention in an encoder"
	}
	return ""
}

func unsupported(feature string) error {
	return fmt.Errorf("the model uses %s, which is not supported: use another model", feature)
}

func malformed(cause error) error {
	return fmt.Errorf("%w: the model is malformed, so download or convert it again", cause)
}

// keys reads one architecture's metadata and remembers the first fault.
type keys struct {
	prefix  string
	present []string
	err     error
}

func required[T any](k *keys, get func(string) (T, bool), key string) T {
	if !slices.Contains(k.present, k.prefix+key) {
		k.err = cmp.Or(k.err, fmt.Errorf("%s%s is missing", k.prefix, key))
	}
	var zero T
	return optional(k, get, key, zero)
}

// optional does not take a value of the wrong type, such as a list with a number for each layer, for an absent one.
func optional[T any](k *keys, get func(string) (T, bool), key string, absent T) T {
	if value, ok := get(k.prefix + key); ok {
		return value
	}
	if slices.Contains(k.present, k.prefix+key) {
		k.err = cmp.Or(k.err, fmt.Errorf("%s%s is not a single %T", k.prefix, key, absent))
	}
	return absent
}
