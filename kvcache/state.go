package kvcache

import "slices"

// Recurrent layers keep a state that stands for all of a sequence up to one length, and cannot be cut short. A sequence
// advances a state of its own, and leaves snapshots at its marks and its end. A snapshot hangs on the last full page
// before its length and notes the tokens after that. It is the only place from which another sequence can go on.

// A recurrence is a sequence's part in this.
type recurrence struct {
	own, journal *node
	origin       *node // the snapshot that stands in for own until the next step
	absorbed     int   // the length that the state stands for
	saved        int   // that of the last snapshot

	// During a step.
	stepping  bool
	target    int
	snapshots []Snapshot

	claim claim
}

// A Snapshot is a page that a step is to fill with the state at some length.
type Snapshot struct {
	Len  int
	Page Page
}

// A claim holds what takes a sequence to a snapshot.
type claim struct {
	snapshot *node
	length   int
	path     []*node // the full pages that the sequence lacks
	partial  *node   // one that begins with the snapshot's last tokens, if it has any
}

func (s *Sequence) recurrent() bool { return s.scope.StateBytes > 0 && !s.importing }

// NeedsState reports whether the sequence must call [Sequence.AddState] before it can advance.
func (s *Sequence) NeedsState() bool { return s.recurrent() && s.own == nil }

// AddState gives the sequence a page for its state, for the caller to back with memory.
func (s *Sequence) AddState() Page {
	s.own = s.cache.allocate(s.scope, s.scope.StateBytes)
	return s.own.page
}

// AddJournal gives the sequence a page that lets its state fall behind its length, for the caller to back with memory.
func (s *Sequence) AddJournal() Page {
	s.journal = s.cache.allocate(s.scope, s.scope.JournalBytes)
	return s.journal.page
}

// Journal returns the page that [Sequence.AddJournal] gave, if it did.
func (s *Sequence) Journal() (Page, bool) {
	if s.journal == nil {
		return 0, false
	}
	return s.journal.page, true
}

// A Stride is what a step does to a sequence's state.
type Stride struct {
	From, To    Page // where it is, and where it goes
	Len, Target int  // the lengths that it stands for before and after
	Snapshots   []Snapshot
}

// Step says that a step will take the state to a length. It counts as lost until the caller has committed that many
// tokens and called [Sequence.Settle].
func (s *Sequence) Step(target int) { s.stepping, s.target = true, target }

// Stride returns the step that has been announced.
func (s *Sequence) Stride() Stride {
	from := s.own
	if s.origin != nil {
		from = s.origin
	}
	return Stride{from.page, s.own.page, s.absorbed, s.target, s.snapshots}
}

// NextSnapshot returns the first length at which the announced step should save the state, and does not yet.
func (s *Sequence) NextSnapshot() (length int, ok bool) {
	for _, mark := range s.marks {
		if s.absorbed < mark && mark <= s.target && s.worthSaving(mark) {
			return mark, true
		}
	}
	return 0, false
}

// worthSaving reports whether a snapshot would spare enough work, beyond what the last one does.
func (s *Sequence) worthSaving(length int) bool {
	return !s.private && length >= s.saved+s.cache.pageTokens/2
}

// AddSnapshot adds to the announced step the snapshot that [Sequence.NextSnapshot] asked for, for the caller to back
// with memory.
func (s *Sequence) AddSnapshot(length int) Page {
	page := s.cache.allocate(s.scope, s.scope.StateBytes).page
	s.snapshots, s.saved = append(s.snapshots, Snapshot{length, page}), length
	return page
}

// absorb ends a step, and lets others find its snapshots.
func (s *Sequence) absorb(now int64) {
	if !s.stepping {
		return
	}
	s.leaveOrigin(now)
	for _, snapshot := range s.snapshots {
		s.publish(s.cache.pages[snapshot.Page], snapshot.Len, now)
	}
	s.stepping, s.absorbed, s.snapshots = false, s.target, s.snapshots[:0]
}

func (s *Sequence) leaveOrigin(now int64) {
	if s.origin != nil {
		s.cache.release(s.origin, now)
		s.origin = nil
	}
}

