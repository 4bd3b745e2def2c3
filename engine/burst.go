package engine

import (
	"iter"
	"time"
)

// burstTime is the longest that a token waits for others: a frame of a screen.
const burstTime = 16 * time.Millisecond

// Bursts is [Stream.Events] for a reader that passes them on, and calls flush whenever no more are at hand.
//
// Waking a reader, and then its client, takes a core from the workers, which a fast reply cannot afford for every token.
// So where tokens come less than 8 ms apart, they gather for up to 16 ms. The first and the last never wait, nor does
// any in a reply that has stop strings or fills a gap.
func (s *Stream) Bursts(flush func()) iter.Seq2[Event, error] {
	var latest time.Duration
	var fast bool
	return s.read(func() (result, error) {
		if len(s.sequence.results) == 0 {
			if flush(); fast && !s.watchful {
				s.sequence.gather()
			}
		}
		r, err := s.runtime.receive(s.sequence)
		if r.at > latest { // one step may give several
			fast, latest = latest > 0 && r.at-latest < burstTime/2, r.at
		}
		return r, err
	})
}

// gather waits without being woken by each result.
func (s *sequence) gather() {
	select {
	case <-time.After(burstTime):
	case <-s.hurry:
	}
}

// hurryReader cuts a gather short.
func (s *sequence) hurryReader() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}
