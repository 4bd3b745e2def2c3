package engine

import (
	"cmp"

	"github.com/hotseat/hotseat/engine/internal/markup"
	"github.com/hotseat/hotseat/engine/internal/reply"
)

// An assembly makes events of a reply's tokens: it sorts them into reasoning, text and calls, keeps characters whole,
// and looks for stop strings in the text.
type assembly struct {
	plan   *markup.Plan   // nil for a raw prompt, whose reply is all text
	parser *markup.Parser // started by the reader, who also closes it

	kind  markup.Kind // of the last piece
	text  *reply.Text[TokenLogprob]
	other *reply.Text[TokenLogprob] // reasoning or arguments
	stop  string

	scores []TokenLogprob // of the last tokens, which may yet turn out to be text
	tokens int
	calls  int
	events []Event
}

func newAssembly(plan *markup.Plan, stops []string) *assembly {
	return &assembly{plan: plan, text: reply.NewText[TokenLogprob](stops), other: reply.NewText[TokenLogprob](nil)}
}

// write adds a token, whose score may be nil, and reports whether that ends the reply.
func (a *assembly) write(piece string, control bool, score *TokenLogprob) (ended bool) {
	// A control token is no part of the text, but a stop string may name it.
	if control && a.text.IsStop(piece) && (a.plan == nil || !a.plan.IsMarker(piece)) {
		a.stop = piece
		return true
	}
	if a.tokens++; score != nil {
		a.scores = append(a.scores, *score)
	}
	if a.plan == nil {
		if control {
			piece = ""
		}
		a.add(markup.Piece{Text: piece, Token: a.tokens - 1})
		return a.text.Stop() != ""
	}
	if a.parser == nil {
		a.parser = a.plan.Parser()
	}
	a.add(a.parser.Write(piece, control)...)
	return a.text.Stop() != "" || a.parser.Finished()
}

func (a *assembly) add(pieces ...markup.Piece) {
	for _, p := range pieces {
		if a.text.Stop() != "" {
			return
		}
		if p.Kind != a.kind {
			a.release(true)
			a.kind = p.Kind
		}
		switch p.Kind {
		case markup.Text:
			a.text.Write(p.Text)
			if i := p.Token - (a.tokens - len(a.scores)); 0 <= i && i < len(a.scores) {
				a.text.Note(a.scores[i])
				a.scores = a.scores[i+1:]
			}
		case markup.Call:
			a.events = append(a.events, Event{Call: &CallDelta{Index: a.calls, ID: a.plan.NewID(), Name: p.Text}})
			a.calls++
		default:
			a.other.Write(p.Text)
		}
	}
}

// release makes an event of what is certain of the present kind, which is all of it at its end.
func (a *assembly) release(end bool) {
	if a.kind == markup.Text {
		if text, scores := a.text.Take(end); text != "" || len(scores) > 0 {
			a.events = append(a.events, Event{Text: text, Logprobs: scores})
		}
		return
	}
	switch text, _ := a.other.Take(end); {
	case text == "":
	case a.kind == markup.Reasoning:
		a.events = append(a.events, Event{Reasoning: text})
	default:
		a.events = append(a.events, Event{Call: &CallDelta{Index: a.calls - 1, Arguments: text}})
	}
}

// take returns the events so far. They are valid until the next write.
func (a *assembly) take() []Event {
	a.release(false)
	events := a.events
	a.events = a.events[:0]
	return events
}

// end returns the last events, and completes the finish with what only the text can tell.
func (a *assembly) end(f Finish) []Event {
	if a.parser != nil {
		a.add(a.parser.End(f.Reason == OutOfTokens)...)
		f.ReasoningTokens = a.parser.ReasoningTokens()
	}
	a.release(true)
	if f.StopString = cmp.Or(a.text.Stop(), a.stop); f.StopString != "" {
		f.Reason = Stopped
	}
	if f.Reason == Stopped && a.calls > 0 {
		f.Reason, f.StopString = CalledTools, ""
	}
	if last := len(a.events) - 1; last < 0 || a.events[last].Call != nil || a.events[last].Reasoning != "" {
		a.events = append(a.events, Event{})
	}
	a.events[len(a.events)-1].Finish = &f
	return a.events
}

func (a *assembly) close() {
	if a.parser != nil {
		a.parser.Close()
	}
}
