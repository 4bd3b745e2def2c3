package kernels

import (
	"errors"
	"fmt"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// A validator checks that a program's shapes agree, since assembly checks no bounds. It keeps the first fault.
type validator struct {
	*Program
	err error
}

func validate(p *Program, cfg Config) error {
	v := validator{Program: p}
	v.require(cfg.MaxRows > 0 && cfg.MaxLogits > 0, "a batch must have room for a row and its logits")
	for _, t := range []gguf.Type{cfg.KeyType, cfg.ValueType} {
		_, _, ok := simd.StripKindsFor(t)
		v.require(ok, "the KV cache cannot be %v: use f16, f32, q8_0 or q4_0", t)
	}
	for _, width := range p.Widths {
		v.require(width > 0, "a buffer has a width of %d", width)
	}
	for _, c := range p.Caches {
		v.require(c.Heads > 0 && c.HeadDim > 0 && c.HeadDim <= simd.MaxHeadDim,
			"%d KV heads of size %d are not supported: the largest size is %d", c.Heads, c.HeadDim, simd.MaxHeadDim)
	}
	v.width(p.Logits)
	if v.err != nil {
		return v.err
	}
	dropped := false
	for i, op := range p.Ops {
		switch op := op.(type) {
		case KeepOutputs:
			dropped = true
		case DeltaRule:
			v.require(!dropped, "it comes after KeepOutputs")
		case RopeStore:
			v.require(!dropped || op.QueriesOnly, "it comes after KeepOutputs")
		}
		if op.validate(&v); v.err != nil {
			return fmt.Errorf("op %d (%T): %w", i, op, v.err)
		}
	}
	if !dropped {
		return errors.New("the program has no KeepOutputs")
	}
	return nil
}

func (v *validator) require(ok bool, format string, args ...any) {
	if !ok && v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

func (v *validator) width(b Buffer) int {
	if b < 0 || int(b) >= len(v.Widths) {
		v.require(false, "there is no buffer %d", b)
		return 0
	}
	return v.Widths[b]
}

func (v *validator) cache(c Cache, queries Buffer) KVShape {
	if c < 0 || int(c) >= len(v.Caches) {
		v.require(false, "there is no cache %d", c)
		return KVShape{}
	}
	shape := v.Caches[c]
	v.require(v.width(queries)%(shape.Heads*shape.HeadDim) == 0, "the query heads do not divide among %d KV heads", shape.Heads)
	return shape
}

func (v *validator) matrix(m Matrix, cols int) {
	if _, ok := simd.EncodingFor(m.Type); !ok {
		v.require(false, "tensor type %v is not supported", m.Type)
		return
	}
	v.require(m.Cols == cols && cols%m.Type.BlockLen() == 0, "rows of %d %v weights cannot meet %d activations", m.Cols, m.Type, cols)
	v.require(m.Rows > 0 && len(m.Data) == m.Rows*m.Type.RowBytes(m.Cols), "%d bytes are not %d rows of %d %v weights", len(m.Data), m.Rows, m.Cols, m.Type)
}

func (v *validator) linear(l Linear, in, out Buffer) {
	v.matrix(l.Weights, v.width(in))
	v.updates(l.Updates, l.Weights.Cols, l.Weights.Rows, false)
	v.require(in != out, "it writes the buffer that it reads")
	v.require(l.Weights.Rows == v.width(out), "%d rows do not fill a buffer of width %d", l.Weights.Rows, v.width(out))
	v.require(l.Bias == nil || len(l.Bias) == l.Weights.Rows, "a bias of %d does not fit %d rows", len(l.Bias), l.Weights.Rows)
}

func (v *validator) norm(n *Norm, width int) {
	v.require(n == nil || len(n.Weight) == width && (n.Bias == nil || len(n.Bias) == width), "a norm does not fit a width of %d", width)
}

func (v *validator) headNorm(n *Norm, head, width int) {
	if n != nil && len(n.Weight) != head {
		head = width
	}
	v.norm(n, head)
}

func (op Embed) validate(v *validator) {
	v.matrix(op.Tokens, v.width(op.Out))
	v.updates(op.Updates, op.Tokens.Rows, op.Tokens.Cols, true)
	for _, m := range []*Matrix{op.Positions, op.Types} {
		if m != nil {
			v.matrix(*m, v.width(op.Out))
		}
	}
}

func (op Normalize) validate(v *validator) {
	v.require(op.Norm != nil, "it has no norm")
	v.norm(op.Norm, v.width(op.In))
	v.require(v.width(op.Out) == v.width(op.In), "the result must be as wide as the input")
}

func (op Scale) validate(v *validator) { v.width(op.Buffer) }

func (op Gate) validate(v *validator) {
	by := v.width(op.By)
	v.require(by == v.width(op.Buffer) || by == 1, "a gate of width %d does not fit a buffer of width %d", by, v.width(op.Buffer))
}

func (op Extract) validate(v *validator) {
	in, out := v.width(op.In), v.width(op.Out)
	v.require(op.In != op.Out, "it writes the buffer that it reads")
	v.require(op.Run > 0 && out%op.Run == 0 && min(op.Offset, op.Stride) >= 0 && op.Offset+(out/op.Run-1)*op.Stride+op.Run <= in,
		"runs of %d, %d apart from %d on, cannot take %d values from %d", op.Run, op.Stride, op.Offset, out, in)
}

func (op Activate) validate(v *validator) {
	v.require(v.width(op.Buffer) == v.width(op.By), "its factors must be equally wide")
	v.require(op.Activation >= SiLU && op.Activation <= ErfGELU, "it cannot apply activation %d", op.Activation)
}

func (op Project) validate(v *validator) {
	v.norm(op.Norm, v.width(op.In))
	v.require(len(op.To) > 0, "it has no projection")
	for _, to := range op.To {
		v.linear(to.Linear, op.In, to.Out)
	}
}

func (op Expand) validate(v *validator) {
	v.norm(op.Norm, v.width(op.In))
	v.linear(op.Up, op.In, op.Out)
	if op.Gate != nil {
		v.linear(*op.Gate, op.In, op.Out)
	}
	v.activation(op.Activation, op.Gate != nil)
}

func (op RopeStore) validate(v *validator) {
	shape := v.cache(op.Cache, op.Q)
	width := shape.Heads * shape.HeadDim
	v.require(op.QueriesOnly || v.width(op.K) == width && v.width(op.V) == width, "keys and values must be %d wide", width)
	v.headNorm(op.QNorm, shape.HeadDim, v.width(op.Q))
	v.headNorm(op.KNorm, shape.HeadDim, width)
	v.headNorm(op.VNorm, shape.HeadDim, width)
	v.require(op.Rope == nil || 2*len(op.Rope.Frequencies) <= shape.HeadDim, "the rotation is wider than a head")
}

func (op Attend) validate(v *validator) {
	shape := v.cache(op.Cache, op.Q)
	v.require(op.Window == 0 || op.Window > 0 && !v.Whole, "it cannot have a window of %d", op.Window)
	v.require(op.Sinks == nil || len(op.Sinks)*shape.HeadDim == v.width(op.Q), "%d sinks are not one for each query head", len(op.Sinks))
	v.require(v.width(op.Out) == v.width(op.Q), "the result must be as wide as the queries")
}

func (op KeepOutputs) validate(v *validator) {
	for _, b := range op.Buffers {
		v.width(b)
	}
}
