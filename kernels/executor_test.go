package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels/internal/simd"
)

func eachISA(t *testing.T, test func(t *testing.T, isa string)) {
	for _, set := range simd.Available() {
		t.Run(set.Name, func(t *testing.T) { test(t, set.Name) })
	}
}

func step(t testing.TB, e *Executor, rows []Row, pages ...[]Page) (logits [][]float32) {
	t.Helper()
	if err := e.Step(&Batch{Rows: rows, Pages: pages}); err != nil {
		t.Fatal(err)
	}
	for _, row := range rows {
		if row.Logits {
			logits = append(logits, slices.Clone(e.Logits(len(logits))))
		}
	}
	return logits
}

func TestStepMatchesTextbook(t *testing.T) {
	// Bounds on the root mean square error of logits that are about 1. Each is a few times the step of the coarsest
	// rounding on the way; package simd's tests hold the quantised routines to exact values.
	tolerances := map[string]float64{"odd floats": 1e-5, "head norms": 1e-5, "classic": 1e-3, "quantised": 0.04, "biased bands": 0.04, "8-bit cache": 0.02, "4-bit cache": 0.3,
		"windows": 3e-5, "experts": 3e-5, "quantised experts": 0.06}
	for _, bp := range blueprints {
		t.Run(bp.name, func(t *testing.T) {
			p, rows := bp.program(), randomRows(rand.New(rand.NewPCG(5, 6)), 0, testContext)
			oracle := newTextbook(p)
			var want [][]float64
			for _, row := range rows {
				want = append(want, oracle.logits(row))
			}
			eachISA(t, func(t *testing.T, isa string) {
				e := compile(t, p, bp.config(), CPUOptions{Threads: 2, ISA: isa})
				var total float64
				for pos, logits := range step(t, e, rows, dirtyPages(e)) {
					var squares float64
					for i, got := range logits {
						squares += math.Pow(float64(got)-want[pos][i], 2) / testVocabulary
					}
					if total += squares / testContext; !(math.Sqrt(squares) <= 4*tolerances[bp.name]) {
						t.Fatalf("the error at position %d is %v", pos, math.Sqrt(squares))
					}
				}
				if math.Sqrt(total) > tolerances[bp.name] {
					t.Errorf("the error is %v, want at most %v", math.Sqrt(total), tolerances[bp.name])
				}
			})
		})
	}
}

// Three sequences are cut into steps at random and mixed, on varying numbers of threads. Every logit must equal that of
// the same sequence run alone, in one step, on one thread.
func TestBitsDoNotDependOnBatchOrThreads(t *testing.T) {
	for _, bp := range blueprints {
		t.Run(bp.name, func(t *testing.T) {
			p := bp.program()
			eachISA(t, func(t *testing.T, isa string) {
				rng := rand.New(rand.NewPCG(7, 8))
				var executors []*Executor
				for _, threads := range []int{1, 2, 5} {
					executors = append(executors, compile(t, p, bp.config(), CPUOptions{Threads: threads, ISA: isa}))
				}
				var pending [][]Row
				var pages [][]Page
				var want [][][]float32
				for seq, length := range []int{testContext, segmentTokens + 9, 40} {
					pending, pages = append(pending, randomRows(rng, seq, length)), append(pages, dirtyPages(executors[0]))
					want = append(want, step(t, executors[0], pending[seq], pages...))
					pages[seq] = dirtyPages(executors[0])
				}
				for slices.ContainsFunc(pending, func(rows []Row) bool { return len(rows) > 0 }) {
					var rows []Row
					for _, seq := range rng.Perm(len(pending)) {
						n := min(len(pending[seq]), []int{0, 1, 1, 1, 2, 3, 7, 50}[rng.IntN(8)])
						rows, pending[seq] = append(rows, pending[seq][:n]...), pending[seq][n:]
					}
					for i := range rows {
						rows[i].Logits = rng.IntN(3) > 0
					}
					got := step(t, executors[rng.IntN(len(executors))], rows, pages...)
					for i, row := range slices.DeleteFunc(rows, func(r Row) bool { return !r.Logits }) {
						if !slices.Equal(got[i], want[row.Seq][row.Pos]) {
							t.Fatalf("sequence %d differs at position %d", row.Seq, row.Pos)
						}
					}
				}
			})
		})
	}
}

