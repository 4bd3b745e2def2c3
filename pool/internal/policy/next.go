package policy

import (
	"cmp"
	"slices"
	"time"
)

// A Verb is a kind of [Step].
type Verb uint8

// The verbs.
const (
	Wait   Verb = iota // do nothing until the state changes, or until Step.Until
	Grant              // lease the model to all its waiters
	Load               // start loading it; when that ends, lease it to all its waiters
	Refuse             // turn its waiters away: it does not fit beside the pinned models
	Unload             // drop its weights and scratch
	Forget             // drop what was kept of it
	Trim               // free Step.Bytes of idle KV, on Step.Device if that is set
)

// A Step is one thing for the pool to do.
type Step struct {
	Verb   Verb
	Model  *Model
	Bytes  int64
	Device *Device
	Until  time.Duration
}

// recheckKV is how often a load that waits for running requests' KV looks again: pages go idle without notice.
const recheckKV = 10 * time.Millisecond

// Next returns the next step.
func Next(s *State) Step {
	for _, m := range s.Models {
		switch {
		case m.Leaving && m.Phase == Loaded && !m.Busy():
			return Step{Verb: Unload, Model: m}
		case m.Retired && m.Phase == Kept:
			return Step{Verb: Forget, Model: m}
		}
	}
	admit := s.admit()
	if admit.Verb != Wait {
		return admit
	}
	expire := s.expire()
	expire.Until = min(expire.Until, admit.Until)
	return expire
}

// admit serves the queues, oldest first. A busy model takes its new requests at once, ahead of older ones that
// wait for room, so that requests come in groups and models do not thrash. That lasts until the oldest waiter runs
// out of patience and stakes a claim.
func (s *State) admit() Step {
	until := Never
	var first *claim
	for _, m := range s.queue() {
		switch {
		case m.Busy():
			if first == nil || !first.drains(m) {
				return Step{Verb: Grant, Model: m}
			}
			continue
		case !s.fits(with(nobody, m)):
			return Step{Verb: Refuse, Model: m}
		case first != nil && !first.admits(m):
			continue
		}
		fits := s.fits(with(busy, m))
		switch {
		case fits && m.Phase == Loaded:
			return Step{Verb: Grant, Model: m}
		case fits && s.usage(with(busy, m)).Bytes()+s.ActiveKV <= s.Budget:
			if step := s.clearDevices(m); step.Verb == Grant {
				return s.load(m)
			} else if step.Verb != Refuse {
				return step
			}
			fallthrough
		case fits:
			until = min(until, s.Now+recheckKV)
		}
		if first != nil {
			continue
		}
		if overdue := m.WaitingSince + s.Patience; s.Now < overdue {
			until = min(until, overdue)
		} else if fits {
			first = &claim{drains: busy, admits: nobody} // running requests' KV is in the way
		} else {
			first = s.stake(m)
		}
	}
	return Step{Until: until}
}

// queue returns the models whose waiters need a decision, longest wait first.
func (s *State) queue() []*Model {
	var queue []*Model
	for _, m := range s.Models {
		if m.Waiters > 0 && m.Phase != Loading && !m.Leaving {
			queue = append(queue, m)
		}
	}
	slices.SortStableFunc(queue, func(a, b *Model) int { return cmp.Compare(a.WaitingSince, b.WaitingSince) })
	return queue
}

// A claim holds room for a request that has waited too long.
type claim struct {
	drains group // busy models that take no new lease
	admits group // other models that may become busy
}

// stake claims room for m from the models that have been busy longest. Others may start only if they will fit beside
// m, so the victims never change for the worse, and m waits no longer than their running requests take.
func (s *State) stake(m *Model) *claim {
	var order []*Model
	for _, pinned := range []bool{false, true} { // draining a pinned model frees only its KV
		start := len(order)
		for _, b := range s.Models {
			if b.Busy() && b.Pinned == pinned {
				order = append(order, b)
			}
		}
		slices.SortStableFunc(order[start:], func(a, b *Model) int { return cmp.Compare(a.BusySince, b.BusySince) })
	}
	future := with(busy, m)
	for _, victim := range order {
		if s.fits(future) {
			break
		}
		future = without(future, victim)
	}
	// A victim may be in the middle of a very long reply. Later on, drain every model that would do instead.
	late := s.Now >= m.WaitingSince+2*s.Patience
	return &claim{
		drains: func(b *Model) bool { return !future(b) || late && s.fits(without(with(busy, m), b)) },
		admits: func(other *Model) bool { return s.fits(with(future, other)) },
	}
}
