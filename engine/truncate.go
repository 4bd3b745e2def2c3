package engine

import (
	"context"
	"errors"
	"slices"
	"sort"
)

// truncate tokenizes a conversation, without as many of its oldest turns as it takes to leave room for a reply.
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
	starts := turnStarts(c.Messages, first)
	if len(starts) == 0 {
		return whole, 0, err
	}
	from := func(cut int) ([]Token, error) {
		shorter := c
		shorter.Messages = slices.Concat(c.Messages[:first], c.Messages[cut:])
		return m.encodeChat(ctx, shorter)
	}
	last := starts[len(starts)-1]
	if tokens, err = from(last); err != nil && over {
		return nil, 0, err
	} else if err != nil {
		return whole, 0, nil // the template refuses it cut, and it does fit
	}

	// sizes[i] estimates the tokens that cuts[i] drops.
	var cuts, sizes []int
	size, next, stride := 0, first, max(context/4, 1)
	for _, start := range starts {
		before := size
		for ; next < start; next++ {
			size += m.estimate(&c.Messages[next])
		}
		if size/stride > before/stride || start == last {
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

// turnStarts returns where a conversation may be cut: at each message of the user's past the first position, unless
// it comes between a tool call and its result.
func turnStarts(messages []Message, first int) []int {
	var starts []int
	resultFollows := false
	for i := len(messages) - 1; i > first; i-- {
		switch messages[i].Role {
		case Tool:
			resultFollows = true
		case Assistant:
			resultFollows = false
		case User:
			if !resultFollows {
				starts = append(starts, i)
			}
		}
	}
	slices.Reverse(starts)
	return starts
}

// estimate returns about how many tokens a message takes, whatever its place in a conversation.
func (m *Model) estimate(message *Message) int {
	const markup = 4
	size := markup + len(m.vocabulary.Tokenize(message.Content, false, false))
	for _, call := range message.ToolCalls {
		size += markup + len(m.vocabulary.Tokenize(call.Arguments, false, false))
	}
	return size
}
