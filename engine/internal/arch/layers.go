package arch

import (
	"cmp"
	"errors"
	"math"

	"github.com/hotseat/hotseat/kernels"
)

// The pieces that architectures are made of. Each adds its result to the residual stream.

// attention is a layer of self-attention. The norms and the rope may be nil.
type attention struct {
	norm, qNorm, kNorm *kernels.Norm
	q, k, v, out       kernels.Linear
	rope               *kernels.Rope
}

// rotaryAttention binds attention as Llama and its descendants name it.
func (b *builder) rotaryAttention(blk string, rope *kernels.Rope) attention {
	norm := b.rmsNorm(blk+"attn_norm", b.Width)
	a := b.plainAttention(blk)
	a.norm, a.rope = norm, rope
	return a
}

// plainAttention binds only the four matrices.
func (b *builder) plainAttention(blk string) attention {
	return attention{
		q:   b.linear(blk+"attn_q", b.queryWidth(), b.Width),
		k:   b.linear(blk+"attn_k", b.keyWidth(), b.Width),
		v:   b.linear(blk+"attn_v", b.keyWidth(), b.Width),
		out: b.linear(blk+"attn_output", b.Width, b.queryWidth()),
	}
}

func (b *builder) attend(a attention) {
	var cache kernels.Cache // an encoder is done with a layer's keys before the next, so all use the first
	if !b.Whole || b.layer == 0 {
		cache = b.NewCache(kernels.KVShape{Heads: b.KVHeads, HeadDim: b.HeadDim})
	}
	b.Emit(
		kernels.Project{In: b.residual, Norm: a.norm, To: []kernels.Projection{
			{Linear: a.q, Out: b.q}, {Linear: a.k, Out: b.k}, {Linear: a.v, Out: b.v},
		}},
		kernels.RopeStore{Q: b.q, K: b.k, V: b.v, QNorm: a.qNorm, KNorm: a.kNorm, Rope: a.rope, Cache: cache},
	)
	if b.layer == b.Layers-1 {
		b.Emit(kernels.KeepOutputs{Buffers: []kernels.Buffer{b.residual, b.q}})
	}
	b.Emit(kernels.Attend{Q: b.q, Out: b.attended, Cache: cache, Scale: float32(1 / math.Sqrt(float64(b.HeadDim)))})
	b.addToResidual(b.attended, a.out)
}

// feedForward is a dense feed-forward layer. The norm and the gate may be nil.
type feedForward struct {
	norm       *kernels.Norm
	gate       *kernels.Linear
	up, down   kernels.Linear
	activation kernels.Activation
}

// swiGLU binds the gated feed-forward layer of Llama and its descendants.
func (b *builder) swiGLU(blk string) feedForward {
	return feedForward{
		norm:       b.rmsNorm(blk+"ffn_norm", b.Width),
		gate:       new(b.linear(blk+"ffn_gate", b.FeedForward, b.Width)),
		up:         b.linear(blk+"ffn_up", b.FeedForward, b.Width),
		down:       b.linear(blk+"ffn_down", b.Width, b.FeedForward),
		activation: kernels.SiLU,
	}
}

func (b *builder) feed(f feedForward) {
	b.Emit(kernels.Expand{In: b.residual, Out: b.expanded, Norm: f.norm, Gate: f.gate, Up: f.up, Activation: f.activation})
	b.addToResidual(b.expanded, f.down)
}

func (b *builder) addToResidual(in kernels.Buffer, l kernels.Linear) {
	b.Emit(kernels.Project{In: in, To: []kernels.Projection{{Linear: l, Out: b.residual, Residual: true}}})
}

func (b *builder) normalize(norm *kernels.Norm) {
	b.Emit(kernels.Normalize{In: b.residual, Out: b.residual, Norm: norm})
}

// embed starts the residual stream, and returns the token embedding. Positions may be nil.
func (b *builder) embed(positions *kernels.Matrix) kernels.Matrix {
	tokens := b.matrix("token_embd", b.Vocabulary, b.Width)
	b.Emit(kernels.Embed{Out: b.residual, Tokens: tokens, Positions: positions})
	return tokens
}

// predict ends the program. A model with no output matrix of its own uses its token embedding, and one that
// pools stops at the hidden state.
func (b *builder) predict(norm *kernels.Norm, tokens kernels.Matrix) {
	output := kernels.Linear{Weights: tokens}
	if b.tensors.has("output.weight") {
		output = b.linear("output", b.Vocabulary, b.Width)
	}
	if b.Pooling != NoPooling {
		b.normalize(norm)
		b.Logits = b.residual
		return
	}
	b.Logits = b.NewBuffer(b.Vocabulary)
	b.Emit(kernels.Project{In: b.residual, Norm: norm, To: []kernels.Projection{{Linear: output, Out: b.Logits}}})
}

// pairing says which two elements of a head rotate together.
type pairing bool

const (
	neighbours pairing = false
	halves     pairing = true
)

// ropeDivisorsTensor holds a divisor for each frequency. It is how files carry Llama 3's rope scaling.
const ropeDivisorsTensor = "rope_freqs.weight"

func (b *builder) rope(pairs pairing) *kernels.Rope {
	frequencies := make([]float32, b.HeadDim/2)
	divisors := b.optionalVector(ropeDivisorsTensor, len(frequencies))
	for i := range frequencies {
		frequency := b.ropeFrequency(i) / cmp.Or(b.RopeScale, 1)
		if divisors != nil {
			if divisors[i] < 1e-6 {
				b.err = cmp.Or(b.err, malformed(errors.New("tensor "+ropeDivisorsTensor+" holds a factor that is not positive")))
			}
			frequency /= float64(divisors[i])
		}
		frequencies[i] = float32(frequency)
	}
	return &kernels.Rope{Frequencies: frequencies, Halves: pairs == halves}
}

// ropeFrequency is the angle that a pair turns for each position, before any scaling.
func (p Params) ropeFrequency(pair int) float64 {
	return math.Pow(p.RopeBase, -2*float64(pair)/float64(p.HeadDim))
}
