package engine

import (
	"context"
	"iter"
	"strings"
	"time"

	"github.com/hotseat/hotseat/engine/internal/reply"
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

	text      *reply.Text[TokenLogprob]
	generated int
	firstAt   time.Duration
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
	return func(yield func(Event, error) bool) {
		defer s.Close()
		for {
			r, err := s.runtime.receive(s.sequence)
			if err != nil {
				yield(Event{}, err)
				return
			}
			event := s.event(r)
			if event.Finish != nil {
				s.Close() // the loop knows nothing of stop strings
				yield(event, nil)
				return
			}
			if (event.Text != "" || len(event.Logprobs) > 0) && !yield(event, nil) {
				return
			}
		}
	}
}

// Collect waits for the whole reply. With an error it returns what came before.
func (s *Stream) Collect() (whole Reply, err error) {
	var text strings.Builder
	for event, eventErr := range s.Events() {
		err = eventErr
		text.WriteString(event.Text)
		whole.Logprobs = append(whole.Logprobs, event.Logprobs...)
		if event.Finish != nil {
			whole.Finish = *event.Finish
		}
	}
	whole.Text = text.String()
	return whole, err
}

// Close cancels the reply if it has not ended. Any goroutine may call it, at any time.
func (s *Stream) Close() { s.cancel() }

// event turns the next token into as much of the reply as is now certain.
func (s *Stream) event(r result) (event Event) {
	g := s.generation
	if s.generated == 0 {
		s.firstAt = r.at
	}
	var reason FinishReason
	if s.generated < g.limit {
		s.generated++
		if g.tokenizer.EndsTurn(r.Token) || s.write(r) {
			reason = Stopped
		}
	}
	if reason == "" && s.generated == g.limit {
		reason = OutOfTokens
	}
	event.Text, event.Logprobs = s.text.Take(reason != "")
	if reason != "" {
		seq := s.sequence
		event.Finish = &Finish{
			Reason:       reason,
			PromptTokens: seq.prompt, CachedTokens: seq.cached, GeneratedTokens: s.generated,
			DroppedTokens: s.dropped + seq.window.Dropped(seq.prompt+s.generated-2), Drafted: r.drafted, DraftsAccepted: r.accepted,
			QueueTime: seq.admittedAt - seq.arrivedAt, PromptTime: s.firstAt - seq.admittedAt, GenerateTime: r.at - s.firstAt,
		}
	}
	return event
}

// write adds a token to the text, and reports whether that completed a stop string.
func (s *Stream) write(r result) (stopped bool) {
	t := s.generation.tokenizer
	piece := t.Piece(r.Token)
	if s.fresh && s.generated == 1 {
		piece = t.FirstPiece(r.Token)
	}
	if t.IsControl(r.Token) {
		// It is no part of the text, but a stop string may name it.
		if s.text.IsStop(piece) {
			return true
		}
		piece = ""
	}
	stopped = s.text.Write(piece)
	if s.generation.scored {
		scored := TokenLogprob{Logprob: s.logprob(r.Logprob)}
		if piece != "" {
			scored.Bytes = []byte(piece)
		}
		for _, other := range r.top {
			scored.Top = append(scored.Top, s.logprob(other))
		}
		s.text.Note(scored)
	}
	return stopped
}

func (s *Stream) logprob(l sample.Logprob) Logprob {
	return Logprob{Token: l.Token, Bytes: []byte(s.generation.tokenizer.Piece(l.Token)), Logprob: l.Value}
}
