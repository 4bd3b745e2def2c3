package kvcache

import (
	"math"
	"slices"
)

// Layers with a sliding window keep their keys and values in window pages, each of which hangs on the page of the same
// tokens. A sequence holds only those that its next page can see. So a path may have lost any of them, and is of use
// only as far as a place where the last Reach remain.

// Window returns the window page of an entry of the table, unless the sequence has left it behind or has none.
func (s *Sequence) Window(i int) (Page, bool) {
	if i >= len(s.windows) || s.windows[i] == nil {
		return 0, false
	}
	return s.windows[i].page, true
}

// WindowOf returns the window page that goes with a page, if it still has one.
func (c *Cache) WindowOf(p Page) (Page, bool) {
	if w := c.pages[p].window; w != nil {
		return w.page, true
	}
	return 0, false
}

// Pin makes the sequence keep the window pages from first up to end, which a [Sequence.Cut] will bring back into view.
func (s *Sequence) Pin(first, end int) { s.pinFirst, s.pinEnd = first, end }

func (s *Sequence) pinned(i int) bool { return s.pinFirst <= i && i < s.pinEnd }

func (s *Sequence) windowed() bool { return s.scope.WindowBytes > 0 && !s.importing }

// slide lets go of the window pages that are out of reach. Those before a mark stay as long as any page, and the rest
// are the first to be evicted.
func (s *Sequence) slide(now int64) {
	size, reach := s.cache.pageTokens, s.scope.Reach
	for ; s.slid < min(s.length/size-s.cut-reach, len(s.windows)); s.slid++ {
		if w := s.windows[s.slid]; w != nil && !s.pinned(s.slid) {
			w.valued = w.valued || slices.ContainsFunc(s.marks, func(m int) bool { return m/size-reach <= s.slid && s.slid <= m/size })
			s.leaveWindow(s.slid, now)
		}
	}
}

// leaveWindow lets go of a window page, if there is one, and drops it if nobody could find it again.
func (s *Sequence) leaveWindow(i int, now int64) {
	if i >= len(s.windows) || s.windows[i] == nil {
		return
	}
	w := s.windows[i]
	if s.windows[i] = nil; w.holders == 1 && (w.host == nil || w.host.parent == nil) {
		s.cache.drop(w)
	} else {
		s.cache.release(w, now)
	}
}

// takeWindow makes w, which may be nil, the window page of an entry of the table, in place of one of the sequence's own.
func (s *Sequence) takeWindow(i int, w *node) {
	if i == len(s.windows) {
		s.windows = append(s.windows, nil)
	} else if s.windows[i] != nil {
		s.cache.drop(s.windows[i])
	}
	if s.windows[i] = w; w != nil {
		s.cache.hold(w)
	}
}

// resumable returns the furthest page along tokens that the sequence could begin with the window pages that there are.
func (s *Sequence) resumable(tokens []int32) int {
	size := s.cache.pageTokens
	best, lacking := s.length/size, math.MinInt
	s.walk(tokens, func(i int, _, n *node, common int) {
		switch {
		case common < size || s.pinned(lacking):
		case n.window == nil:
			lacking = i
		case lacking <= i-s.scope.Reach:
			best = i + 1
		}
	})
	return best
}
