package engine

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/sample"
	"github.com/hotseat/hotseat/engine/internal/schedule"
	"github.com/hotseat/hotseat/kernels"
)

// A step is one batch, from its plan to its results. Its slices are reused from one step to the next.
type step struct {
	model *Model

	ready   []*sequence
	demands []schedule.Demand
	granted []int

	parts    []part
	batch    kernels.Batch
	tables   []kernels.Page // the backing of batch.Pages
	logits   int            // rows of the batch that want logits
	samplers []sample.Sampler
}

// A part is one sequence's rows in a step.
type part struct {
	*sequence
	rows       int
	firstLogit int // its first row among those that want logits
	logits     int
	fault      error
}

// worthWaiting is how many tokens two prompts must have in common for one to wait a step while the other computes them.
const worthWaiting = 16

// run gives the model one step. It is called with the lock, which it lets go of while it computes.
func (st *step) run(m *Model) {
	rt := m.runtime
	st.model = m
	defer st.forget()
	st.plan()
	st.assemble()
	if len(st.parts) == 0 || m.err != nil {
		return
	}

	var changed, err error
	start := rt.now()
	m.stepping = true
	rt.unlocked(func() {
		err = catch(st.compute)
		// Only now is it known that the step read the weights that were loaded.
		changed = m.file.Changed()
	})
	m.stepping = false
	rt.stepEnded.Broadcast()
	now := rt.now()

	if err = cmp.Or(changed, err); err != nil {
		rt.log.Error("a step failed", "path", m.file.Path, "requests", len(st.parts), "error", err)
		m.err = cmp.Or(m.err, changed)
	}
	decodeRows := 0
	for i := range st.parts {
		p := &st.parts[i]
		if p.rows == 1 {
			decodeRows++
		}
		if fault := cmp.Or(err, p.fault); fault != nil {
			rt.fail(p.sequence, fault)
			continue
		}
		p.kv.Commit(p.tokens[:p.kv.Len()+p.rows])
		p.reached = max(p.reached, p.kv.Len())
		p.logitsFrom += p.logits
		if p.logits > 0 && p.consumer.publish(p.sequence, p.logits, now) {
			rt.end(p.sequence, nil)
		}
	}
	m.share.Spent += int64(now - start)
	m.pace.Observe(decodeRows, len(st.batch.Rows)-decodeRows, int64(now-start))
}

// plan lets each sequence take what it can from the cache, and then shares out the rows.
func (st *step) plan() {
	m := st.model
	for _, s := range m.slots() {
		if s.ready() {
			m.runtime.catchUp(s)
		}
	}
	// Catching up may have paused some.
	for _, s := range m.slots() {
		if s.ready() {
			st.ready = append(st.ready, s)
		}
	}
	st.demands = st.demands[:0]
	for i, s := range st.ready {
		logits := min(s.burst, m.blueprint.config.MaxLogits/len(st.ready))
		st.demands = append(st.demands, schedule.Demand{Rows: min(len(s.tokens), s.logitsFrom+logits) - s.kv.Len()})
		for j, earlier := range st.ready[:i] {
			if aboutToRepeat(s, earlier) {
				st.demands[j].Group = cmp.Or(st.demands[j].Group, j+1)
				st.demands[i].Group = st.demands[j].Group
				break
			}
		}
	}
	st.granted = slices.Grow(st.granted[:0], len(st.ready))[:len(st.ready)]
	schedule.Plan(st.demands, m.runtime.limits(m), st.granted)
}

// aboutToRepeat reports whether two sequences would next compute the same thing, which either could leave to the other.
func aboutToRepeat(a, b *sequence) bool {
	end := a.kv.Len() + worthWaiting
	return end <= len(a.reusable()) && end <= len(b.reusable()) && a.kv.Len() == b.kv.Len() &&
		a.scope == b.scope && slices.Equal(a.tokens[:end], b.tokens[:end])
}

// assemble finds pages for the planned rows and writes the batch. It goes from the oldest sequence to the youngest, so
// one that is paused on the way is not in the batch yet.
func (st *step) assemble() {
	rt := st.model.runtime
	st.batch.Rows, st.logits = st.batch.Rows[:0], 0
	for i, s := range st.ready {
		if st.granted[i] == 0 || !s.ready() {
			continue
		}
		from := s.kv.Len()
		end := rt.provide(s, from+st.granted[i])
		if end <= from {
			continue
		}
		s.paused = false
		for pos := from; pos < end; pos++ {
			st.batch.Rows = append(st.batch.Rows, kernels.Row{
				Seq: int32(len(st.parts)), Pos: int32(pos), Token: s.tokens[pos], Logits: pos >= s.logitsFrom,
			})
		}
		first := len(st.tables)
		for page := range s.kv.Pages() {
			st.tables = append(st.tables, rt.pages[s.kv.Page(page)])
		}
		st.batch.Pages = append(st.batch.Pages, st.tables[first:])

		logits := max(end-s.logitsFrom, 0)
		st.parts = append(st.parts, part{sequence: s, rows: end - from, firstLogit: st.logits, logits: logits})
		st.logits += logits
	}
}

// compute runs the batch, and then has each sequence's consumer take its logits.
func (st *step) compute() error {
	rt := st.model.runtime
	if err := st.model.executor.Step(&st.batch); err != nil {
		return fmt.Errorf("run %s: %w", st.model.file.Path, err)
	}
	if st.samplers == nil {
		st.samplers = make([]sample.Sampler, rt.cpu.Threads())
	}
	if len(st.parts) == 1 {
		st.Do(0, 0)
	} else if st.logits > 0 {
		rt.cpu.Run(len(st.parts), st)
	}
	return nil
}

// Do hands one part its logits. It makes a step a job for the worker team.
func (st *step) Do(worker, task int) {
	p := &st.parts[task]
	p.fault = catch(func() error {
		for i := range p.logits {
			logits := st.model.executor.Logits(p.firstLogit + i)
			if err := p.consumer.take(p.sequence, &st.samplers[worker], p.logitsFrom+i, logits); err != nil {
				return fmt.Errorf("%s: %w", st.model.file.Path, err)
			}
		}
		return nil
	})
}

// forget empties the step, so that it keeps no request or model alive.
func (st *step) forget() {
	clear(st.ready)
	clear(st.parts)
	st.model, st.ready, st.parts = nil, st.ready[:0], st.parts[:0]
	st.tables, st.batch.Pages = st.tables[:0], st.batch.Pages[:0]
}
