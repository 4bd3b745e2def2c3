package engine

import (
	"context"
	"errors"
)

// CountTokens returns the length of a conversation's prompt, even if the context cannot hold it. Only one that is too
// long to be worth counting is a [ContextError].
func (m *Model) CountTokens(ctx context.Context, c Chat) (int, error) {
	tokens, err := m.encodeChat(ctx, c)
	if long, ok := errors.AsType[*ContextError](err); ok && !long.AtLeast {
		return long.Prompt, nil
	}
	return len(tokens), err
}

// Prompt counts the prompt's tokens, and those of them that came from the cache. The stream's reader may call it once
// the reply has begun.
func (s *Stream) Prompt() (tokens, cached int) { return s.sequence.prompt, s.sequence.cached }
