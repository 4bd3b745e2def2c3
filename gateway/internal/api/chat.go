package api

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

var lackingInChats = []Lack{
	{"chat_template", []string{`""`}, "start the server with --chat-template-file"},
}

// NewChat begins a chat with llama-server's fields, which every dialect takes.
func NewChat(body field.Object) *engine.Chat {
	Refuse(body, lackingInChats)
	return &engine.Chat{
		TemplateArgs:   body.Get("chat_template_kwargs").Object().Raw(),
		ThinkingBudget: readLimit(body.Get("thinking_budget", "thinking_budget_tokens", "reasoning_budget_tokens")),
	}
}

// ReadCount reads an integer of 0 or more, or returns nil.
func ReadCount(v field.Value) *int {
	n := v.Int()
	if n != nil && *n < 0 {
		v.Want("0 or more")
	}
	return n
}

// ReadEffort reads how hard to think, or returns "".
func ReadEffort(v field.Value) string {
	return ReadWord(v, "none", "minimal", "low", "medium", "high", "xhigh", "max")
}

// ReadWord reads one of the words, or returns "" if none is given.
func ReadWord(v field.Value, words ...string) string {
	word := v.Text()
	if v.Given() && !slices.Contains(words, word) {
		last := len(words) - 1
		v.Fail("must be %s or %s, not %.32q", strings.Join(words[:last], ", "), words[last], word)
	}
	return word
}

// ReadRole reads a message's role, which must be one of the words.
func ReadRole(v field.Value, words ...string) engine.Role {
	v.RequiredText()
	switch word := ReadWord(v, words...); word {
	case "developer":
		return engine.System
	case "function":
		return engine.Tool
	default:
		return engine.Role(word)
	}
}

// ReadContent reads a string, or an array of parts whose texts it joins with newlines, as llama-server does. textOf
// returns where a part of some type has its text, or false for a type that has none.
func ReadContent(v field.Value, textOf func(kind string, part field.Object) (field.Value, bool)) string {
	if !v.IsArray() {
		if v.Given() && !v.IsString() {
			v.Want("a string or an array of parts")
		}
		return v.Text()
	}
	var texts []string
	for _, item := range v.Items(MaxMessages) {
		part := item.Object()
		kind := part.Get("type").RequiredText()
		if text, ok := textOf(kind, part); ok {
			texts = append(texts, text.RequiredText())
		} else {
			RefusePart(item, kind)
		}
	}
	return strings.Join(texts, "\n")
}

// RefusePart fails the request for a part of a message that is not text.
func RefusePart(part field.Value, kind string) {
	part.Unsupported(fmt.Sprintf("its type is %.32q, and %s", kind, TextOnly))
}

// ReadArguments reads an earlier call's arguments: a string of JSON, or the object itself.
func ReadArguments(v field.Value) string {
	if v.IsObject() {
		return string(v.Raw())
	}
	return v.Text()
}

// A Function is a tool as chat templates know it.
type Function struct {
	Name        string          `json:"name"`
	Description string          `json:"description"` // some templates fail without it
	Parameters  json.RawMessage `json:"parameters"`
	Strict      bool            `json:"strict,omitzero"`
}

// ReadFunction reads a tool's definition, whose schema is in the named field.
func ReadFunction(o field.Object, schema string) Function {
	f := Function{
		Name: o.Get("name").ShortText(MaxName), Description: o.Get("description").Text(),
		Parameters: o.Get(schema).Object().Raw(), Strict: o.Get("strict").Bool(false),
	}
	if f.Parameters == nil {
		f.Parameters = json.RawMessage(`{"type":"object","properties":{}}`)
	}
	return f
}

// EncodeTools returns functions as [engine.Chat] takes them.
func EncodeTools(functions []Function) json.RawMessage {
	if len(functions) == 0 {
		return nil
	}
	type tool struct {
		Type     string   `json:"type"`
		Function Function `json:"function"`
	}
	tools := make([]tool, len(functions))
	for i, f := range functions {
		tools[i] = tool{"function", f}
	}
	return AppendJSON(nil, tools)
}

// NoBuiltInTools is the cure for a request that depends on a tool of OpenAI's or Anthropic's own, such as web search.
// Beside other tools such a one is only left out: agents offer them unasked, and a model is free not to call one.
const NoBuiltInTools = "there are no built-in tools here, so define the tool as a function and run it yourself"
