package arch

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// A Conversion says how a Hugging Face checkpoint becomes a GGUF file.
type Conversion struct {
	Params
	Tied bool // the configuration says that the output matrix is the token embedding

	ropeDivisor func(frequency float64) float64 // nil unless rope scaling differs by frequency
	checkpoint  *checkpointLayout               // the architecture's, unless the model type has its own
}

// A Rule says where one tensor of the file comes from: Values if there are any, else the checkpoint's tensor Source.
type Rule struct {
	Tensor
	Values []float32
	Source string
	Layout Layout
	Skip   int // rows of the source before those that the file has
}

// A Layout is the way that a file's tensor differs from its source.
type Layout int

// The layouts.
const (
	// Plain is no difference.
	Plain Layout = iota
	// Transposed swaps a matrix's rows and columns, and leaves a vector as it is.
	Transposed
	// Interleaved takes the outputs of each head alternately from the head's first and second half.
	Interleaved
)

// A configReader reads one model type's config.json. Absent keys take the defaults that transformers gives them.
type configReader func(config []byte) (*Conversion, error)

// checkpointLayout says how transformers names an architecture's tensors.
type checkpointLayout struct {
	prefix  string            // of every name but the output's, in checkpoints of more than the bare stack of layers
	buffers []string          // how the names of constants end, which some versions saved beside the weights
	heads   []string          // how the names begin of heads that an embedding does without
	sources map[string]source // by the file's name, without .weight or .bias, and with # for the layer
}

type source struct {
	name   string
	layout Layout
	skip   int
}

// NewConversion reads a checkpoint's config.json, and refuses a model that could not run as it does in transformers.
// The pooling is the one that the checkpoint's other files name, if any.
func NewConversion(config []byte, pooling Pooling) (*Conversion, error) {
	var kind struct {
		ModelType    string         `json:"model_type"`
		Classes      []string       `json:"architectures"`
		Quantization map[string]any `json:"quantization_config"`
		Labels       map[string]any `json:"id2label"`
		OwnCode      map[string]any `json:"auto_map"`
		Causal       *bool          `json:"is_causal"`
	}
	if err := decodeConfig(config, &kind); err != nil {
		return nil, err
	}
	name, read, err := findModelType(kind.ModelType)
	if err != nil {
		return nil, err
	}
	if kind.Quantization != nil {
		return nil, fmt.Errorf("the checkpoint is already quantised (it has a quantization_config): use the original %s model, or a GGUF file of it", kind.ModelType)
	}
	a := architectures[name]
	for _, class := range kind.Classes {
		switch {
		case a.encoder && strings.HasSuffix(class, "ForSequenceClassification") && len(kind.Labels) == 1:
			pooling = cmp.Or(pooling, Rank)
		case strings.Contains(class, "Classification") || strings.HasSuffix(class, "QuestionAnswering"):
			return nil, fmt.Errorf("the checkpoint is a %.60q, which does not generate text, embed it or score it: "+
				"use a causal language model, an embedding model, or a BERT cross-encoder with one label", class)
		}
	}
	switch {
	case !a.encoder && kind.Causal != nil && !*kind.Causal:
		return nil, unsupported("non-causal attention in a decoder")
	case (a.encoder || pooling != NoPooling) && kind.OwnCode["AutoModel"] != nil:
		return nil, unsupported("code of its own (auto_map in config.json)")
	}
	c, err := read(config)
	if err != nil {
		return nil, err
	}
	c.Architecture, c.Pooling, c.checkpoint = name, pooling, cmp.Or(c.checkpoint, &a.checkpoint)
	if err := c.validate(); err != nil {
		return nil, badConfig(err)
	}
	return c, c.checkPooling()
}

// AssumesPooling reports whether the model is an encoder that pools by the mean only because nothing says otherwise.
func (c *Conversion) AssumesPooling() bool {
	return architectures[c.Architecture].encoder && c.Pooling == NoPooling
}