// publish lets go of a state as the snapshot of a committed length, unless there is one.
func (s *Sequence) publish(state *node, length int, now int64) {
	i, rest := length/s.cache.pageTokens, length%s.cache.pageTokens
	if rest > 0 {
		state.tokens = append(state.tokens, s.table[i].tokens[:rest]...)
	}
	host := s.parent(i)
	if host.snapshot(state.tokens) != nil {
		s.cache.drop(state)
		return
	}
	state.host, host.snapshots = host, append(host.snapshots, state)
	s.cache.release(state, now)
}

// leaveState gives up all of the recurrence. A state that can be trusted stays as a snapshot.
func (s *Sequence) leaveState(now int64, trusted bool) {
	s.Unclaim(now)
	s.leaveOrigin(now)
	for _, snapshot := range s.snapshots {
		s.cache.drop(s.cache.pages[snapshot.Page])
	}
	if s.journal != nil {
		s.cache.drop(s.journal)
	}
	if s.own != nil && trusted && !s.stepping && s.worthSaving(s.absorbed) {
		s.Mark(s.absorbed)
		s.publish(s.own, s.absorbed, now)
	} else if s.own != nil {
		s.cache.drop(s.own)
	}
	s.recurrence = recurrence{}
}

// snapshot returns the node's snapshot that goes on by exactly these tokens, or nil.
func (n *node) snapshot(tokens []int32) *node {
	for _, state := range n.snapshots {
		if slices.Equal(state.tokens, tokens) {
			return state
		}
	}
	return nil
}

// FindSnapshot returns the snapshot of exactly these tokens. It changes nothing.
func (c *Cache) FindSnapshot(scope Scope, tokens []int32) (Page, bool) {
	n := c.roots[scope]
	for common := 0; n != nil && len(tokens) >= c.pageTokens; tokens = tokens[c.pageTokens:] {
		if n, common = n.closest(tokens[:c.pageTokens]); common < c.pageTokens {
			return 0, false
		}
	}
	if n == nil || n.snapshot(tokens) == nil {
		return 0, false
	}
	return n.snapshot(tokens).page, true
}

// Claim finds the snapshot that would take a recurrent sequence furthest along tokens, and returns the length there, or
// 0 for none. What that takes is safe from eviction until [Sequence.Resume] or [Sequence.Unclaim].
func (s *Sequence) Claim(tokens []int32, now int64) (length int) {
	if s.Unclaim(now); !s.recurrent() {
		return 0
	}
	c, size := &s.claim, s.cache.pageTokens
	s.walk(tokens, func(i int, parent, n *node, common int) {
		for _, state := range parent.snapshots {
			rest := len(state.tokens)
			if rest <= common && i*size+rest > max(s.length, c.length) && slices.Equal(state.tokens, tokens[i*size:][:rest]) {
				c.snapshot, c.length, c.partial = state, i*size+rest, n
			}
		}
		c.path = append(c.path, n)
	})
	if c.path = c.path[:max(c.length/size-s.length/size, 0)]; c.length%size == 0 {
		c.partial = nil
	}
	for _, n := range c.path {
		s.cache.hold(n)
	}
	for _, n := range [...]*node{c.partial, c.snapshot} {
		if n != nil {
			s.cache.hold(n)
		}
	}
	return c.length
}

// Unclaim gives up a claim, if there is one.
func (s *Sequence) Unclaim(now int64) {
	c := &s.claim
	for _, n := range [...]*node{c.snapshot, c.partial} {
		if n != nil {
			s.cache.release(n, now)
		}
	}
	for _, n := range slices.Backward(c.path) {
		s.cache.release(n, now)
	}
	*c = claim{path: c.path[:0]}
}

// Resume takes the sequence to the snapshot that it has claimed. It must have a state, and room for one more position.
// If that ends within a page, the caller must at once copy source to the sequence's last page, or else discard it.
func (s *Sequence) Resume(tokens []int32, now int64) (source Page, partial bool) {
	c, size := &s.claim, s.cache.pageTokens
	if i := s.length / size; len(c.path) > 0 {
		if begun := s.table[i]; begun.parent != nil {
			begun.detach()
			begun.tokens = begun.tokens[:0]
		}
		s.table, s.length = slices.Insert(s.table, i, c.path...), (i+len(c.path))*size
	}
	s.Commit(tokens[:c.length])
	s.leaveOrigin(now)
	s.origin, s.absorbed, s.saved = c.snapshot, c.length, c.length
	if partial = c.partial != nil; partial {
		source = c.partial.page
	}
	c.snapshot, c.path = nil, c.path[:0]
	s.Unclaim(now)
	return source, partial
}
