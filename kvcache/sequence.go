package kvcache

import "math"

// A Sequence is one request's page table. Its methods take the request's tokens from the first one on, and those
// before [Sequence.Len] must be the same in every call.
type Sequence struct {
	cache   *Cache
	scope   Scope
	private bool
	table   []*node
	length  int
	written int // the first page that the sequence wrote to
	cut     int // pages that were taken out of the middle of the table

	marks     []int
	importing bool

	windows          []*node // beside the table if the scope has them, and nil where they have been left behind
	slid             int     // the entries that slide has dealt with
	pinFirst, pinEnd int
	recurrence
}

// Open returns an empty sequence whose work others in the scope can reuse as soon as it is committed.
func (c *Cache) Open(scope Scope) *Sequence {
	return &Sequence{cache: c, scope: scope, written: math.MaxInt}
}

// OpenPrivate returns an empty sequence that neither reuses pages nor leaves any.
func (c *Cache) OpenPrivate(scope Scope) *Sequence {
	s := c.Open(scope)
	s.private = true
	return s
}

// Len returns the number of positions whose keys and values are in the pages.
func (s *Sequence) Len() int { return s.length }

// Cap returns the length to which the sequence can grow with the pages that it has.
func (s *Sequence) Cap() int { return (s.cut + len(s.table)) * s.cache.pageTokens }

// Pages returns the length of the page table.
func (s *Sequence) Pages() int { return len(s.table) }

// Holds reports whether releasing the sequence would let go of any page.
func (s *Sequence) Holds() bool { return len(s.table) > 0 || s.own != nil || s.claim.snapshot != nil }

// Page returns an entry of the page table. [Sequence.Share] and [Sequence.Commit] may replace entries.
func (s *Sequence) Page(i int) Page { return s.table[i].page }

// Grow appends an empty page to the table, for the caller to back with memory, and likewise its [Sequence.Window].
func (s *Sequence) Grow() Page {
	n := s.cache.allocate(s.scope, s.scope.PageBytes)
	if s.table = append(s.table, n); s.windowed() {
		s.cache.allocate(s.scope, s.scope.WindowBytes).hang(n)
		s.windows = append(s.windows, n.window)
	}
	return n.page
}

// Share advances over as much of tokens as it can with no new page: over full pages, and over an idle partial one,
// which the sequence takes for its own. A recurrent sequence advances only by [Sequence.Resume].
func (s *Sequence) Share(tokens []int32) {
	sure := math.MaxInt // the pages before this one will do, whether or not they have their window pages
	if s.windowed() {
		sure = s.resumable(tokens)
	}
	for {
		n, gain := s.lookUp(tokens)
		i, filled := s.length/s.cache.pageTokens, s.length%s.cache.pageTokens
		if gain == 0 || filled+gain < len(n.tokens) || !s.full(n) && n.holders > 0 || i >= sure && n.window == nil {
			return
		}
		s.replace(i, n)
		if s.windowed() && (i >= sure-s.scope.Reach || s.pinned(i)) {
			s.takeWindow(i, n.window)
			n.window.valued = true
		} else if s.windowed() {
			s.takeWindow(i, nil)
		}
		s.length += gain
	}
}

// Match finds the page that begins with the most of what belongs in the sequence's next or partial page, and returns
// how many positions that would add. To gain them, the caller copies the page, with any window page, and commits.
func (s *Sequence) Match(tokens []int32) (source Page, gain int) {
	n, gain := s.lookUp(tokens)
	if gain == 0 || s.windowed() && n.window == nil {
		return 0, 0
	}
	return n.page, gain
}

// Commit records that the pages now hold all of tokens. Whatever was written past them counts for nothing.
func (s *Sequence) Commit(tokens []int32) {
	if s.cut > 0 {
		s.length = max(s.length, len(tokens))
	}
	size := s.cache.pageTokens
	for s.length < len(tokens) {
		i := s.length / size
		end := min((i+1)*size, len(tokens))
		s.extend(i, tokens[i*size:end])
		s.length = end
	}
}

// Settle follows the commit of a step. It lets go of what the sequence has now left behind.
func (s *Sequence) Settle(now int64) {
	s.slide(now)
	s.absorb(now)
}

// Release empties the sequence, and leaves its work in the cache. The time is on any clock that does not go back.
func (s *Sequence) Release(now int64) { s.clear(now, math.MaxInt) }

// Discard empties the sequence, and drops the pages that it wrote, unless others have built on them.
func (s *Sequence) Discard(now int64) { s.clear(now, s.written) }

func (s *Sequence) clear(now int64, dropFrom int) {
	trusted := dropFrom == math.MaxInt
	s.leaveState(now, trusted)
	if s.slide(now); s.windowed() && trusted && s.cut == 0 {
		s.Mark(s.length)
	}
	for len(s.table) > 0 {
		if i := len(s.table) - 1; i >= dropFrom && s.parent(i) != nil {
			s.cache.dropSnapshots(s.parent(i))
		}
		n := pop(&s.table)
		unwanted := n.parent == nil || len(s.table) >= dropFrom || !s.full(n) && n.redundant()
		if unwanted && n.holders == 1 && len(n.children) == 0 {
			s.cache.drop(n)
		} else {
			s.cache.release(n, now)
		}
		if i := len(s.table); i < len(s.windows) && s.windows[i] != nil {
			s.windows[i].valued = true
			s.leaveWindow(i, now)
		}
	}
	s.length, s.written, s.cut, s.windows, s.slid = 0, math.MaxInt, 0, s.windows[:0], 0
}

// lookUp returns the page that would take the sequence furthest along tokens, and by how many positions.
func (s *Sequence) lookUp(tokens []int32) (n *node, gain int) {
	if s.private || s.cut > 0 || s.recurrent() || len(tokens) <= s.length {
		return nil, 0
	}
	size := s.cache.pageTokens
	i := s.length / size
	n, common := s.parent(i).closest(tokens[i*size : min((i+1)*size, len(tokens))])
	return n, max(common-s.length%size, 0)
}

// extend gives page i more tokens. If that makes it the same as another full page, the two become one.
func (s *Sequence) extend(i int, tokens []int32) {
	n := s.table[i]
	s.written = min(s.written, i)
	if s.private {
		return
	}
	parent := s.parent(i)
	if parent == nil {
		parent = &node{}
		s.cache.roots[s.scope] = parent
	}
	if twin, common := parent.closest(tokens); common == s.cache.pageTokens {
		if s.replace(i, twin); s.windowed() && twin.window == nil {
			s.windows[i].hang(twin)
		} else if s.windowed() {
			s.takeWindow(i, twin.window)
		}
		return
	}
	if s.importing {
		s.cache.strip(n) // its window page lacks the new tokens
	}
	if n.parent != nil {
		n.detach()
	}
	n.tokens = append(n.tokens[:0], tokens...)
	n.attach(parent)
}

// replace puts n in the table, in place of any page that the sequence had begun.
func (s *Sequence) replace(i int, n *node) {
	s.cache.hold(n)
	if i == len(s.table) {
		s.table = append(s.table, n)
		return
	}
	if begun := s.table[i]; begun.holders > 1 {
		begun.holders-- // a claim has it too
	} else {
		s.cache.drop(begun)
	}
	s.table[i] = n
}

// parent returns the node before page i, which is nil if the scope has no pages.
func (s *Sequence) parent(i int) *node {
	if i == 0 {
		return s.cache.roots[s.scope]
	}
	return s.table[i-1]
}

func (s *Sequence) full(n *node) bool { return len(n.tokens) == s.cache.pageTokens }
