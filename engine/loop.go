package engine

import (
	"slices"

	"github.com/hotseat/hotseat/engine/internal/schedule"
)

// loop takes turns until the runtime closes, and sleeps when there is nothing to compute.
func (rt *Runtime) loop() {
	defer close(rt.stopped)
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for !rt.closed {
		if !rt.turn() && !rt.closed {
			rt.unlocked(func() { <-rt.wakeup })
		}
	}
	rt.shield(func() {
		rt.reap()
		rt.flushDisk()
		rt.evictWhile(func(int64) bool { return true })
	})
}

// turn gives one model one step, and reports whether any had work.
func (rt *Runtime) turn() (worked bool) {
	rt.shield(func() {
		rt.reap()
		rt.adoptRestores()
		rt.evictWhile(func(int64) bool { return rt.idleBytes() > rt.idleLimit() })
		rt.survey()
		if m := rt.choose(); m != nil {
			worked = true
			rt.attend(m, func(m *Model) {
				rt.step.run(m)
				rt.charge(m)
			})
		}
	})
	return worked
}

// reap ends the sequences whose callers have left or whose model cannot go on, and forgets what has ended.
func (rt *Runtime) reap() {
	rt.attendEach(func(m *Model) {
		for _, s := range m.sequences {
			switch {
			case s.ended:
			case m.err != nil:
				rt.end(s, m.err)
			case s.ctx.Err() != nil:
				rt.end(s, s.ctx.Err())
			}
		}
		m.sequences = slices.DeleteFunc(m.sequences, func(s *sequence) bool { return s.ended })
	})
	rt.models = slices.DeleteFunc(rt.models, func(m *Model) bool { return m.closed })
	if len(rt.models) == 0 {
		rt.step, rt.shares = step{}, nil
	}
}

// survey finds which sequences can run, and gives out the slots.
func (rt *Runtime) survey() {
	rt.attendEach(func(m *Model) {
		for _, s := range m.sequences {
			s.account.requests++
			if stalled := s.started && s.waitsForReader(); stalled != s.stalled {
				// One that has stalled can be robbed of its pages, and one that has woken can rob others.
				s.stalled, rt.relieved = stalled, true
			}
		}
	})
	rt.tenants.settle()
	rt.attendEach(func(m *Model) {
		for _, s := range m.seated {
			s.starved = s.starved && !rt.relieved
			// Its tenant's newcomers would only take the pages that a paused sequence hopes to find again.
			s.account.Barred = s.account.Barred || !s.ended && !s.stalled && (s.starved || s.paused)
		}
	})
	rt.relieved = false

	rt.attendEach(func(m *Model) {
		rt.seat(m)
		rt.shed(m)
		m.share.Reset()
		for _, s := range m.seated {
			rt.beginRestore(s)
			rt.saveToDisk(s)
			if s.ready() && m.err == nil {
				m.share.Add(&s.account.Tenant, s.prompt-s.kv.Len(), rt.tenants.standing)
			}
		}
	})
}

// choose returns the model whose turn it is, or nil.
func (rt *Runtime) choose() *Model {
	// A step of a model that is still being paged in would hold the workers while it waits for the disk.
	warm := slices.ContainsFunc(rt.models, func(m *Model) bool { return m.share.Ready && m.populated.Load() })
	rt.shares = rt.shares[:0]
	for _, m := range rt.models {
		m.share.Ready = m.share.Ready && (!warm || m.populated.Load())
		rt.shares = append(rt.shares, &m.share)
	}
	if i := schedule.Next(rt.shares); i >= 0 {
		return rt.models[i]
	}
	return nil
}

// usualGap returns the time that sizes m's chunks of prompt: that of a token of the quickest running stream, of
// whichever model, or m's own if none is running.
func (rt *Runtime) usualGap(m *Model) (gap int64, streaming bool) {
	gap = m.pace.Decode
	for _, other := range rt.models {
		if slices.ContainsFunc(other.seated, (*sequence).decoding) && (!streaming || other.pace.Decode < gap) {
			gap, streaming = other.pace.Decode, true
		}
	}
	return gap, streaming
}
