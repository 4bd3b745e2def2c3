package kernels

import (
	"math/rand/v2"
	"slices"
	"testing"
)

// withWindows gives one layer a window shorter than a page and the other one longer than a segment, and adds what else
// models with windows have: sinks, soft caps, scales, post-norms and a layer that reads another's cache.
func withWindows(b *builder, p *Program) {
	const x Buffer = 0
	raw, windows := p.NewBuffer(b.width), []int{19, segmentTokens + 44}
	var ops []Op
	var store RopeStore
	for _, op := range p.Ops {
		switch op := op.(type) {
		case Embed:
			op.Scale = 3
			ops = append(ops, op)
		case RopeStore:
			op.Rope.Magnitude = 1.2
			op.QNorm, op.KNorm, op.VNorm = b.norm(p.Widths[op.Q]), b.norm(p.Widths[op.K]), b.norm(b.dim)
			ops, store = append(ops, op), op
		case Attend:
			op.Window, op.SoftCap, op.Sinks = windows[op.Cache], 4, b.vector(b.heads, 2, 2)
			ops = append(ops, op,
				Project{In: op.Out, To: []Projection{{Linear: b.linear(b.width, p.Widths[op.Out]), Out: raw}}},
				Normalize{In: raw, Out: x, Norm: b.norm(b.width), Residual: true},
				Project{In: x, Norm: b.norm(b.width), To: []Projection{{Linear: b.linear(p.Widths[op.Q], b.width), Out: op.Q}}},
				RopeStore{Q: op.Q, Rope: store.Rope, Cache: op.Cache, QueriesOnly: true}, op, Gate{Buffer: op.Out, By: op.Q})
		default:
			ops = append(ops, op)
		}
	}
	p.Ops = ops
	p.Emit(Scale{Buffer: p.Logits, Factor: 1.5, SoftCap: 3})
}

func withMagnitude(_ *builder, p *Program) { p.Ops[2].(RopeStore).Rope.Magnitude = 0.8 }

func named(name string) blueprint {
	return blueprints[slices.IndexFunc(blueprints, func(bp blueprint) bool { return bp.name == name })]
}

func TestPagesBeforeTheWindowAreNotTouched(t *testing.T) {
	bp := named("windows")
	eachISA(t, func(t *testing.T, isa string) {
		e := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 2, ISA: isa})
		rng := rand.New(rand.NewPCG(9, 9))
		rows, pages := randomRows(rng, 0, testContext), dirtyPages(e)
		want := step(t, e, rows, dirtyPages(e))
		for at, n := 0, 0; at < len(rows); at += n {
			n = min(1+rng.IntN(2)*rng.IntN(20), len(rows)-at)
			clear(pages[:max(at+1-(segmentTokens+44), 0)/PageTokens])
			if got := step(t, e, rows[at:at+n], pages); !slices.EqualFunc(got, want[at:at+n], slices.Equal) {
				t.Fatalf("the step at position %d differs", at)
			}
		}
	})
}
