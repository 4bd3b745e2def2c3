// Package sample draws a token from a row of logits.
//
// The stages are llama.cpp's, in its order: bias, penalties, top-k, top-p, min-p, temperature. A draw keeps no state:
// it is a function of the settings, the logits and the tokens so far. So a row may be drawn on any worker, twice, or
// ahead of time, with the same result.
package sample

import (
	"errors"
	"math"
)

// The errors of a draw.
var (
	ErrNotFinite = errors.New("the model's output is NaN or infinite: its file is probably damaged, so download or convert it again")
	ErrAllBanned = errors.New("every token is banned")
)

// Ban is the bias that rules a token out. It is finite so that the pass that selects tokens can also check the model.
const Ban = -1e30

// lowest is below every logit that is not banned, whatever the penalties.
const lowest = -1e24

// A Bias is added to a token's logit.
type Bias struct {
	Token int32
	Value float32
}

// A Masker rules tokens out before all else, by setting their logits to [Ban].
type Masker interface {
	Mask(logits []float32) error
}

// Settings say how a request's tokens are drawn. The caller checks their ranges.
type Settings struct {
	Temperature float64 // 0 takes the likeliest token
	TopK        int     // 0 or less is off
	TopP, MinP  float64 // 1 and 0 are off

	Repeat              float64 // scales the logits of the last RepeatLastN tokens, the prompt's included; 1 is off
	RepeatLastN         int     // -1 is all
	Presence, Frequency float64 // taken off the logits of the reply's tokens: once, and for each use

	Mask   Masker // may be nil
	Biases []Bias
	Seed   uint64
	Choice int // tells apart several replies with one seed
}

// A Sampler is the working memory of one goroutine's draws. The zero value is ready, and grows to what it needs.
type Sampler struct {
	kept, shuffled []candidate
	uses           []int32 // by token; all zero between draws
	adjusted       []float32
}

// Draw returns the token that follows history, of which the first prompt tokens are the prompt. It overwrites logits.
func (s *Sampler) Draw(set *Settings, logits []float32, history []int32, prompt int) (int32, error) {
	if set.Mask != nil {
		if err := set.Mask.Mask(logits); err != nil {
			return 0, err
		}
	}
	for _, b := range set.Biases {
		logits[b.Token] += b.Value
	}
	s.penalize(set, logits, history, prompt)
	kept, peak, err := s.shortlist(set, logits)
	if err != nil {
		return 0, err
	}

	total := 0.0
	for i := range kept {
		kept[i].weight = exp((float64(kept[i].Logit) - peak) / max(set.Temperature, 1e-30))
		total += kept[i].weight
	}
	target, chosen := total*uniform(set.Seed, set.Choice, len(history)), kept[0].Token
	for _, c := range kept {
		if c.weight > 0 {
			chosen = c.Token
			if target -= c.weight; target < 0 {
				break
			}
		}
	}
	return chosen, nil
}

// shortlist applies top-k, top-p and min-p. It returns the survivors in order of token, and the highest logit.
func (s *Sampler) shortlist(set *Settings, logits []float32) (kept []candidate, peak float64, err error) {
	k := set.TopK
	whole := set.Temperature > 0 && (k <= 0 || k >= len(logits))
	if set.Temperature == 0 || whole {
		k = 1
	}
	if kept, err = s.top(logits, k); err != nil {
		return nil, 0, err
	}
	peak = math.Inf(-1)
	for _, c := range kept {
		peak = max(peak, float64(c.Logit))
	}
	floor := max(peak+math.Log(set.MinP), lowest)

	mass := 0.0
	if whole {
		if set.TopP < 1 {
			// Tokens this unlikely cannot add up to what top-p leaves out.
			mass = sumExp(logits, peak)
			floor = max(floor, peak+math.Log((1-set.TopP)/float64(len(logits))))
		}
		kept = s.atLeast(logits, floor)
	}
	if set.TopP < 1 {
		for i := range kept {
			kept[i].weight = exp(float64(kept[i].Logit) - peak)
			if !whole {
				mass += kept[i].weight
			}
		}
		kept = s.heaviest(kept, set.TopP*mass)
	}
	n := 0
	for _, c := range kept {
		if float64(c.Logit) >= floor {
			kept[n] = c
			n++
		}
	}
	return kept[:n], peak, nil
}

func (s *Sampler) penalize(set *Settings, logits []float32, history []int32, prompt int) {
	if set.Repeat != 1 {
		recent := history
		if set.RepeatLastN >= 0 {
			recent = history[max(len(history)-set.RepeatLastN, 0):]
		}
		s.eachUsed(recent, len(logits), func(token, _ int32) {
			if logits[token] > 0 {
				logits[token] /= float32(set.Repeat)
			} else {
				logits[token] *= float32(set.Repeat)
			}
		})
	}
	if set.Presence != 0 || set.Frequency != 0 {
		s.eachUsed(history[prompt:], len(logits), func(token, uses int32) {
			logits[token] -= float32(set.Presence + set.Frequency*float64(uses))
		})
	}
}

// eachUsed visits each distinct token once, with the number of times that it occurs.
func (s *Sampler) eachUsed(tokens []int32, vocabulary int, visit func(token, uses int32)) {
	if len(s.uses) < vocabulary {
		s.uses = make([]int32, vocabulary)
	}
	for _, t := range tokens {
		s.uses[t]++
	}
	for _, t := range tokens {
		if uses := s.uses[t]; uses > 0 {
			s.uses[t] = 0
			visit(t, uses)
		}
	}
}

// uniform returns a number in [0, 1) that depends only on its arguments.
func uniform(seed uint64, choice, position int) float64 {
	return float64(mix(mix(mix(seed)^uint64(choice))^uint64(position))>>11) / (1 << 53)
}

// mix is one step of SplitMix64.
func mix(x uint64) uint64 {
	x += 0x9e3779b97f4a7c15
	x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
	x = (x ^ x>>27) * 0x94d049bb133111eb
	return x ^ x>>31
}
