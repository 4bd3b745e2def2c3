package kernels

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

var recurrentBlueprint = blueprint{types: []gguf.Type{gguf.F32}, width: 24, kv: gguf.F32}

const recurrentLength = 70

// recurrentProgram has two recurrent layers of different shapes, and no attention.
func recurrentProgram() *Program {
	b, p := &builder{blueprint: recurrentBlueprint, rng: rand.New(rand.NewPCG(3, 4))}, &Program{}
	x := p.NewBuffer(b.width)
	p.Logits = p.NewBuffer(testVocabulary)
	p.Emit(Embed{Out: x, Tokens: b.matrix(testVocabulary, b.width)})
	for layer, op := range []DeltaRule{
		{KeyHeads: 2, ValueHeads: 4, KeyDim: 32, ValueDim: 64},
		{KeyHeads: 1, ValueHeads: 1, KeyDim: 64, ValueDim: 32},
	} {
		project := Project{In: x, Norm: b.norm(b.width)}
		projected := func(width int) Buffer {
			project.To = append(project.To, Projection{Linear: b.linear(width, b.width), Out: p.NewBuffer(width)})
			return Buffer(len(p.Widths) - 1)
		}
		values := op.ValueHeads * op.ValueDim
		op.QKV, op.Alpha, op.Beta, op.Gate = projected(op.channels()), projected(op.ValueHeads), projected(op.ValueHeads), projected(values)
		op.Out, op.Norm, op.Filters = p.NewBuffer(values), b.norm(op.ValueDim), b.vector((4-2*layer)*op.channels(), 0, 0.7)
		op.Rate, op.Bias = []float32{-0.02, -0.5, -3, -90}[:op.ValueHeads], b.vector(op.ValueHeads, 0, 1)
		by := p.NewBuffer(values)
		p.Emit(project, op, Extract{In: op.QKV, Out: by, Offset: 3, Run: values / 4, Stride: values/4 + 5}, Activate{op.Out, by, GELU},
			Project{In: op.Out, To: []Projection{{Linear: b.linear(b.width, values), Out: x, Residual: true}}})
	}
	p.Emit(KeepOutputs{[]Buffer{x}}, Project{In: x, Norm: b.norm(b.width), To: []Projection{{Linear: b.linear(testVocabulary, b.width), Out: p.Logits}}})
	return p
}

// A recurrentTextbook adds the ops that only hybrid models have.
type recurrentTextbook struct {
	*textbook
	inputs   map[Buffer][][]float64 // every row's, by QKV
	matrices map[Buffer][]float64   // [head][key element][value element]
}

func (b recurrentTextbook) logits(row Row) []float64 {
	for _, op := range b.program.Ops {
		switch op := op.(type) {
		case DeltaRule:
			b.buffers[op.Out] = b.deltaRule(op)
		case Extract:
			b.buffers[op.Out] = nil
			for i := range b.program.Widths[op.Out] {
				b.buffers[op.Out] = append(b.buffers[op.Out], b.buffers[op.In][op.Offset+i/op.Run*op.Stride+i%op.Run])
			}
		case Activate:
			for i, x := range b.buffers[op.Buffer] {
				b.buffers[op.Buffer][i] = x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) * b.buffers[op.By][i]
			}
		default:
			b.run(op, row)
		}
	}
	return b.buffers[b.program.Logits]
}

func (b recurrentTextbook) deltaRule(op DeltaRule) (out []float64) {
	silu := func(x float64) float64 { return x / (1 + math.Exp(-x)) }
	unit := func(x []float64) (y []float64) {
		squares := float64(op.Norm.Epsilon)
		for _, v := range x {
			squares += v * v
		}
		for _, v := range x {
			y = append(y, v/math.Sqrt(squares))
		}
		return y
	}
	if b.inputs[op.QKV] = append(b.inputs[op.QKV], b.buffers[op.QKV]); b.matrices[op.QKV] == nil {
		b.matrices[op.QKV] = make([]float64, op.ValueHeads*op.KeyDim*op.ValueDim)
	}
	inputs, taps, mixed := b.inputs[op.QKV], len(op.Filters)/op.channels(), make([]float64, op.channels())
	for c := range mixed {
		for back := range min(taps, len(inputs)) {
			mixed[c] += inputs[len(inputs)-1-back][c] * float64(op.Filters[(c+1)*taps-1-back])
		}
		mixed[c] = silu(mixed[c])
	}
	for h := range op.ValueHeads {
		query, key := unit(mixed[h%op.KeyHeads*op.KeyDim:][:op.KeyDim]), unit(mixed[(op.KeyHeads+h%op.KeyHeads)*op.KeyDim:][:op.KeyDim])
		decay := math.Exp(float64(op.Rate[h]) * math.Log(1+math.Exp(b.buffers[op.Alpha][h]+float64(op.Bias[h]))))
		s, result := b.matrices[op.QKV][h*op.KeyDim*op.ValueDim:], make([]float64, op.ValueDim)
		for j, miss := range mixed[2*op.KeyHeads*op.KeyDim+h*op.ValueDim:][:op.ValueDim] {
			for i := range key {
				s[i*op.ValueDim+j] *= decay
				miss -= key[i] * s[i*op.ValueDim+j]
			}
			for i := range key {
				s[i*op.ValueDim+j] += key[i] * miss / (1 + math.Exp(-b.buffers[op.Beta][h]))
				result[j] += query[i] * s[i*op.ValueDim+j] / math.Sqrt(float64(op.KeyDim))
			}
		}
		for j, y := range normalized(result, op.Norm) {
			out = append(out, y*silu(b.buffers[op.Gate][h*op.ValueDim+j]))
		}
	}
	return out
}

