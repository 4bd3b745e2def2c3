package trial

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
)

// A Trial is a model and the steps to put it through.
type Trial struct {
	Model              Model
	Types              []gguf.Type // of the matrices, in turn; the default is F16
	KeyType, ValueType gguf.Type   // as in [kernels.Config], where F32 is the zero value
	Steps              [][]Part
	Place              func(op int) bool // says which ops are the device's; nil gives it all
}

// A Part continues one sequence in a step.
type Part struct {
	Sequence, Rows int
	Outputs        int // how many of its last rows want a result
	DropPages      int // after the first page, before the step
	Guesses        int // how many of its last rows turn out to be wrong
}

// Rows returns steps of one sequence, in which every row has a result.
func Rows(counts ...int) (steps [][]Part) {
	for _, rows := range counts {
		steps = append(steps, []Part{{Rows: rows, Outputs: rows}})
	}
	return steps
}

// Run returns the largest distance of any row's result on the device from that on the CPU, relative to its length. It
// is an error if the device leaves an op to the CPU, or gives a NaN.
func (t Trial) Run(cpu *kernels.CPU, device kernels.Device) (worst float64, err error) {
	want, err := t.run(cpu, nil)
	if err != nil {
		return 0, fmt.Errorf("on the CPU: %w", err)
	}
	got, err := t.run(cpu, device)
	if err != nil {
		return 0, err
	}
	for row := range want {
		var distance, length float64
		for i, x := range want[row] {
			distance, length = distance+math.Pow(float64(got[row][i]-x), 2), length+math.Pow(float64(x), 2)
		}
		if worst = max(worst, math.Sqrt(distance/length)); math.IsNaN(worst) {
			return worst, fmt.Errorf("result %d is not a number", row)
		}
	}
	return worst, nil
}

func (t Trial) run(cpu *kernels.CPU, device kernels.Device) (results [][]float32, err error) {
	p := build(t.Model, t.Types, device == nil)
	cfg := kernels.Config{MaxLogits: 1, KeyType: t.KeyType, ValueType: t.ValueType}
	for _, step := range t.Steps {
		rows, outputs := 0, 0
		for _, part := range step {
			rows, outputs = rows+part.Rows, outputs+part.Outputs
		}
		cfg.MaxRows, cfg.MaxLogits = max(cfg.MaxRows, rows), max(cfg.MaxLogits, outputs)
	}
	for i, op := range p.Ops {
		if device != nil && (t.Place == nil || t.Place(i)) {
			err = cmp.Or(err, device.Lacks(p, cfg, op))
		}
	}
	if err != nil {
		return nil, err
	}
	cfg.Place = func(op int) kernels.Device {
		if t.Place == nil || t.Place(op) {
			return device
		}
		return nil
	}
	e, err := cpu.Compile(p, cfg)
	if err != nil {
		return nil, err
	}
	defer e.Close()

	r := runner{executor: e, tokens: rand.New(rand.NewPCG(3, 4))}
	defer r.free()
	for _, step := range t.Steps {
		outputs, err := r.step(step)
		if err != nil {
			return nil, err
		}
		for i := range outputs {
			results = append(results, slices.Clone(e.Logits(i)))
		}
	}
	return results, nil
}

// A runner keeps sequences from step to step.
type runner struct {
	executor *kernels.Executor
	tokens   *rand.Rand
	batch    kernels.Batch
	lengths  []int
	pages    []kernels.Page
	err      error
}

func (r *runner) step(parts []Part) (outputs int, err error) {
	b := &r.batch
	b.Rows = b.Rows[:0]
	for _, part := range parts {
		for len(r.lengths) <= part.Sequence {
			r.lengths, b.Shifts = append(r.lengths, 0), append(b.Shifts, kernels.Shift{})
			b.Pages, b.Windows = append(b.Pages, nil), append(b.Windows, nil)
			b.States = append(b.States, kernels.State{Page: r.page(kernels.Recurrent), Journal: r.page(kernels.Journal)})
		}
		r.add(part)
		outputs += part.Outputs
	}
	if r.err != nil {
		return 0, r.err
	}
	return outputs, r.executor.Step(b)
}

func (r *runner) add(part Part) {
	b, seq := &r.batch, part.Sequence
	if part.DropPages > 0 {
		b.Shifts[seq] = kernels.Shift{KeptPages: 1, Dropped: b.Shifts[seq].Dropped + part.DropPages*kernels.PageTokens}
		b.Pages[seq], b.Windows[seq] = slices.Delete(b.Pages[seq], 1, 1+part.DropPages), slices.Delete(b.Windows[seq], 1, 1+part.DropPages)
		r.lengths[seq] -= part.DropPages * kernels.PageTokens
	}
	first, end := r.lengths[seq], r.lengths[seq]+part.Rows
	for pos := first; pos < end; pos++ {
		token := r.tokens.Int32N(Vocabulary)
		b.Rows = append(b.Rows, kernels.Row{Seq: int32(seq), Pos: int32(pos), Token: token, Type: uint8(token % 2), Logits: pos >= end-part.Outputs})
	}
	for len(b.Pages[seq])*kernels.PageTokens < end {
		b.Pages[seq], b.Windows[seq] = append(b.Pages[seq], r.page(kernels.Full)), append(b.Windows[seq], r.page(kernels.Windowed))
	}
	// The state stays one row behind the guesses, as if that were a guess that was right. It then moves on through a
	// snapshot, so that those are tried too.
	state := &b.States[seq]
	state.From, state.Len, state.Sure = state.Page, state.Sure, end
	if len(state.Snapshots) > 0 {
		state.From, state.Len = state.Snapshots[0].Page, state.Snapshots[0].Len
	}
	if state.Snapshots = nil; part.Guesses > 0 {
		state.Sure = max(end-part.Guesses-1, state.Len)
		state.Snapshots = []kernels.Snapshot{{Len: state.Sure, Page: r.page(kernels.Recurrent)}}
	}
	r.lengths[seq] = end - part.Guesses
}

// page returns a page that is full of NaN, as a used one might be, or an absent one if the group has none.
func (r *runner) page(group kernels.Group) (page kernels.Page) {
	kind := r.executor.PageKind(group)
	if kind == nil || r.err != nil {
		return page
	}
	if page, r.err = kind.Allocate(); r.err == nil {
		r.pages = append(r.pages, page)
		r.err = page.Restore(bytes.Repeat([]byte{0xFF}, int(page.Bytes())))
	}
	return page
}

func (r *runner) free() {
	for _, page := range r.pages {
		page.Free()
	}
}
