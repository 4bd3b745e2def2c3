package kvcache

import "slices"

// Dropped returns how many positions have been cut out of the sequence. [Sequence.Len] still counts them.
func (s *Sequence) Dropped() int { return s.cut * s.cache.pageTokens }

// Cut takes the full pages from first up to end out of the table, and reports whether it could. All that the sequence
// writes from then on is private.
//
// The pages after the cut lose their path, so they must leave the index. If others depend on one, Cut stops there, and
// the caller calls [Sequence.Fork] and tries again. Until Cut succeeds the sequence must not advance.
// A recurrent sequence cannot be cut.
func (s *Sequence) Cut(first, end int, now int64) bool {
	for _, n := range slices.Backward(s.table[end:]) {
		if n.parent == nil {
			continue
		}
		if n.holders > 1 || len(n.children) > 0 {
			return false
		}
		n.detach()
		n.tokens = n.tokens[:0]
	}
	for _, n := range slices.Backward(s.table[first:end]) {
		if n.parent == nil {
			s.cache.drop(n)
		} else {
			s.cache.release(n, now)
		}
	}
	if s.windowed() {
		for i := first; i < end; i++ {
			s.leaveWindow(i, now)
		}
		s.windows, s.slid = slices.Delete(s.windows, first, end), min(s.slid, first)
	}
	s.table, s.cut = slices.Delete(s.table, first, end), s.cut+end-first
	return true
}

// Fork replaces the page that stopped [Sequence.Cut] with a private one, for the caller to back with a copy. Its window
// page is as full as it is, and stays shared.
func (s *Sequence) Fork(now int64) (shared, private Page) {
	i := len(s.table) - 1
	for s.table[i].parent == nil {
		i--
	}
	n := s.table[i]
	s.table[i] = s.cache.allocate(s.scope, s.scope.PageBytes)
	s.cache.release(n, now)
	return n.page, s.table[i].page
}
