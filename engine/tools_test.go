package engine

import (
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/enginetest"
)

const weatherTools = `[
	{"type": "function", "function": {"name": "weather", "parameters": {
		"type": "object", "properties": {"city": {"enum": ["Zürich", "Oslo"]}}, "required": ["city"]}}},
	{"type": "function", "function": {"name": "clock"}}]`

func askWithTools(texts ...string) *Chat {
	c := say(texts...)
	c.Tools = []byte(weatherTools)
	return c
}

// agent thinks, speaks and makes two calls. It answers once it has a result.
var agent = enginetest.Script{
	Pieces: slices.Concat(
		enginetest.Thought("Two", " tools."), []string{"Let me", " see.", "\n"},
		enginetest.Call("weather", `{"city": "Z`, "\xc3", "\xbcrich", `"}`), []string{"\n"}, enginetest.Call("clock", "{}")),
	AfterResult: []string{"Sunny", "."},
}

// summary writes a reply's parts on one line.
func summary(r Reply) string {
	parts := []string{r.Reasoning, r.Text}
	for _, call := range r.Calls {
		parts = append(parts, call.Name+call.Arguments)
	}
	return strings.Join(append(parts, string(r.Finish.Reason)), "|")
}

const agentsReply = `Two tools.|Let me see.|weather{"city": "Zürich"}|clock{}|tool_calls`

func TestAToolRoundTrip(t *testing.T) {
	m := open(t, scriptedFile(t, agent), Options{})
	c := askWithTools("Hi")
	var events []Event
	for event, err := range must(m.Generate(t.Context(), Request{Chat: c})).Events() {
		if call := must(event, err).Call; call != nil && call.ID != "" {
			call.ID = call.ID[:len("call_")]
		}
		if event.Finish != nil {
			event.Finish = &Finish{Reason: event.Finish.Reason, ReasoningTokens: event.Finish.ReasoningTokens}
		}
		events = append(events, event)
	}
	want := []Event{
		{Reasoning: "Two"}, {Reasoning: " tools."}, {Text: "Let me"}, {Text: " see."},
		{Call: &CallDelta{ID: "call_", Name: "weather"}},
		{Call: &CallDelta{Arguments: `{"city": "Z`}}, {Call: &CallDelta{Arguments: "ürich"}}, {Call: &CallDelta{Arguments: `"}`}},
		{Call: &CallDelta{Index: 1, ID: "call_", Name: "clock"}}, {Call: &CallDelta{Index: 1, Arguments: "{}"}},
		{Finish: &Finish{Reason: CalledTools, ReasoningTokens: 4}},
	}
	if !reflect.DeepEqual(events, want) {
		t.Errorf("got %s\nwant %s", asJSON(events), asJSON(want))
	}

	first := collect(t, m, Request{Chat: c})
	if summary(first) != agentsReply || first.Calls[0].ID == first.Calls[1].ID {
		t.Fatalf("got %+v", first)
	}
	c.Messages = append(c.Messages,
		Message{Role: Assistant, Content: first.Text, ToolCalls: first.Calls},
		Message{Role: Tool, ToolCallID: first.Calls[0].ID, Content: "sun"})
	if got := summary(collect(t, m, Request{Chat: c})); got != "|Sunny.|stop" {
		t.Errorf("after the result: %s", got)
	}
}

func asJSON(value any) []byte { return must(json.Marshal(value)) }
