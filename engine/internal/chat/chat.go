// Package chat turns a conversation into a prompt with a model's chat template, and says which bytes of the prompt
// came from the caller, so that those never become control tokens.
package chat

import (
	"encoding/json"
	"errors"
	"time"
)

// A Message is one turn of a conversation.
type Message struct {
	Role       string // system, user, assistant or tool; developer means system
	Content    string
	Name       string
	Reasoning  string
	ToolCallID string
	ToolCalls  []ToolCall
}

// A ToolCall is a call that an assistant made.
type ToolCall struct {
	ID, Name  string
	Arguments string // JSON text, as a rule
}

// Input is all that a template is given.
type Input struct {
	Messages            []Message
	Tools               json.RawMessage // an array of tool definitions, or empty
	Args                json.RawMessage // an object of further variables, or empty
	BOS, EOS            string
	AddGenerationPrompt bool
	Now                 time.Time // for strftime_now; zero means the present
}

// A Prompt is a rendered conversation.
type Prompt struct {
	Text   string
	Caller [][2]int // the byte ranges of Text that came from the caller: ascending, apart and not empty
}

// An InputError is the caller's mistake: the input is malformed, or the template refuses the conversation.
// Every other error of Render means that the template is broken.
type InputError struct {
	Field   string // "messages", "messages[2].role", "tools" or "chat_template_kwargs"
	Message string
}

func (e *InputError) Error() string { return e.Field + ": " + e.Message }

// A Template is a compiled chat template. It is safe for concurrent use.
type Template struct{ source string }

// Compile parses a template's Jinja source.
func Compile(source string) (*Template, error) { return &Template{source}, nil }

// Bytes estimates the heap that the template holds.
func (t *Template) Bytes() int64 { return int64(len(t.source)) }

// Render renders a conversation.
func (t *Template) Render(Input) (Prompt, error) { return Prompt{}, errors.ErrUnsupported }