// recur runs a step of a recurrent program, and returns the logits of all rows.
func recur(t *testing.T, e *Executor, rows []Row, states ...State) (logits [][]float32) {
	t.Helper()
	if err := e.Step(&Batch{Rows: rows, Pages: slices.Repeat([][]Page{dirtyPages(e)}, len(states)), States: states}); err != nil {
		t.Fatal(err)
	}
	for i := range rows {
		logits = append(logits, slices.Clone(e.Logits(i)))
	}
	return logits
}

func TestRecurrenceMatchesTextbook(t *testing.T) {
	p, rows := recurrentProgram(), randomRows(rand.New(rand.NewPCG(5, 6)), 0, recurrentLength)
	eachISA(t, func(t *testing.T, isa string) {
		oracle := recurrentTextbook{newTextbook(p), map[Buffer][][]float64{}, map[Buffer][]float64{}}
		e := compile(t, p, recurrentBlueprint.config(), CPUOptions{Threads: 2, ISA: isa})
		for pos, logits := range recur(t, e, rows, State{Page: dirtyPage(e, Recurrent), Sure: len(rows)}) {
			for i, want := range oracle.logits(rows[pos]) {
				if !(math.Abs(float64(logits[i])-want) <= 1e-4) {
					t.Fatalf("position %d: logit %v, want %v", pos, logits[i], want)
				}
			}
		}
	})
}

// Two sequences go on by steps of any size, with right and wrong guesses, and now and then start again from a snapshot.
func TestRecurrenceBitsSurviveGuessesAndSnapshots(t *testing.T) {
	p := recurrentProgram()
	eachISA(t, func(t *testing.T, isa string) {
		rng := rand.New(rand.NewPCG(7, 8))
		lone := compile(t, p, recurrentBlueprint.config(), CPUOptions{Threads: 1, ISA: isa})
		e := compile(t, p, recurrentBlueprint.config(), CPUOptions{Threads: 3, ISA: isa})
		var texts [2][]Row
		var want [2][][]float32
		var states [2]State
		var next [2]int
		for seq := range texts {
			texts[seq] = randomRows(rng, seq, recurrentLength)
			whole := State{Page: dirtyPage(e, Recurrent), Sure: recurrentLength}
			want[seq] = recur(t, lone, texts[seq], whole, whole)
			states[seq] = State{Page: dirtyPage(e, Recurrent), Journal: dirtyPage(e, Journal)}
		}
		for range 100 {
			var rows []Row
			for seq := range states {
				s, first := &states[seq], next[seq]
				end := min(first+1+rng.IntN([]int{3, 40}[rng.IntN(2)]), recurrentLength)
				least := max(s.Len, end-JournalRows)
				s.Sure = least + rng.IntN(end-least+1)
				s.Snapshots = []Snapshot{{s.Len + rng.IntN(s.Sure-s.Len+1), dirtyPage(e, Recurrent)}}
				next[seq] = end - rng.IntN(end-max(s.Sure, first)+1)
				for _, row := range texts[seq][first:end] {
					if int(row.Pos) >= next[seq] {
						row.Token = (row.Token + 1) % testVocabulary
					}
					rows = append(rows, row)
				}
			}
			for i, got := range recur(t, e, rows, states[:]...) {
				if row := rows[i]; int(row.Pos) < next[row.Seq] && !slices.Equal(got, want[row.Seq][row.Pos]) {
					t.Fatalf("sequence %d differs at position %d", row.Seq, row.Pos)
				}
			}
			for seq := range states {
				s := &states[seq]
				if s.From, s.Len = s.Page, s.Sure; rng.IntN(4) == 0 {
					s.From, s.Len, s.Page, next[seq] = s.Snapshots[0].Page, s.Snapshots[0].Len, dirtyPage(e, Recurrent), s.Snapshots[0].Len
				}
				if next[seq] == recurrentLength {
					s.Len, next[seq] = 0, 0
				}
			}
		}
	})
}

func TestRecurrenceAllocatesNothingAndRefusesGaps(t *testing.T) {
	e := compile(t, recurrentProgram(), recurrentBlueprint.config(), CPUOptions{Threads: 2})
	rows, page, journal := randomRows(rand.New(rand.NewPCG(1, 1)), 0, 40), dirtyPage(e, Recurrent), dirtyPage(e, Journal)
	b := &Batch{Rows: rows, Pages: [][]Page{dirtyPages(e)}, States: []State{{Page: page, Sure: 30, Journal: journal}}}
	if allocations := testing.AllocsPerRun(2, func() {
		if err := e.Step(b); err != nil {
			t.Error(err)
		}
	}); allocations != 0 {
		t.Errorf("%v allocations", allocations)
	}
	b.Rows = rows[20:]
	for name, s := range map[string]State{
		"ahead of the rows":  {From: page, Len: 21, Page: page, Sure: 40, Journal: journal},
		"too far behind":     {From: page, Len: 3, Page: page, Sure: 40, Journal: journal},
		"too many guesses":   {From: page, Len: 20, Page: page, Sure: 23, Journal: journal},
		"no journal":         {From: page, Len: 20, Page: page, Sure: 39},
		"nothing to go from": {Len: 20, Page: page, Sure: 40},
		"snapshot of guess":  {From: page, Len: 20, Page: page, Sure: 30, Journal: journal, Snapshots: []Snapshot{{31, page}}},
	} {
		b.States[0] = s
		if err := e.Step(b); err == nil || !strings.Contains(err.Error(), "do not follow") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
