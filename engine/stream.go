package engine

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/hotseat/hotseat/engine/internal/sample"
)

// A Stream is a reply as it is generated. It can be read once. A reader that falls behind pauses only its own reply.
type Stream struct {
	runtime    *Runtime
	sequence   *sequence
	generation *generation
	cancel     context.CancelFunc
	dropped    int
	fresh      bool // the reply begins a text, where a raw prompt's continues one
	watchful   bool // the reader may well find the reply's end, so it must see each token at once

	fare
	composer  *composer
	lines     lineLimit
	generated int
	firstAt   time.Duration
	echoed    []Token // the prompt's token that was reported last, if any
}

// A Reply is a stream, collected.
type Reply struct {
	Reasoning string
	Text      string
	Calls     []ToolCall
	Logprobs  []TokenLogprob
	Finish    Finish

	PromptLogprobs []TokenLogprob
}

// Events yields the reply's events, and ends with the one that has Finish set or with an error. Leaving the loop early
// closes the stream.
func (s *Stream) Events() iter.Seq2[Event, error] {
	return s.read(func() (result, error) { return s.runtime.receive(s.sequence) })
}

func (s *Stream) read(next func() (result, error)) iter.Seq2[Event, error] {
	return func(yield func(Event, error) bool) {
		defer s.payForPartOfPrompt()
		defer s.Close()
		defer s.composer.close()
		for {
			r, err := next()
			if err == nil {
				err = s.pay(r)
			}
			if err != nil {
				yield(Event{}, err)
				return
			}
			events, isLast := s.events(r)
			if isLast {
				s.Close() // the loop knows nothing of stop strings
			}
			for _, event := range events {
				if !yield(event, nil) {
					return
				}
			}
			if isLast {
				return
			}
		}
	}
}

// Collect waits for the whole reply. With an error it returns what came before.
func (s *Stream) Collect() (whole Reply, err error) {
	var reasoning, text strings.Builder
	var arguments [][]byte
	for event, eventErr := range s.Bursts(func() {}) {
		err = eventErr
		reasoning.WriteString(event.Reasoning)
		text.WriteString(event.Text)
		if c := event.Call; c != nil {
			if c.Index == len(whole.Calls) {
				whole.Calls, arguments = append(whole.Calls, ToolCall{ID: c.ID, Name: c.Name}), append(arguments, nil)
			}
			arguments[c.Index] = append(arguments[c.Index], c.Arguments...)
		}
		whole.Logprobs = append(whole.Logprobs, event.Logprobs...)
		whole.PromptLogprobs = append(whole.PromptLogprobs, event.PromptLogprobs...)
		if event.Finish != nil {
			whole.Finish = *event.Finish
		}
	}
	whole.Reasoning, whole.Text = reasoning.String(), text.String()
	for i := range whole.Calls {
		whole.Calls[i].Arguments = string(arguments[i])
	}
	return whole, err
}

// Prompt counts the prompt's tokens, and those of them that came from the cache. The stream's reader may call it once
// the reply has begun.
func (s *Stream) Prompt() (tokens, cached int) { return s.sequence.prompt, s.sequence.cached }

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

// Close cancels the reply if it has not ended. Any goroutine may call it, at any time.
func (s *Stream) Close() { s.cancel() }

// events turns the next token into as much of the reply as is now certain. They are valid until the next call.
func (s *Stream) events(r result) (events []Event, isLast bool) {
	if r.ofPrompt {
		return []Event{s.promptEvent(r)}, false
	}
	g := s.generation
	if s.generated == 0 {
		s.firstAt = r.at
	}
	var reason FinishReason
	var end *TokenLogprob
	if s.generated < g.limit && !s.refused {
		if s.generated++; g.tokenizer.EndsTurn(r.Token) {
			reason, end = Stopped, s.score(r, "")
		} else {
			reason = s.write(r)
		}
	}
	if reason == "" && (s.generated == g.limit || s.refused) {
		reason = OutOfTokens
	}
	if reason == "" {
		return s.composer.take(), false
	}
	seq := s.sequence
	return s.composer.end(Finish{
		Reason: reason, End: end,
		PromptTokens: seq.prompt, CachedTokens: seq.cached, GeneratedTokens: s.generated,
		DroppedTokens: s.dropped + seq.window.Dropped(seq.prompt+s.generated-2), Drafted: r.drafted, DraftsAccepted: r.accepted,
		QueueTime: seq.admittedAt - seq.arrivedAt, PromptTime: s.firstAt - seq.admittedAt, GenerateTime: r.at - s.firstAt,
	}), true
}

// write adds a token to the reply, and returns why that ends it, if it does.
func (s *Stream) write(r result) FinishReason {
	t := s.generation.tokenizer
	piece := t.Piece(r.Token)
	if s.fresh && s.generated == 1 {
		piece = t.FirstPiece(r.Token)
	}
	control, cut := t.IsControl(r.Token), false
	if !control {
		piece, cut = s.lines.admit(piece, r.at-s.firstAt)
	}
	switch {
	case s.composer.write(piece, control, s.score(r, piece)):
		return Stopped
	case cut:
		return OutOfTokens
	}
	return ""
}

// score returns nil unless logprobs were asked for. The piece, if any, is the token as it stands in the text.
func (s *Stream) score(r result, piece string) *TokenLogprob {
	if !s.generation.scored {
		return nil
	}
	scored := &TokenLogprob{Logprob: s.logprob(r.Logprob)}
	if piece != "" {
		scored.Bytes = []byte(piece)
	}
	for _, other := range r.top {
		scored.Top = append(scored.Top, s.logprob(other))
	}
	return scored
}

func (s *Stream) logprob(l sample.Logprob) Logprob {
	return Logprob{Token: l.Token, Bytes: []byte(s.generation.tokenizer.Piece(l.Token)), Logprob: l.Value}
}
