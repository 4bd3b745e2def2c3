package kernels

import (
	"errors"
	"fmt"
	"slices"
)

// recurrences is what an executor's recurrent stages share.
type recurrences struct {
	stages    []*deltaStage
	sequences []extent // the rows of each in the step
}

// expect makes room for a step's sequences if the program has a recurrence, whether the CPU runs it or a device.
func (r *recurrences) expect(p *Program, cfg Config) {
	if slices.ContainsFunc(p.Ops, func(op Op) bool { _, recurs := op.(DeltaRule); return recurs }) {
		r.sequences = make([]extent, 0, cfg.MaxRows)
	}
}

func (r *recurrences) layOut(a *arena) {
	for _, s := range r.stages {
		s.layOut(a)
	}
}

// begin finds each sequence's rows in a batch, and checks that they go on from its state.
func (r *recurrences) begin(b *Batch) error {
	if r.sequences == nil {
		return nil
	}
	if b.shifted() {
		return errors.New("step: a model with recurrent layers cannot shift its context")
	}
	r.sequences = r.sequences[:0]
	for i, row := range b.Rows {
		if i == 0 || row.Seq != b.Rows[i-1].Seq {
			r.sequences = append(r.sequences, extent{first: i})
		}
		r.sequences[len(r.sequences)-1].count++
	}
	for _, rows := range r.sequences {
		first, last := b.Rows[rows.first], b.Rows[rows.first+rows.count-1]
		if int(first.Seq) >= len(b.States) || int(last.Pos-first.Pos) != rows.count-1 ||
			!b.States[first.Seq].covers(int(first.Pos), int(last.Pos)+1) {
			return fmt.Errorf("step: positions %d to %d of sequence %d do not follow from its recurrent state", first.Pos, last.Pos, first.Seq)
		}
	}
	return nil
}

// covers reports whether a step can take the state through the rows of some positions.
func (s *State) covers(first, end int) bool {
	least := s.Len
	for _, snapshot := range s.Snapshots {
		if snapshot.Len < least || snapshot.Page.Absent() {
			return false
		}
		least = snapshot.Len
	}
	ahead := max(first-s.Len, end-s.Sure)
	return 0 <= s.Len && s.Len <= first && least <= s.Sure && s.Sure <= end && ahead <= JournalRows &&
		!s.Page.Absent() && (s.Len == 0 || !s.From.Absent()) && (ahead == 0 || !s.Journal.Absent())
}
