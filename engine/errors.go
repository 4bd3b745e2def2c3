package engine

import (
	"errors"
	"fmt"
)

// ErrClosed is the error of a request whose model or runtime was closed.
var ErrClosed = errors.New("the model is closed")

// A RequestError is a fault in a request. Field names the part, as OpenAI's and llama-server's APIs spell it.
type RequestError struct{ Field, Message string }

func (e *RequestError) Error() string { return e.Message }

// A ContextError refuses a prompt that leaves no room for a reply, or an input that is longer than the context.
type ContextError struct {
	Prompt, Context int
	AtLeast         bool   // the prompt was too long to be worth counting: Prompt is a lower bound
	Input           string // names the input, if it was one to embed or rerank
}

func (e *ContextError) Error() string {
	bound := ""
	if e.AtLeast {
		bound = "at least "
	}
	if e.Input != "" {
		return fmt.Sprintf("%s has %s%d tokens, but the context holds %d: shorten it, or send it as text with truncate set",
			e.Input, bound, e.Prompt, e.Context)
	}
	return fmt.Sprintf("the prompt has %s%d tokens, but the context holds %d, the reply included: shorten it or raise --ctx-size",
		bound, e.Prompt, e.Context)
}
