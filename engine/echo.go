package engine

import (
	"strings"

	"github.com/hotseat/hotseat/engine/internal/sample"
)

// echo has a sequence report its prompt's tokens before the reply. The logits of every position are then wanted, and
// so none is taken from the cache. They pass through the reply's rings, so a long prompt takes no more memory.
func (s *sequence) echo() {
	s.logitsFrom, s.burst = 0, readAhead/2
	s.send(result{Logprob: sample.Logprob{Token: s.tokens[0]}, ofPrompt: true})
}

// scorePrompt takes the logits of a position that the prompt goes on from.
func (g *generation) scorePrompt(s *sequence, sampler *sample.Sampler, pos int, logits []float32) (err error) {
	scored := &g.drawn[pos%readAhead]
	scored.top = g.top(pos)
	scored.Logprob, err = sampler.Score(logits, s.tokens[pos+1], scored.top)
	return err
}

// publishPrompt sends those of a step's rows that scored the prompt, and returns how many are left for the reply.
func (g *generation) publishPrompt(s *sequence, rows int) int {
	for pos := s.logitsFrom - rows; rows > 0 && pos < s.prompt-1; pos, rows = pos+1, rows-1 {
		scored := g.drawn[pos%readAhead]
		scored.ofPrompt = true
		s.send(scored)
	}
	if rows > 0 {
		s.burst = 1
	}
	return rows
}

// promptEvent reports one of the prompt's tokens.
func (s *Stream) promptEvent(r result) Event {
	// Whether a token has its leading space depends on the one before it.
	t := s.generation.tokenizer
	text := strings.TrimPrefix(t.Decode(append(s.echoed, r.Token), true), t.Decode(s.echoed, true))
	s.echoed = append(s.echoed[:0], r.Token)

	scored := TokenLogprob{Logprob: Logprob{Token: r.Token, Bytes: []byte(text), Logprob: r.Value}}
	for _, other := range r.top {
		scored.Top = append(scored.Top, s.logprob(other))
	}
	return Event{PromptLogprobs: []TokenLogprob{scored}}
}
