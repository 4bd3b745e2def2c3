package schedule

import "cmp"

// A Share is one model's claim on the workers.
type Share struct {
	Ready bool  // it has rows to compute
	Spent int64 // the time of its steps; the caller adds each one

	// These describe the requests that are ready, and [Share.Add] sets them.
	requests int
	leads    float64
	weight   float64
	urgent   bool
}

// Reset makes it a model with nothing to compute.
func (s *Share) Reset() { *s = Share{Spent: s.Spent} }

// Add counts a request that is ready, and has so many rows of its prompt to go.
func (s *Share) Add(t *Tenant, prompt int, standing Standing) {
	s.Ready, s.requests, s.leads, s.weight = true, s.requests+1, s.leads+t.Lead, max(s.weight, t.Weight)
	s.urgent = s.urgent || standing.Contended && prompt > 0 && t.Covers(prompt)
}

// lead returns how far ahead of their shares its tenants are. Credit puts only a short prompt first, since other
// models would stand still while a reply spent it.
func (s *Share) lead() float64 {
	if s.urgent {
		return -1
	}
	return max(s.leads/float64(max(s.requests, 1)), 0)
}

func (s *Share) time() float64 { return float64(s.Spent) / cmp.Or(s.weight, 1) }

// Next returns the ready model whose tenants are least ahead, or -1. Unless some tenant queues none is, and it is the
// one that has had the least time for its heaviest tenant's weight. Time spent not being ready earns nothing: such
// models are brought up to the one that is chosen.
func Next(shares []*Share) int {
	best := -1
	for i, s := range shares {
		if s.Ready && (best < 0 || cmp.Or(cmp.Compare(s.lead(), shares[best].lead()), cmp.Compare(s.time(), shares[best].time())) < 0) {
			best = i
		}
	}
	if best >= 0 {
		// Counting from the chosen model also makes zero the right start for a new one.
		base, weight := shares[best].time(), shares[best].weight
		for _, s := range shares {
			s.Spent = max(s.Spent-int64(base*cmp.Or(s.weight, weight, 1)), 0)
		}
	}
	return best
}

// A Holder is a sequence, of any model, that holds pages or wants some.
type Holder struct {
	Rank    float64 // of its [Claim]
	Arrival int     // later requests have higher numbers
	Stalled bool    // it waits for its reader, or for a slot
}

// Compare orders running sequences by their right to memory: each tenant's oldest, then each one's next, and so on.
func (h Holder) Compare(other Holder) int {
	return cmp.Or(cmp.Compare(h.Rank, other.Rank), cmp.Compare(h.Arrival, other.Arrival))
}

// Victim returns the holder that must give up its pages to a running request, or -1 if that request must wait.
// Stalled holders go first, then the last by [Holder.Compare]. The first running request is never a victim, so it
// always ends, and so does every other in its turn.
func Victim(holders []Holder, asker Holder) int {
	best := -1
	for i, h := range holders {
		if !h.Stalled && h.Compare(asker) <= 0 {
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
	return h.Compare(other) > 0
}
