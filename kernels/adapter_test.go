package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

// testAdapters have ranks below, at and above the length of a vector. The last leaves out every other map.
var testAdapters = []struct {
	rank int
	typ  gguf.Type
}{{8, gguf.F16}, {32, gguf.F32}, {1, gguf.F32}, {21, gguf.F16}}

var testMixes = []Mix{{{0, 1}}, nil, {{1, -0.5}, {2, 2}, {3, 1}}, {{3, 0.7}}, {{0, 1}}}

// adapted returns a blueprint's program with random updates.
func adapted(bp blueprint, lastType gguf.Type) *Program {
	p, b, maps := bp.program(), &builder{rng: rand.New(rand.NewPCG(9, 9))}, 0
	p.Adapt(func(m Matrix, embedding bool) []Update {
		updates := make([]Update, len(testAdapters))
		maps++
		for i, a := range testAdapters[:len(testAdapters)-maps%2] {
			if b.types = []gguf.Type{a.typ}; i == len(testAdapters)-1 {
				b.types[0] = lastType
			}
			if updates[i] = (Update{A: b.matrix(a.rank, m.Cols), B: b.matrix(m.Rows, a.rank), Scale: 0.25}); embedding {
				updates[i].A, updates[i].B = b.matrix(m.Rows, a.rank), b.matrix(m.Cols, a.rank)
			}
		}
		return updates
	})
	return p
}

// merged returns a program of floats in which a mix has been added to the weights.
func merged(bp blueprint, mix Mix) *Program {
	values := func(m Matrix) []float32 {
		all := make([]float32, m.Rows*m.Cols)
		m.Type.Decode(all, m.Data)
		return all
	}
	merge := func(m Matrix, updates []Update, embedding bool) {
		w := values(m)
		for _, ingredient := range mix {
			u := ingredient.of(updates)
			if u == nil {
				continue
			}
			a, b, rank := values(u.A), values(u.B), u.B.Cols
			for i := range w {
				row, col := i/m.Cols, i%m.Cols
				for r := range rank {
					if embedding {
						w[i] += ingredient.Scale * u.Scale * a[row*rank+r] * b[col*rank+r]
					} else {
						w[i] += ingredient.Scale * u.Scale * b[row*rank+r] * a[r*m.Cols+col]
					}
				}
			}
		}
		gguf.F32.Encode(m.Data, w)
	}
	p := adapted(bp, gguf.F16)
	for _, op := range p.Ops {
		switch op := op.(type) {
		case Embed:
			merge(op.Tokens, op.Updates, true)
		case Project:
			for _, to := range op.To {
				merge(to.Weights, to.Updates, false)
			}
		case Expand:
			merge(op.Gate.Weights, op.Gate.Updates, false)
			merge(op.Up.Weights, op.Up.Updates, false)
		}
	}
	return p
}

func stepMixed(t *testing.T, e *Executor, rows []Row, pages [][]Page, mixes ...Mix) (logits [][]float32) {
	t.Helper()
	if err := e.Step(&Batch{Rows: rows, Pages: pages, Mixes: mixes}); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if row.Logits {
			logits = append(logits, slices.Clone(e.Logits(len(logits))))
		}
	}
	return logits
}

func TestUpdatesMatchMergedWeights(t *testing.T) {
	bp := blueprint{types: []gguf.Type{gguf.F32}, width: 37, heads: 2, kvHeads: 1, dim: 32, ffn: 2*maxTaskRows + 5, pairs: 16, kv: gguf.F32}
	rows := randomRows(rand.New(rand.NewPCG(1, 2)), 0, spanRows+3)
	for _, mix := range testMixes[:4] {
		oracle := newTextbook(merged(bp, mix))
		var want [][]float64
		for _, row := range rows {
			want = append(want, oracle.logits(row))
		}
		eachISA(t, func(t *testing.T, isa string) {
			e := compile(t, adapted(bp, gguf.F16), bp.config(), CPUOptions{Threads: 5, ISA: isa})
			for pos, logits := range stepMixed(t, e, rows, [][]Page{dirtyPages(e)}, mix) {
				for i, got := range logits {
					if !(math.Abs(float64(got)-want[pos][i]) < 1e-4) {
						t.Fatalf("mix %v: logit %d at position %d is %v, want %v", mix, i, pos, got, want[pos][i])
					}
				}
			}
		})
	}
}

func TestAMixedBatchGivesTheBitsOfEachAlone(t *testing.T) {
	bp := blueprint{types: []gguf.Type{gguf.Q8_0, gguf.Q4_0, gguf.F16}, width: 64, heads: 2, kvHeads: 1, dim: 32, ffn: 3*maxTaskRows + 32, pairs: 16, kv: gguf.F16}
	eachISA(t, func(t *testing.T, isa string) {
		rng, p := rand.New(rand.NewPCG(3, 4)), adapted(bp, gguf.BF16)
		one := compile(t, p, bp.config(), CPUOptions{Threads: 1, ISA: isa})
		many := compile(t, p, bp.config(), CPUOptions{Threads: 5, ISA: isa})
		plain := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 1, ISA: isa})
		var pending [][]Row
		var pages [][]Page
		var want [][][]float32
		for seq, mix := range testMixes {
			pending, pages = append(pending, randomRows(rng, seq, 40)), append(pages, dirtyPages(one))
			e := one
			if mix == nil {
				e = plain // loading adapters must not change the base model
			}
			want = append(want, stepMixed(t, e, pending[seq], pages, testMixes...))
			pages[seq] = dirtyPages(one)
		}
		for slices.ContainsFunc(pending, func(rows []Row) bool { return len(rows) > 0 }) {
			var rows []Row
			for _, seq := range rng.Perm(len(pending)) {
				n := min(len(pending[seq]), []int{0, 0, 0, 1, 1, 1, 2, 9}[rng.IntN(8)])
				rows, pending[seq] = append(rows, pending[seq][:n]...), pending[seq][n:]
			}
			for i := range rows {
				rows[i].Logits = rng.IntN(3) > 0
			}
			got := stepMixed(t, []*Executor{one, many}[rng.IntN(2)], rows, pages, testMixes...)
			for i, row := range slices.DeleteFunc(rows, func(r Row) bool { return !r.Logits }) {
				if !slices.Equal(got[i], want[row.Seq][row.Pos]) {
					t.Fatalf("sequence %d differs at position %d", row.Seq, row.Pos)
				}
			}
		}
		batch := &Batch{Rows: randomRows(rng, 2, 9), Pages: pages, Mixes: testMixes}
		if n := testing.AllocsPerRun(2, func() { _ = many.Step(batch) }); n != 0 {
			t.Errorf("a step allocates %v times", n)
		}
	})
}