// With one layer a token's key and value depend on nothing else, so a shifted context must give what the remaining
// tokens give afresh.
func TestShiftEqualsRecomputation(t *testing.T) {
	for _, bp := range []blueprint{blueprints[0], blueprints[1]} {
		p := bp.program()
		secondLayer := slices.IndexFunc(p.Ops, func(op Op) bool { _, ok := op.(KeepOutputs); return ok }) - 2
		p.Ops = append(p.Ops[:secondLayer], KeepOutputs{[]Buffer{0}}, p.Ops[len(p.Ops)-1])
		eachISA(t, func(t *testing.T, isa string) {
			for _, shift := range []Shift{{0, 64}, {1, 32}, {segmentPages + 1, 96}} {
				e := compile(t, p, bp.config(), CPUOptions{Threads: 2, ISA: isa})
				const before, after = 400, 40
				rows, pages, kept := randomRows(rand.New(rand.NewPCG(2, 2)), 0, before+after), dirtyPages(e), shift.KeptPages*PageTokens
				step(t, e, rows[:before], pages)
				rows, pages = slices.Delete(rows, kept, kept+shift.Dropped), slices.Delete(pages, shift.KeptPages, shift.KeptPages+shift.Dropped/PageTokens)
				for i := range rows {
					rows[i].Pos = int32(i)
				}
				want := step(t, e, rows, dirtyPages(e))[len(rows)-after:]
				if err := e.Step(&Batch{Rows: rows[len(rows)-after:], Pages: [][]Page{pages}, Shifts: []Shift{shift}}); err != nil {
					t.Fatal(err)
				}
				for row := range want {
					for i, got := range e.Logits(row) {
						if !(math.Abs(float64(got-want[row][i])) <= 1e-3) {
							t.Fatalf("%s, %+v: logit %v, want %v", bp.name, shift, got, want[row][i])
						}
					}
				}
			}
		})
	}
}

func TestStepAllocatesNothing(t *testing.T) {
	for _, bp := range blueprints {
		e := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 2})
		rows, pages := randomRows(rand.New(rand.NewPCG(1, 1)), 0, segmentTokens+2), [][]Page{dirtyPages(e)}
		prompt, next := &Batch{Rows: rows, Pages: pages}, &Batch{Rows: rows[len(rows)-1:], Pages: pages}
		steps := func() {
			if e.Step(prompt) != nil || e.Step(next) != nil {
				t.Error("the step failed")
			}
		}
		// The count is the whole process's, and Go's scheduler allocates now and then. A step that did would do so each time.
		allocations := testing.AllocsPerRun(1, steps)
		for try := 0; try < 5 && allocations != 0; try++ {
			allocations = testing.AllocsPerRun(1, steps)
		}
		if allocations != 0 {
			t.Errorf("%s: %v allocations", bp.name, allocations)
		}
	}
}

func TestMeasureGivesWhatCompileTakes(t *testing.T) {
	bp := blueprints[3]
	got, err := Measure(bp.program(), bp.config())
	if err != nil {
		t.Fatal(err)
	}
	e := compile(t, bp.program(), bp.config(), CPUOptions{Threads: 1})
	const layers, keyAndValue, halfBytes = 2, 2, 2
	pages := [Groups]int64{int64(layers * keyAndValue * halfBytes * bp.dim * PageTokens)}
	if got.Scratch != int64(len(e.memory)) || got.Pages != pages {
		t.Errorf("got %+v, want %d and %v", got, len(e.memory), pages)
	}
}

func TestBadProgramsAreRefused(t *testing.T) {
	weights := func(p *Program) *Matrix { return &p.Ops[1].(Project).To[0].Weights }
	for want, damage := range map[string]func(p *Program, cfg *Config){
		"bytes are not":     func(p *Program, _ *Config) { weights(p).Data = weights(p).Data[1:] },
		"cannot meet":       func(p *Program, _ *Config) { weights(p).Cols *= 2 },
		"Q8_K is not":       func(p *Program, _ *Config) { weights(p).Type, _ = gguf.ParseType("q8_k") },
		"do not fill":       func(p *Program, _ *Config) { p.Widths[p.Logits]++ },
		"norm does not fit": func(p *Program, _ *Config) { p.Ops[1].(Project).Norm.Weight = nil },
		"wider than a head": func(p *Program, _ *Config) { p.Ops[2].(RopeStore).Rope.Frequencies = make([]float32, 33) },
		"largest size":      func(p *Program, _ *Config) { p.Caches[0].HeadDim = 1024 },
		"do not divide":     func(p *Program, _ *Config) { p.Caches[0].Heads = 3 },
		"no buffer":         func(p *Program, _ *Config) { p.Emit(KeepOutputs{[]Buffer{99}}) },
		"no KeepOutputs":    func(p *Program, _ *Config) { p.Ops = p.Ops[:3] },
		"use f16, f32":      func(_ *Program, cfg *Config) { cfg.KeyType = gguf.Q6_K },
	} {
		p, cfg := blueprints[3].program(), blueprints[3].config()
		damage(p, &cfg)
		if _, err := Measure(p, cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestBadBatchesAreRefused(t *testing.T) {
	bp := blueprints[2]
	e := compile(t, bp.program(), Config{MaxRows: 3, MaxLogits: 1, KeyType: bp.kv, ValueType: bp.kv}, CPUOptions{Threads: 1})
	for want, rows := range map[string][]Row{
		"4 rows":         make([]Row, 4),
		"vocabulary":     {{Token: testVocabulary}},
		"no position":    {{Pos: testContext}},
		"no page":        {{Pos: PageTokens}},
		"out of order":   {{Pos: 1}, {Pos: 0}},
		"ask for logits": {{Logits: true}, {Pos: 1, Logits: true}},
	} {
		if err := e.Step(&Batch{Rows: rows, Pages: [][]Page{dirtyPages(e)[:1]}}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
