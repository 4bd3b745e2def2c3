package kernels

import (
	"bytes"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

// A blueprint describes a small random model. Between them, the blueprints use every feature of every op.
type blueprint struct {
	name                            string
	types                           []gguf.Type // taken in turn
	width, heads, kvHeads, dim, ffn int
	pairs                           int // that rotate
	halves, headNorms, classic      bool
	kv                              gguf.Type

	change func(*builder, *Program) // made to the finished program
}

var blueprints = []blueprint{
	{name: "odd floats", types: []gguf.Type{gguf.F32, gguf.F16}, width: 37, heads: 7, kvHeads: 1, dim: 18, ffn: 51, pairs: 9, kv: gguf.F32},
	{name: "head norms", types: []gguf.Type{gguf.F32}, width: 48, heads: 4, kvHeads: 2, dim: 80, ffn: 64, pairs: 24, halves: true, headNorms: true, kv: gguf.F32, change: withMagnitude},
	{name: "classic", types: []gguf.Type{gguf.F16}, width: 40, heads: 2, kvHeads: 2, dim: 20, ffn: 160, classic: true, kv: gguf.F16},
	{name: "quantised", types: []gguf.Type{gguf.Q4_K, gguf.Q8_0, gguf.Q6_K, gguf.Q4_0, gguf.BF16}, width: 256, heads: 4, kvHeads: 1, dim: 64, ffn: 256, pairs: 32, kv: gguf.F16},
	{name: "biased bands", types: []gguf.Type{gguf.Q8_0, gguf.Q4_0}, width: 64, heads: 2, kvHeads: 2, dim: 32, ffn: 128*(bandPatches+1) + 32, classic: true, kv: gguf.F16},
	{name: "windows", types: []gguf.Type{gguf.F32}, width: 40, heads: 4, kvHeads: 2, dim: 24, ffn: 48, pairs: 8, kv: gguf.F32, change: withWindows},
	{name: "experts", types: []gguf.Type{gguf.F32, gguf.F16}, width: 37, heads: 1, kvHeads: 1, dim: 16, ffn: 21, pairs: 8, kv: gguf.F32, change: withExperts(7, 3)},
	// Rounding could change a choice, so here every expert is chosen. TestExpertsEqualDenseLayers has a few of many.
	{name: "quantised experts", types: []gguf.Type{gguf.Q8_0, gguf.Q4_0}, width: 64, heads: 1, kvHeads: 1, dim: 32, ffn: 96, pairs: 16, kv: gguf.F16, change: withExperts(2, 2)},
	{name: "8-bit cache", types: []gguf.Type{gguf.F32}, width: 32, heads: 2, kvHeads: 1, dim: 80, ffn: 32, pairs: 40, kv: gguf.Q8_0},
	{name: "4-bit cache", types: []gguf.Type{gguf.F32}, width: 32, heads: 2, kvHeads: 1, dim: 64, ffn: 32, pairs: 32, halves: true, kv: gguf.Q4_0},
}

const (
	testVocabulary = 101
	testContext    = 2*segmentTokens + 40
)

type builder struct {
	blueprint
	rng      *rand.Rand
	matrices int
}

func (b *builder) vector(n int, mean, spread float64) []float32 {
	v := make([]float32, n)
	for i := range v {
		v[i] = float32(mean + spread*b.rng.NormFloat64())
	}
	return v
}

func (b *builder) matrix(rows, cols int) Matrix {
	t := b.types[b.matrices%len(b.types)]
	b.matrices++
	m := Matrix{Type: t, Rows: rows, Cols: cols, Data: make([]byte, rows*t.RowBytes(cols))}
	t.Encode(m.Data, b.vector(rows*cols, 0, 1/math.Sqrt(float64(cols))))
	return m
}

func (b *builder) linear(rows, cols int) Linear {
	l := Linear{Weights: b.matrix(rows, cols)}
	if b.classic {
		l.Bias = b.vector(rows, 0, 0.2)
	}
	return l
}

func (b *builder) norm(width int) *Norm {
	n := &Norm{Weight: b.vector(width, 1, 0.2), Epsilon: 1e-5, Center: b.classic}
	if b.classic {
		n.Bias = b.vector(width, 0, 0.2)
	}
	return n
}

func (bp blueprint) program() *Program {
	b, p := &builder{blueprint: bp, rng: rand.New(rand.NewPCG(3, 4))}, &Program{}
	qWidth, kvWidth := b.heads*b.dim, b.kvHeads*b.dim
	x, q, k, v := p.NewBuffer(b.width), p.NewBuffer(qWidth), p.NewBuffer(kvWidth), p.NewBuffer(kvWidth)
	mixed, hidden := p.NewBuffer(qWidth), p.NewBuffer(b.ffn)
	p.Logits = p.NewBuffer(testVocabulary)

	embed, rope := Embed{Out: x, Tokens: b.matrix(testVocabulary, b.width)}, &Rope{Halves: b.halves}
	for i := range b.pairs {
		rope.Frequencies = append(rope.Frequencies, float32(math.Pow(1e4, -float64(i)/float64(b.pairs))))
	}
	if b.classic {
		embed.Positions, rope = new(b.matrix(testContext, b.width)), nil
	}
	p.Emit(embed)
	for layer := range 2 {
		store := RopeStore{Q: q, K: k, V: v, Rope: rope, Cache: p.NewCache(KVShape{b.kvHeads, b.dim})}
		if b.headNorms {
			store.QNorm, store.KNorm = b.norm(b.dim), b.norm(b.dim)
		}
		p.Emit(Project{In: x, Norm: b.norm(b.width), To: []Projection{
			{Linear: b.linear(qWidth, b.width), Out: q}, {Linear: b.linear(kvWidth, b.width), Out: k}, {Linear: b.linear(kvWidth, b.width), Out: v},
		}}, store)
		if layer == 1 {
			p.Emit(KeepOutputs{[]Buffer{x, q}})
		}
		expand := Expand{In: x, Out: hidden, Norm: b.norm(b.width), Up: b.linear(b.ffn, b.width), Activation: GELU}
		if !b.classic {
			expand.Gate, expand.Activation = new(b.linear(b.ffn, b.width)), SiLU
		}
		p.Emit(
			Attend{Q: q, Out: mixed, Cache: store.Cache, Scale: 2 / float32(math.Sqrt(float64(b.dim)))},
			Project{In: mixed, To: []Projection{{Linear: b.linear(b.width, qWidth), Out: x, Residual: true}}},
			expand,
			Project{In: hidden, To: []Projection{{Linear: b.linear(b.width, b.ffn), Out: x, Residual: true}}},
		)
	}
	p.Emit(Project{In: x, Norm: b.norm(b.width), To: []Projection{{Linear: b.linear(testVocabulary, b.width), Out: p.Logits}}})
	if b.change != nil {
		b.change(b, p)
	}
	return p
}

func (bp blueprint) config() Config {
	return Config{MaxRows: testContext, MaxLogits: testContext, KeyType: bp.kv, ValueType: bp.kv}
}

func compile(t testing.TB, p *Program, cfg Config, o CPUOptions) *Executor {
	t.Helper()
	cpu, err := NewCPU(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cpu.Close)
	e, err := cpu.Compile(p, cfg)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Close)
	return e
}

// dirtyPages returns a page table full of NaN, as a recycled page might be.
func dirtyPages(e *Executor) []Page {
	pages := make([]Page, ceilDiv(testContext, PageTokens))
	for i := range pages {
		pages[i] = dirtyPage(e, Full)
	}
	return pages
}

func dirtyPage(e *Executor, g Group) Page {
	return Page{kind: e.PageKind(g), host: bytes.Repeat([]byte{0xFF}, e.pageBytes[g])}
}

func randomRows(rng *rand.Rand, seq, n int) []Row {
	rows := make([]Row, n)
	for i := range rows {
		rows[i] = Row{Seq: int32(seq), Pos: int32(i), Token: rng.Int32N(testVocabulary), Logits: true}
	}
	return rows
}
