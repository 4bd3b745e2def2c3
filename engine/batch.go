package engine

import "github.com/hotseat/hotseat/kernels"

// A batch writes sequences' rows and page tables for an executor, into slices that it reuses.
type batch struct {
	kernels.Batch
	tables    []kernels.Page     // the backing of Pages and Windows
	snapshots []kernels.Snapshot // and of States
}

// add appends the rows of a sequence's positions from..end, among which its context does not shift.
func (b *batch) add(pages []kernels.Page, s *sequence, tokens []Token, from, end int) {
	dropped := s.kv.Dropped()
	for pos := from; pos < end; pos++ {
		b.Rows = append(b.Rows, kernels.Row{
			Seq: int32(len(b.Pages)), Pos: int32(pos - dropped), Token: tokens[pos], Logits: pos >= s.logitsFrom,
		})
	}
	if s.input != nil {
		s.input.mark(b.Rows[len(b.Rows)-(end-from):])
	}
	first := len(b.tables)
	for i := range s.kv.Pages() {
		b.tables = append(b.tables, pages[s.kv.Page(i)])
	}
	b.Pages = append(b.Pages, b.tables[first:])
	if windowed(s.scope) {
		b.addWindows(pages, s)
	}
	if recurrent(s.scope) {
		b.addState(pages, s, from)
	}
	var shift kernels.Shift
	if dropped > 0 {
		shift = kernels.Shift{KeptPages: s.window.Kept / kernels.PageTokens, Dropped: dropped}
	}
	b.Shifts = append(b.Shifts, shift)
	b.Mixes = append(b.Mixes, s.mix)
}

func (b *batch) reset() {
	b.Mixes, b.Windows, b.States, b.snapshots = b.Mixes[:0], b.Windows[:0], b.States[:0], b.snapshots[:0]
	b.Rows, b.Pages, b.Shifts, b.tables = b.Rows[:0], b.Pages[:0], b.Shifts[:0], b.tables[:0]
}
