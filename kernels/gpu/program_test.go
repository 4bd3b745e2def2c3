package gpu

import (
	"bytes"
	"cmp"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
	"github.com/hotseat/hotseat/kernels/gpu/internal/shader"
	"github.com/hotseat/hotseat/kernels/gpu/internal/trial"
)

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// attending compiles one layer of attention, and returns it with a batch of one sequence that has no rows yet.
func attending(t *testing.T, d *Device, cache gguf.Type) (*kernels.Executor, *kernels.Batch) {
	cfg := kernels.Config{MaxRows: 8, MaxLogits: 8, KeyType: cache, ValueType: cache, Place: func(int) kernels.Device { return onTrial{d} }}
	e := must(newCPU(t).Compile(trial.Build(trial.Attention(2, 2, 40, nil)), cfg))(t)
	t.Cleanup(e.Close)
	return e, &kernels.Batch{Pages: [][]kernels.Page{{filledPage(t, e, 0xFF)}}}
}

func filledPage(t *testing.T, e *kernels.Executor, with byte) kernels.Page {
	page := must(e.PageKind(kernels.Full).Allocate())(t)
	t.Cleanup(page.Free)
	must(0, page.Restore(bytes.Repeat([]byte{with}, int(page.Bytes()))))(t)
	return page
}

func advance(t *testing.T, e *kernels.Executor, b *kernels.Batch, first, end int32) []float32 {
	b.Rows = b.Rows[:0]
	for pos := first; pos < end; pos++ {
		b.Rows = append(b.Rows, kernels.Row{Pos: pos, Token: pos, Logits: pos == end-1})
	}
	must(0, e.Step(b))(t)
	return slices.Clone(e.Logits(0))
}

func TestAStepOfAKnownShapeAllocatesNothing(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		e, b := attending(t, d, gguf.F16)
		advance(t, e, b, 0, 1)
		if allocations := testing.AllocsPerRun(5, func() { b.Rows[0].Pos++; _ = e.Step(b) }); allocations > 0 {
			t.Errorf("a step allocates %v times", allocations)
		}
	})
}

// A tally is a card that notes the work of its last recording.
type tally struct {
	driver.Device
	work int64
}

func (c *tally) Record(commands []driver.Command, timed bool) (driver.Recording, error) {
	c.work = 0
	for _, command := range commands {
		launch, _ := command.(driver.Launch)
		c.work += launch.Work
	}
	return c.Device.Record(commands, timed)
}

func TestLaunchesSayHowMuchWorkTheyAre(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		card := &tally{Device: d.card}
		d.card = card
		perRow := int64(0)
		for _, rows := range []int{1, 40} { // a vector, and tiles
			products := trial.Trial{Model: trial.Products(64, 32), Types: []gguf.Type{gguf.Q4_0}, Steps: trial.Rows(rows)}
			must(products.Run(newCPU(t), d))(t)
			if perRow = cmp.Or(perRow, card.work); perRow < 64*32 || card.work != perRow*int64(rows) {
				t.Errorf("the products of %d rows are %d multiply-adds, and those of one are %d", rows, card.work, perRow)
			}
		}

		const depth = fewPairs / 8
		e, b := attending(t, d, gguf.F16)
		advance(t, e, b, 0, 8)
		b.Pages[0] = slices.Repeat([]kernels.Page{filledPage(t, e, 0)}, depth/kernels.PageTokens+1)
		for i := range b.Rows {
			b.Rows[i].Pos += depth
		}
		must(0, e.Step(b))(t)
		if card.work < 8*depth*2*40 {
			t.Errorf("attention at a depth of %d is %d multiply-adds", depth, card.work)
		}
	})
}

func TestPagesAreCopiedAndSavedWithoutWhatTheyHeldBefore(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		for _, cache := range []gguf.Type{gguf.F16, gguf.Q8_0, gguf.Q4_0} {
			e, b := attending(t, d, cache)
			var saved [2][]byte
			for i, stale := range []byte{0xFF, 0x55} {
				b.Pages[0][0] = filledPage(t, e, stale)
				advance(t, e, b, 0, 5+int32(i))
				saved[i] = make([]byte, b.Pages[0][0].Bytes())
				must(0, b.Pages[0][0].Save(saved[i], 5))(t)
			}
			if !bytes.Equal(saved[0], saved[1]) {
				t.Errorf("%v: a saved page depends on its memory's past, or on later positions", cache)
			}
			want, restored, copied := advance(t, e, b, 5, 7), filledPage(t, e, 0xFF), filledPage(t, e, 0xFF)
			must(0, errors.Join(restored.Restore(saved[0]), copied.CopyFrom(restored)))(t)
			if b.Pages[0][0] = copied; !slices.Equal(advance(t, e, b, 5, 7), want) {
				t.Errorf("%v: a page that was saved, restored and copied gives other results", cache)
			}
		}
	})
}

func TestTheSelfCheckCatchesAWrongKernel(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		must(0, errors.Join(d.checkAttention(), d.checkType(gguf.Q4_0)))(t)
		// These two types have blocks of one size, so the kernel stays within its matrix.
		d.archive["vector_iq4_nl"] = d.archive["vector_q4_0"]
		wrong := trial.Trial{Model: trial.Products(32, 32), Types: []gguf.Type{gguf.IQ4_NL}, Steps: trial.Rows(1)}
		if _, err := wrong.Run(newCPU(t), d); err == nil || !strings.Contains(err.Error(), "self-check of IQ4_NL") {
			t.Errorf("a program with a wrong kernel gave %v", err)
		}
	})
}

