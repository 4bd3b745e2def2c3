package engine

import (
	"context"
	"errors"
	"slices"
	"sort"
)

func (m *Model) truncates(r *Request) bool { return r.Truncate || m.blueprint.options.Truncate }

// truncate tokenizes a conversation, without as many of its oldest messages as it takes to leave room for a reply.
//
// The places where it may cut are counted from the conversation's start, a quarter of the context apart. So the next
// few turns are cut at the same place, and find their beginning in the cache, although nothing is remembered.
func (m *Model) truncate(ctx context.Context, c Chat, maxTokens int) (tokens []Token, dropped int, err error) {
	context := m.Info().Context
	room := promptRoom(context, maxTokens)
	whole, err := m.encodeChat(ctx, c)
	tooLong, over := errors.AsType[*ContextError](err)
	if !over && (err != nil || len(whole) <= room) {
		return whole, 0, err
	}

	first := 0
	for first < len(c.Messages) && c.Messages[first].Role == System {
		first++
	}
	starts := allowedCuts(c.Messages, first)
	if len(starts) == 0 {
		return whole, 0, err
	}
	from := func(at cut) ([]Token, error) {
		shorter := c
		shorter.Messages = slices.Concat(c.Messages[:first], c.Messages[at.question:at.question+1], c.Messages[at.rest:])
		return m.encodeChat(ctx, shorter)
	}
	last := starts[len(starts)-1]
	if tokens, err = from(last); err != nil && over {
		return nil, 0, err
	} else if err != nil {
		return whole, 0, nil // the template refuses it cut, and it does fit
	}

	// sizes[i] estimates the tokens that cuts[i] drops.
	var cuts []cut
	var sizes []int
	size, passed, question, next, stride := 0, 0, 0, first, max(context/4, 1)
	for _, start := range starts {
		for ; next < start.rest; next++ {
			estimate := m.estimate(&c.Messages[next])
			if passed += estimate; next == start.question {
				question = estimate
			}
		}
		before := size
		if size = passed - question; size/stride > before/stride || start == last {
			cuts, sizes = append(cuts, start), append(sizes, size)
		}
	}
	chosen := sort.Search(len(cuts)-1, func(i int) bool {
		kept, err := from(cuts[i])
		if err != nil || len(kept) > room {
			return false
		}
		tokens = kept
		return true
	})
	if over && tooLong.AtLeast {
		return tokens, sizes[chosen], nil
	}
	return tokens, len(whole) - len(tokens), nil
}

// promptRoom returns how long a prompt may be before truncation cuts it.
func promptRoom(context, maxTokens int) int { return context - max(min(maxTokens, context/8), 1) }

// A cut keeps the user's message that opens a turn, and the messages from rest on.
type cut struct{ question, rest int }

// allowedCuts lists the ways to shorten a conversation, from the gentlest on. It may lose all that comes before a
// message of the user's, and then, since an agent's turn can outgrow the context by itself, the calls that were made
// in answer, each with its results, short of the last.
func allowedCuts(messages []Message, first int) (cuts []cut) {
	awaited := make([]bool, len(messages)+1) // a result comes before the assistant speaks again
	for i, message := range slices.Backward(messages) {
		awaited[i] = message.Role == Tool || message.Role != Assistant && awaited[i+1]
	}
	question := -1
	for i := first; i < len(messages); i++ {
		switch role := messages[i].Role; {
		case role == User && !awaited[i]:
			if question = i; i > first {
				cuts = append(cuts, cut{i, i + 1})
			}
		case role == Assistant && question >= 0 && messages[i-1].Role == Tool && awaited[i+1]:
			cuts = append(cuts, cut{question, i})
		}
	}
	return cuts
}

// estimate returns about how many tokens a message takes, whatever its place in a conversation.
func (m *Model) estimate(message *Message) int {
	const messageMarkup, callMarkup = 4, 20
	count := func(text string) int { return len(m.vocabulary.Tokenize(text, false, false)) }
	size := messageMarkup + count(message.Content)
	for _, call := range message.ToolCalls {
		size += callMarkup + count(call.Name) + count(call.Arguments)
	}
	if len(message.ToolCalls) > 0 {
		size += count(message.Reasoning) // templates keep it while the calls go on
	}
	return size
}
