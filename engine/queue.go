package engine

import (
	"errors"
	"sync/atomic"
	"time"
)

// ErrBusy is the error of a request that had no slot by its deadline. No work was done for it.
var ErrBusy = errors.New("no slot came free in time")

// A queueing is the part of a sequence that waits for its first slot.
type queueing struct {
	dequeued chan struct{} // closed once it has had a slot, or has ended without one
	overdue  atomic.Bool
}

// AwaitSlot waits until work on the reply begins. If the slots are still all taken at the deadline, the request ends with
// [ErrBusy]. The zero time is no deadline. After an error the stream must not be read.
func (s *Stream) AwaitSlot(deadline time.Time) error {
	err := s.runtime.awaitSlot(s.sequence, deadline)
	if err != nil && !errors.Is(err, ErrBusy) {
		s.payForPartOfPrompt()
	}
	return err
}

// awaitSlot leaves the refusal to the loop, so that a request is never turned away from a free slot, however late it is.
func (rt *Runtime) awaitSlot(s *sequence, deadline time.Time) error {
	if !deadline.IsZero() {
		defer time.AfterFunc(time.Until(deadline), func() {
			s.overdue.Store(true)
			rt.nudge()
		}).Stop()
	}
	select {
	case <-s.ctx.Done():
		return s.ctx.Err()
	case <-s.dequeued:
	}
	if !s.started {
		return s.err
	}
	return nil
}

// shed ends the model's sequences that are overdue, and were passed over when the slots were given out.
func (rt *Runtime) shed(m *Model) {
	for _, s := range m.sequences {
		if !s.started && !s.ended && s.overdue.Load() {
			rt.end(s, ErrBusy)
		}
	}
}