// A field that the lowering does not know of would be ignored, and give wrong results without a word.
func TestTheLoweringKnowsEveryFieldOfItsOps(t *testing.T) {
	for known, op := range map[string]any{
		"Weights Bias Updates":                                      kernels.Linear{},
		"Weight Bias Epsilon Center":                                kernels.Norm{},
		"Frequencies Halves Magnitude":                              kernels.Rope{},
		"Out Tokens Positions Types Scale Updates":                  kernels.Embed{},
		"In Out Norm Residual":                                      kernels.Normalize{},
		"Buffer Factor SoftCap":                                     kernels.Scale{},
		"Buffer By":                                                 kernels.Gate{},
		"Buffer By Activation":                                      kernels.Activate{},
		"In Out Offset Run Stride":                                  kernels.Extract{},
		"In Norm To":                                                kernels.Project{},
		"Linear Out Residual":                                       kernels.Projection{},
		"In Out Norm Gate Up Activation":                            kernels.Expand{},
		"Scores Out Scales":                                         kernels.Route{},
		"Q Out Cache Scale Window SoftCap Sinks":                    kernels.Attend{},
		"Q K V QNorm KNorm VNorm Rope Cache QueriesOnly":            kernels.RopeStore{},
		"In Routes Out Norm Count Gate Up Down Activation Residual": kernels.Experts{},
		"QKV Alpha Beta Gate Out KeyHeads ValueHeads KeyDim ValueDim Filters Rate Bias Norm": kernels.DeltaRule{},
	} {
		for field := range reflect.TypeOf(op).Fields() {
			if !slices.Contains(strings.Fields(known), field.Name) {
				t.Errorf("%T has a new field %s: lower it, or have Lacks refuse it", op, field.Name)
			}
		}
	}
}

func TestJobsCoverWhatEachQuerySeesOnceAndTheirPartialsFit(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for range 300 {
		d := &Device{info: Info{Units: 1 + rng.IntN(140), SharedBytes: 48 << 10}, tuning: tuning{attendResidents: 2}}
		v := view{heads: 1 + rng.IntN(8), sharing: 1 + rng.IntN(9), stored: 64, window: rng.IntN(2) * rng.IntN(900)}
		var b kernels.Batch
		for seq := range 1 + rng.IntN(6) {
			first := rng.Int32N(3000)
			for pos := range 1 + rng.Int32N(1+rng.Int32N(60)) {
				b.Rows = append(b.Rows, kernels.Row{Seq: int32(seq), Pos: first + pos})
			}
			b.Shifts = append(b.Shifts, kernels.Shift{KeptPages: rng.IntN(2) * rng.IntN(1+int(first)/kernels.PageTokens), Dropped: 64})
		}
		var s step
		var w work
		s.listRows(&b, false)
		w.plan(d, v, &s)

		covered := make([]int, len(b.Rows)*v.sharing)
		for _, job := range w.jobs.items {
			for query := job.FirstQuery; query < job.FirstQuery+job.Queries; query++ {
				row := b.Rows[int(query)/v.sharing]
				from, to := 0, int(row.Pos)+1
				if v.window > 0 {
					from = max(to-v.window, 0)
				}
				covered[query] += max(min(to, int(job.To))-max(from, int(job.From)), 0)
				if kept := uint32(b.Shifts[row.Seq].KeptPages * kernels.PageTokens); (job.Turn != 0) != (job.From < kept) || job.From < kept && job.To > kept {
					t.Fatalf("%+v is wrong about a shift at %d", job, kept)
				}
			}
			if end := int(job.Partial + job.Queries); end > d.mostPartials(v, len(b.Rows)) || int(job.Queries) > slices.Max(shader.TileQueries) {
				t.Fatalf("%+v does not fit", job)
			}
		}
		for query, got := range covered {
			if want := int(b.Rows[query/v.sharing].Pos) + 1; got != want && (v.window == 0 || got != min(want, v.window)) || v.window > 0 && got > v.window {
				t.Fatalf("%+v: query %d meets %d of %d positions", v, query, got, want)
			}
		}
	}
}

func TestSlabsHandOutDistinctPagesAndGoWhenEmpty(t *testing.T) {
	onEachDevice(t, func(t *testing.T, d *Device) {
		rng, held := rand.New(rand.NewPCG(7, 8)), map[uint64]kernels.DevicePage{}
		for range 3000 {
			page := must((&pageKind{device: d, bytes: 64 << rng.IntN(3)}).Allocate())(t)
			if held[page.Address()] != nil {
				t.Fatalf("two pages are at %#x", page.Address())
			}
			if held[page.Address()] = page; rng.IntN(3) == 0 {
				delete(held, page.Address())
				page.Free()
			}
		}
		for _, page := range held {
			page.Free()
		}
		if len(d.slabs.all) != 1 {
			t.Errorf("%d slabs are left, where one is kept spare", len(d.slabs.all))
		}
	})
}
