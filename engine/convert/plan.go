package convert

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/arch"
	"github.com/hotseat/hotseat/engine/internal/recipe"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/safetensors"
)

// plan checks every tensor of the checkpoint against the configuration, and returns the file's tensors, ready to write.
func (w *writer) plan(ctx context.Context, c *arch.Conversion, mix recipe.Recipe) ([]gguf.TensorSource, error) {
	rules, err := c.Rules(w.checkpoint.Names())
	if err != nil {
		return nil, err
	}
	if c.Tied {
		if rules, err = w.withoutCopiedOutput(rules); err != nil {
			return nil, err
		}
	}
	tensors := make([]arch.Tensor, len(rules))
	for i, rule := range rules {
		tensors[i] = rule.Tensor
	}
	sources := make([]gguf.TensorSource, len(rules))
	for i, typ := range mix.Types(tensors, c.Layers) {
		m, err := w.bind(rules[i])
		if err != nil {
			return nil, err
		}
		w.total += int64(typ.RowBytes(m.rows * m.cols))
		sources[i] = gguf.TensorSource{Name: rules[i].Name, Type: typ, Shape: rules[i].Shape, Write: func(out io.Writer) error {
			return w.write(ctx, out, m, typ)
		}}
	}
	return sources, nil
}

// withoutCopiedOutput drops an output matrix that is only the embedding saved twice. One that differs is kept, whatever
// the configuration says, as transformers keeps it.
func (w *writer) withoutCopiedOutput(rules []arch.Rule) ([]arch.Rule, error) {
	find := func(name string) int {
		return slices.IndexFunc(rules, func(r arch.Rule) bool { return r.Name == name })
	}
	at := find("output.weight")
	if at < 0 || find("output.bias") >= 0 {
		return rules, nil
	}
	output, _ := w.checkpoint.Tensor(rules[at].Source)
	embedding, _ := w.checkpoint.Tensor(rules[find("token_embd.weight")].Source)
	err := w.checkpoint.Guard(func() error {
		if bytes.Equal(output.Data, embedding.Data) {
			rules = slices.Delete(rules, at, at+1)
		}
		return nil
	})
	return rules, err
}

// bind finds a rule's values.
func (w *writer) bind(rule arch.Rule) (matrix, error) {
	m := matrix{rows: rule.Shape[0], cols: 1, layout: rule.Layout, headDim: w.headDim}
	if len(rule.Shape) == 2 {
		m.rows, m.cols = rule.Shape[1], rule.Shape[0]
	}
	if rule.Values != nil {
		m.source = safetensors.Tensor{Name: rule.Name, Type: gguf.F32, Data: make([]byte, gguf.F32.RowBytes(len(rule.Values)))}
		gguf.F32.Encode(m.source.Data, rule.Values)
		return m, nil
	}
	m.source, _ = w.checkpoint.Tensor(rule.Source)
	want := slices.Clone(rule.Shape)
	if rule.Layout != arch.Transposed {
		slices.Reverse(want) // PyTorch lists the row length last
	}
	want[0] += rule.Skip
	switch {
	case !m.source.Type.Supported():
		return m, fmt.Errorf("tensor %s has type %.20q: use a checkpoint in F32, F16 or BF16", rule.Source, m.source.DType)
	case !slices.Equal(m.source.Shape, want):
		return m, fmt.Errorf("tensor %s has shape %v where %s gives %v: use the configuration that belongs to these weights",
			rule.Source, m.source.Shape, configFile, want)
	}
	m.source.Data = m.source.Data[m.source.Type.RowBytes(rule.Skip*m.cols):]
	return m, nil
}
