package engine

import "time"

// Times returns the times that a [Finish] would have if the reply ended now. They describe one that was cut short. The
// stream's reader may call it.
func (s *Stream) Times() (queue, prompt, generate time.Duration) {
	rt, seq := s.runtime, s.sequence
	rt.mu.Lock()
	defer rt.mu.Unlock()
	switch now := rt.now(); {
	case !seq.started:
		return now - seq.arrivedAt, 0, 0
	case s.generated == 0:
		return seq.admittedAt - seq.arrivedAt, now - seq.admittedAt, 0
	default:
		return seq.admittedAt - seq.arrivedAt, s.firstAt - seq.admittedAt, now - s.firstAt
	}
}
