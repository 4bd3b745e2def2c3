package engine

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine/internal/markup"
	"github.com/hotseat/hotseat/engine/internal/sample"
	"github.com/hotseat/hotseat/engine/internal/tokenizer"
)

const (
	// readAhead is how many tokens a reply may be ahead of its reader.
	readAhead = 64
	// usualReply is how many tokens of a reply there is room for before it begins.
	usualReply = 4096

	maxTopLogprobs = 20
	maxStops       = 256
	maxStopBytes   = 1024
)

// Generate starts a reply. Whatever can be refused is refused here, with a [RequestError] or a [ContextError].
// Cancelling ctx frees the request's slot within one step. The caller must read the stream or close it.
func (m *Model) Generate(ctx context.Context, r Request) (*Stream, error) {
	if err := cmp.Or(m.serves(generating), checkRequest(&r)); err != nil {
		return nil, err
	}
	m, err := m.rescaled(r.Adapters)
	if err != nil {
		return nil, err
	}
	settings, err := m.settings(&r)
	if err != nil {
		return nil, err
	}
	limit := m.replyLimit(&r)
	tokens, dropped, err := m.prompt(ctx, &r, limit)
	if err != nil {
		return nil, err
	}
	window, limit, err := m.replyWindow(ctx, &r, tokens, limit)
	if err != nil {
		return nil, err
	}

	g := &generation{
		settings:  settings,
		tokenizer: m.vocabulary.tokenizer,
		limit:     limit,
		scored:    r.Logprobs || r.TopLogprobs > 0,
		topLen:    min(r.TopLogprobs, m.vocabulary.Len()),
	}
	var plan *markup.Plan
	if plan, g.constraint, err = m.planMarkup(ctx, &r, tokens); err != nil {
		return nil, err
	}
	meter := meterOr(r.Meter)
	if err := meter.Admit(len(tokens)); err != nil {
		return nil, err
	}
	g.settings.Mask = g.constraint
	g.tops = make([]sample.Logprob, topSlots*g.topLen)
	ctx, cancel := context.WithCancel(ctx)
	s := &sequence{
		ctx: ctx, consumer: g, results: make(chan result, readAhead), burst: 1, hurry: make(chan struct{}, 1),
		tokens: slices.Grow(tokens, min(g.limit, usualReply)), logitsFrom: len(tokens) - 1, window: window,
	}
	if r.PromptLogprobs {
		s.echo()
	}
	if r.NoCache {
		s.reuse = reuseOwn
	}
	s.weight = r.Weight
	s.marks = m.marks(ctx, r.Chat, tokens)
	m.speculate(s, g)
	if err := m.submit(s, r.Tenant); err != nil {
		cancel()
		return nil, err
	}
	return &Stream{
		runtime: m.runtime, sequence: s, generation: g, cancel: cancel, dropped: dropped,
		fresh: plan != nil && !plan.Continues(), watchful: len(r.Stop) > 0 || r.Infill != nil, composer: newComposer(plan, r.Stop),
		lines: lineLimit{minIndent: r.MinIndent, time: r.LineTime}, fare: fare{meter: meter},
	}, nil
}

// replyLimit returns the most tokens that a reply may have, leaving the context aside.
func (m *Model) replyLimit(r *Request) int {
	switch fallback := m.blueprint.options.MaxTokens; {
	case r.MaxTokens != nil && *r.MaxTokens >= 0:
		return *r.MaxTokens
	case r.MaxTokens == nil && fallback > 0:
		return fallback
	}
	return math.MaxInt
}

func checkRequest(r *Request) error {
	if len(r.Stop) > maxStops {
		return &RequestError{"stop", fmt.Sprintf("there are %d stop strings: give at most %d", len(r.Stop), maxStops)}
	}
	for i, stop := range r.Stop {
		if len(stop) > maxStopBytes || !utf8.ValidString(stop) {
			return &RequestError{"stop", fmt.Sprintf("stop[%d] must be UTF-8 text of at most %d bytes", i, maxStopBytes)}
		}
	}
	if r.MaxTokens != nil && *r.MaxTokens < -1 {
		return &RequestError{"max_tokens", fmt.Sprintf("max_tokens is %d: give 0 or more, or -1 for no limit", *r.MaxTokens)}
	}
	return setWithin(new(int), &r.TopLogprobs, "top_logprobs", 0, maxTopLogprobs)
}

// A generation is the consumer that draws a token from each row of logits and feeds it back.
type generation struct {
	settings  sample.Settings
	tokenizer *tokenizer.Tokenizer
	limit     int

	constraint constraint // nil if the text is free; it is also the settings' mask

	scored bool
	topLen int
	tops   []sample.Logprob // a ring of topSlots lists

	drawn [readAhead]result // by position: the step's tokens, which are several if guesses were right
}

// topSlots covers the results in the channel, the one with the reader, and those being drawn.
const topSlots = readAhead + 2

func (g *generation) top(pos int) []sample.Logprob { return g.tops[pos%topSlots*g.topLen:][:g.topLen] }

func (g *generation) take(s *sequence, sampler *sample.Sampler, pos int, logits []float32) (err error) {
	logits = logits[:g.tokenizer.Len()] // rows past these only pad the weights
	if pos < s.prompt-1 {
		return g.scorePrompt(s, sampler, pos, logits)
	}
	history, drawn := s.guessed()[:pos+1], &g.drawn[pos%readAhead]
	if g.scored {
		drawn.top = g.top(pos)
		drawn.Logprob, err = sampler.DrawScored(&g.settings, logits, history, s.prompt, drawn.top)
	} else {
		drawn.Token, err = sampler.Draw(&g.settings, logits, history, s.prompt)
	}
	s.check(pos, drawn.Token, g.tokenizer.EndsTurn(drawn.Token))
	return g.follow(drawn.Token, err)
}

// publish sends one token even for a limit of none, to tell the reader that the prompt has been read.
func (g *generation) publish(s *sequence, rows int, now time.Duration) (done bool) {
	if rows = g.publishPrompt(s, rows); rows == 0 {
		return false
	}
	for range rows {
		drawn := g.drawn[(len(s.tokens)-1)%readAhead]
		drawn.at, drawn.drafted, drawn.accepted = now, s.drafted, s.accepted
		s.send(drawn)
		s.tokens = append(s.tokens, drawn.Token)
	}
	return len(s.tokens)-s.prompt >= g.limit || g.tokenizer.EndsTurn(s.tokens[len(s.tokens)-1])
}
