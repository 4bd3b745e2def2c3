package kernels

import "github.com/hotseat/hotseat/gguf"

// A Program is a model's forward pass: ops that run in order over a fixed set of buffers.
type Program struct {
	Ops    []Op
	Widths []int     // floats in a row of each buffer
	Caches []KVShape // one for each attention layer
	Logits Buffer    // where the last op leaves its result: in an embedding model, a hidden state or a score
	// Whole makes attention see later positions too, so each sequence must run whole in one step. Nothing is kept from
	// step to step, and layers may share a cache.
	Whole bool
}

// A Buffer names a matrix of activations with one row for each row of the batch.
type Buffer int

// NewBuffer adds a buffer whose rows hold width floats.
func (p *Program) NewBuffer(width int) Buffer {
	p.Widths = append(p.Widths, width)
	return Buffer(len(p.Widths) - 1)
}

// A Cache names one layer's keys and values within every KV page.
type Cache int

// KVShape is what one position stores in a cache: a key and a value of HeadDim floats for each head.
type KVShape struct{ Heads, HeadDim int }

// NewCache adds a layer to every KV page.
func (p *Program) NewCache(shape KVShape) Cache {
	p.Caches = append(p.Caches, shape)
	return Cache(len(p.Caches) - 1)
}

// Emit appends ops to the program.
func (p *Program) Emit(ops ...Op) { p.Ops = append(p.Ops, ops...) }

// A Matrix is Rows rows of Cols weights, in the file's own layout.
type Matrix struct {
	Type       gguf.Type
	Rows, Cols int
	Data       []byte
}

// Linear maps x to Weights·x + Bias. Bias may be nil.
type Linear struct {
	Weights Matrix
	Bias    []float32
}

// Norm is RMS normalisation, or layer normalisation if Center is set. Bias may be nil.
type Norm struct {
	Weight, Bias []float32
	Epsilon      float32
	Center       bool
}

// An Op is one stage of a [Program].
type Op interface {
	validate(*validator)
	compile(*Executor) stage
}

// Embed sets each row to its token's row of Tokens, plus its rows of Positions and Types where there are any.
type Embed struct {
	Out       Buffer
	Tokens    Matrix
	Positions *Matrix
	Types     *Matrix
}

// Normalize applies a norm to a buffer in place.
type Normalize struct {
	Buffer Buffer
	Norm   *Norm
}

// Tanh replaces each value of a buffer by its hyperbolic tangent.
type Tanh struct{ Buffer Buffer }

// Project normalises In, if Norm is set, and applies each projection to it.
type Project struct {
	In   Buffer
	Norm *Norm
	To   []Projection
}

// A Projection writes a linear map's result to Out, or adds it there if Residual is set.
type Projection struct {
	Linear
	Out      Buffer
	Residual bool
}

// Activation is a feed-forward layer's non-linearity.
type Activation int

// The activations.
const (
	SiLU    Activation = iota
	GELU               // the tanh approximation
	ErfGELU            // the form with the error function, to within 3e-4
)

// Expand is the first half of a feed-forward layer. With x the normalised input, it writes
// Activation(Gate x) * (Up x), or Activation(Up x) if there is no gate.
type Expand struct {
	In, Out    Buffer
	Norm       *Norm
	Gate       *Linear
	Up         Linear
	Activation Activation
}

// Rope rotates pair i of each head by the row's position times Frequencies[i].
type Rope struct {
	Frequencies []float32
	Halves      bool // pair i is elements i and i+len(Frequencies), not 2i and 2i+1
}

// RopeStore normalises each head of Q and K where a norm is set, rotates them in place if Rope is set, and stores K
// and V at the row's position. Layers that share one *Rope share its sines and cosines.
type RopeStore struct {
	Q, K, V      Buffer
	QNorm, KNorm *Norm
	Rope         *Rope
	Cache        Cache
}

// Attend is attention of Q's heads over the row's sequence, causal unless the program is Whole. Consecutive query heads
// share a KV head.
type Attend struct {
	Q, Out Buffer
	Cache  Cache
	Scale  float32
}

// KeepOutputs drops the rows that want no output, from the batch and from the buffers that are still needed. Its place
// is after the last RopeStore: from there on nothing reads the other rows.
type KeepOutputs struct{ Buffers []Buffer }
