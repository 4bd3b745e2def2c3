package schedule

// A Share is one model's claim on the workers.
type Share struct {
	Ready bool  // it has rows to compute
	Spent int64 // the time of its steps; the caller adds each one
}

// Next returns the ready model that has had the least time, or -1. Time spent not being ready earns nothing: such
// models are brought up to the one that is chosen.
func Next(shares []*Share) int {
	best := -1
	for i, s := range shares {
		if s.Ready && (best < 0 || s.Spent < shares[best].Spent) {
			best = i
		}
	}
	if best >= 0 {
		// Counting from the chosen model also makes zero the right start for a new one.
		base := shares[best].Spent
		for _, s := range shares {
			s.Spent = max(s.Spent-base, 0)
		}
	}
	return best
}

// A Holder is a sequence, of any model, that holds pages.
type Holder struct {
	Arrival int  // later requests have higher numbers
	Stalled bool // it waits for its reader
}

// Victim returns the holder that must give up its pages to the running request with the given arrival, or -1 if that
// request must wait. Stalled holders go first, then the youngest. The oldest running request is never a victim, so it
// always ends, and so does every other in its turn.
func Victim(holders []Holder, arrival int) int {
	best := -1
	for i, h := range holders {
		if !h.Stalled && h.Arrival <= arrival {
			continue
		}
		if best < 0 || h.yieldsBefore(holders[best]) {
			best = i
		}
	}
	return best
}

func (h Holder) yieldsBefore(other Holder) bool {
	if h.Stalled != other.Stalled {
		return h.Stalled
	}
	return h.Arrival > other.Arrival
}
