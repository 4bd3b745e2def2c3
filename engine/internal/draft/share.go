package draft

// A Guesser knows how likely its guess i is to be right, if those before it are.
type Guesser interface{ Chance(i int) float64 }

// An Offer is one stream's guesses for the next step.
type Offer struct {
	Guesser Guesser
	Most    int
	Price   float64 // the time to make a guess

	Taken int     // set by [Share]
	odds  float64 // that all those taken and the next are right
}

// Costs are times, in any unit.
type Costs struct {
	Step  float64 // of a step with one row for each stream
	Guess float64 // of each further row
}

// margin is how much better than the rest of a step a guess must promise to be, since its costs are estimates.
const margin = 1.1

// Share takes as many guesses, up to room, as give a step the most tokens for its time. There is one offer for each
// stream. As streams are added a step nears the cost of its rows, and then no guess is worth a row.
func Share(offers []Offer, costs Costs, room int) {
	for i := range offers {
		offers[i].Taken, offers[i].odds = 0, 1
		offers[i].advance()
	}
	tokens, time := float64(len(offers)), costs.Step
	for range room {
		var best *Offer
		bar := margin * tokens / time
		for i := range offers {
			if rate := offers[i].odds / (costs.Guess + offers[i].Price); rate > bar {
				best, bar = &offers[i], rate
			}
		}
		if best == nil {
			return
		}
		tokens, time = tokens+best.odds, time+costs.Guess+best.Price
		best.Taken++
		best.advance()
	}
}

func (o *Offer) advance() {
	if o.Taken < o.Most {
		o.odds *= o.Guesser.Chance(o.Taken)
	} else {
		o.odds = 0
	}
}

// A Meter measures a model's [Costs] from its decoding steps.
type Meter struct {
	streams int
	step    float64
	age     int // steps since one without guesses
	guess   Estimate
}

const (
	// maxAge is how many steps may pass before one goes without guesses, to be timed.
	maxAge = 48
	// tile is about how many rows double the time of a step that waits for memory.
	tile = 8
)

// Costs returns the costs for so many streams, or false if a step without guesses must be timed first.
func (m *Meter) Costs(streams int) (Costs, bool) {
	if streams != m.streams || m.age >= maxAge {
		return Costs{}, false
	}
	// The prior is below the time of a token, so that the likeliest guesses get tried, and timed, under any load.
	prior := m.step / float64(streams+tile)
	return Costs{Step: m.step, Guess: max(m.guess.Mean(prior), prior/8)}, true
}

// Observe accounts for a step that only decoded.
func (m *Meter) Observe(streams, guesses int, took float64) {
	took = max(took, 1)
	switch {
	case guesses > 0:
		// No guess costs more than a token does, so the rest of such a time is a hold-up.
		m.step = min(m.step, took)
		m.guess.Add(min(took-m.step, float64(guesses)*m.step/float64(streams)), float64(guesses))
		m.age++
	case streams != m.streams:
		m.streams, m.step, m.age = streams, took, 0
	default:
		m.step, m.age = (m.step+min(took, 2*m.step))/2, 0
		m.guess.Fade()
	}
}