func findModelType(modelType string) (architecture string, read configReader, err error) {
	var known []string
	for name, a := range architectures {
		if read, ok := a.modelTypes[modelType]; ok {
			return name, read, nil
		}
		known = slices.AppendSeq(known, maps.Keys(a.modelTypes))
	}
	slices.Sort(known)
	return "", nil, fmt.Errorf("model type %.40q is not supported: use a model whose config.json has a model_type among %s",
		modelType, strings.Join(known, ", "))
}

func decodeConfig(config []byte, into any) error {
	if err := json.Unmarshal(config, into); err != nil {
		return badConfig(err)
	}
	return nil
}

func badConfig(cause error) error {
	return fmt.Errorf("config.json: %w: correct it, or download it again", cause)
}

// Rules returns a rule for each tensor of the file, given the names in the checkpoint. A weight that is missing, or
// that the file would have no place for, is an error.
func (c *Conversion) Rules(names []string) ([]Rule, error) {
	layout := c.checkpoint
	unused := make(map[string]string, len(names)) // full names, by the name without the prefix
	olderNames := strings.NewReplacer("LayerNorm.gamma", "LayerNorm.weight", "LayerNorm.beta", "LayerNorm.bias")
	for _, name := range names {
		unused[olderNames.Replace(strings.TrimPrefix(name, layout.prefix))] = name
	}
	computed := c.computedTensors()
	tensors, err := c.Tensors(func(name string) bool {
		if name == "output.weight" && c.Pooling != NoPooling {
			return false
		}
		_, saved := unused[layout.source(name).name]
		return saved || computed[name] != nil || name == "output.weight" && !c.Tied
	})
	if err != nil {
		return nil, err
	}

	rules := make([]Rule, len(tensors))
	for i, t := range tensors {
		from := layout.source(t.Name)
		rules[i] = Rule{Tensor: t, Values: computed[t.Name], Source: unused[from.name], Layout: from.layout, Skip: from.skip}
		if rules[i].Values == nil && rules[i].Source == "" {
			return nil, fmt.Errorf("the checkpoint has no tensor %s, which config.json calls for: download all of the model again", from.name)
		}
		delete(unused, from.name)
	}
	for _, name := range slices.Sorted(maps.Keys(unused)) {
		if !c.doesWithout(name) {
			return nil, fmt.Errorf("tensor %.100q has no place in a %s model of %d layers: this variant is not supported, so use another model",
				unused[name], c.Architecture, c.Layers)
		}
	}
	return rules, nil
}

func (c *Conversion) doesWithout(tensor string) bool {
	pools := c.Pooling != NoPooling || architectures[c.Architecture].encoder
	return slices.ContainsFunc(c.checkpoint.buffers, func(end string) bool { return strings.HasSuffix(tensor, end) }) ||
		pools && slices.ContainsFunc(c.checkpoint.heads, func(start string) bool { return strings.HasPrefix(tensor, start) })
}

// computedTensors returns the tensors that come from the configuration.
func (c *Conversion) computedTensors() map[string][]float32 {
	if c.ropeDivisor == nil {
		return nil
	}
	divisors := make([]float32, c.HeadDim/2)
	for i := range divisors {
		divisors[i] = float32(c.ropeDivisor(c.ropeFrequency(i)))
	}
	return map[string][]float32{ropeDivisorsTensor: divisors}
}

// source returns the checkpoint's side of a tensor of the file. Its name is empty if there is no such thing.
func (l checkpointLayout) source(tensor string) source {
	dot := strings.LastIndexByte(tensor, '.')
	stem, layer := tensor[:dot], ""
	if rest, ok := strings.CutPrefix(stem, "blk."); ok {
		layer, rest, _ = strings.Cut(rest, ".")
		stem = "blk.#." + rest
	}
	from, ok := l.sources[stem]
	if ok {
		from.name = strings.Replace(from.name, "#", layer, 1) + tensor[dot:]
	}
	return from
}
