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
	// Reach, if not 0, makes a cache [Windowed] if every Attend that reads it has a window no wider than this.
	Reach int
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
	Name       string // of its tensor. The parts of a fused tensor share one
}

// Linear maps x to Weights·x + Bias. Bias may be nil.
type Linear struct {
	Weights Matrix
	Bias    []float32
	Updates []Update // by adapter, or nil if none touches it. Only the CPU applies them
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
	flow() flow
}

// Embed sets each row to its token's row of Tokens times Scale, plus its rows of Positions and Types where there are any.
type Embed struct {
	Out       Buffer
	Tokens    Matrix
	Positions *Matrix
	Types     *Matrix
	Scale     float32  // 0 means 1
	Updates   []Update // to Tokens, as in a [Linear]
}

// Normalize writes the norm of In to Out, which may be In, or adds it there if Residual is set.
type Normalize struct {
	In, Out  Buffer
	Norm     *Norm
	Residual bool
}

// Scale multiplies each value of a buffer by Factor. Then, if SoftCap is not 0, it replaces x by SoftCap·tanh(x/SoftCap).
type Scale struct {
	Buffer          Buffer
	Factor, SoftCap float32
}

// Gate multiplies each value of Buffer by the sigmoid of the value in its place in By. If By is one wide, that value
// serves the whole row.
type Gate struct{ Buffer, By Buffer }

// Extract fills each row of Out with runs of Run values from In. The first begins at Offset, and they are Stride apart.
type Extract struct {
	In, Out             Buffer
	Offset, Run, Stride int
}

// Activate replaces each value x of Buffer by Activation(x) times the value in its place in By.
type Activate struct {
	Buffer, By Buffer
	Activation Activation
}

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
	// ClampedSiLU needs a gate, and changes the other factor too. With g = min(gate, 7) and u = up held between -7 and 7,
	// the product is g·sigmoid(1.702·g)·(u + 1).
	ClampedSiLU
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

// Route chooses each row's experts. Scores has a value for each expert, and Out is 2k wide to choose k: it gets the
// indices of the k highest scores, as floats, and then their k weights. The highest comes first, and of equal scores the
// lower index. The weights are the softmax of the chosen scores alone, each then times its expert's entry of Scales.
//
// A NaN score counts as the highest, so the indices are always valid and distinct, and the weights carry the NaN on.
type Route struct {
	Scores, Out Buffer
	Scales      []float32 // may be nil
}

// Experts is a feed-forward layer for each of Count experts, of which a row meets those that [Route] wrote to Routes.
// With x the normalised input, an expert gives Down(Activation(Gate x) * (Up x)). These results, each times its weight,
// are summed in the order of Routes. The sum is written to Out, which may be In, or added there if Residual is set.
//
// Each of the three maps stacks the experts' own: expert e has the e-th of Count equal runs of its rows and of its bias.
// If Gate is nil it is fused into Up, where the first half of each expert's run is its gate.
type Experts struct {
	In, Routes, Out Buffer
	Norm            *Norm // may be nil
	Count           int
	Gate            *Linear
	Up, Down        Linear
	Activation      Activation
	Residual        bool
}

// Rope rotates pair i of each head by the row's position times Frequencies[i], and multiplies it by Magnitude. Elements
// past the last pair stay as they are. A query that is turned back for a [Shift] is not multiplied again.
type Rope struct {
	Frequencies []float32
	Halves      bool    // pair i is elements i and i+len(Frequencies), not 2i and 2i+1
	Magnitude   float32 // 0 means 1
}

// RopeStore normalises each head of Q, K and V in place where a norm is set, rotates Q and K in place if Rope is set,
// and stores K and V at the row's position. Layers that share one *Rope share its sines and cosines.
//
// A norm's weights are one head long, or as long as its buffer is wide if each head has its own.
type RopeStore struct {
	Q, K, V             Buffer
	QNorm, KNorm, VNorm *Norm
	Rope                *Rope
	Cache               Cache
	// QueriesOnly is for a layer that reads the cache of an earlier one: K and V are ignored, and nothing is stored.
	QueriesOnly bool
}

// Attend is attention of Q's heads over the row's sequence, causal unless the program is Whole. Consecutive query heads
// share a KV head. A score is the product of a query and a key, times Scale.
type Attend struct {
	Q, Out Buffer
	Cache  Cache
	Scale  float32
	// Window, if not 0, limits the row at position p to the positions from p-Window+1 to p, counted as in the page table.
	// A page that lies wholly before the windows of all of its sequence's rows is not touched, and may be absent.
	Window int
	// SoftCap, if not 0, replaces each score s by SoftCap·tanh(s/SoftCap).
	SoftCap float32
	// Sinks, if set, has a score for each query head, neither scaled nor capped, that joins its softmax with a value of zero.
	Sinks []float32
}

// KeepOutputs drops the rows that want no output, from the batch and from the buffers that are still needed. Its place
// is after the last RopeStore that stores: from there on nothing reads the other rows.
type KeepOutputs struct{ Buffers []Buffer }
