package engine

import (
	"encoding/json"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/gguf/testenv"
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

func TestWhatARequestMakesOfACallingModel(t *testing.T) {
	m := open(t, scriptedFile(t, agent), Options{})
	const thought, weather = "Two tools.|", `weather{"city": "Zürich"}`
	strict := []byte(strings.ReplaceAll(weatherTools, `"parameters"`, `"strict": true, "parameters"`))
	for _, c := range []struct {
		name    string
		chat    Chat
		request Request
		want    string
	}{
		{"strict tools", Chat{Tools: strict}, Request{}, agentsReply},
		{"one call", Chat{SingleCall: true}, Request{}, thought + "Let me see.|" + weather + "|tool_calls"},
		{"the limit in a call", Chat{}, Request{MaxTokens: new(15)}, thought + `Let me see.|weather{"city": "Z|length`},
		{"the limit before a name", Chat{}, Request{MaxTokens: new(12)}, thought + "Let me see.|length"},
		{"the limit after a call", Chat{}, Request{MaxTokens: new(20)}, thought + "Let me see.|" + weather + "|length"},
		{"the limit in reasoning", Chat{}, Request{MaxTokens: new(3)}, "Two||length"},
		{"stops in reasoning and calls", Chat{}, Request{Stop: []string{"tools", "city", "<tool_call>", "\n"}}, agentsReply},
		{"a stop in the text", Chat{}, Request{Stop: []string{"me s"}}, thought + "Let |stop"},
		{"a stop that does not come", Chat{}, Request{Stop: []string{"see.!"}}, agentsReply},
		{"a budget", Chat{ThinkingBudget: new(2)}, Request{}, "Two|" + strings.TrimPrefix(agentsReply, thought)},
		{"no effort", Chat{Effort: "none"}, Request{}, "|" + strings.TrimPrefix(agentsReply, thought)},
	} {
		if c.chat.Messages, c.request.Chat = say("Hi").Messages, &c.chat; c.chat.Tools == nil {
			c.chat.Tools = []byte(weatherTools)
		}
		if got := summary(collect(t, m, c.request)); got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", c.name, got, c.want)
		}
	}

	var scoredText []string
	for _, l := range collect(t, m, Request{Chat: askWithTools("Hi"), Logprobs: true}).Logprobs {
		scoredText = append(scoredText, string(l.Bytes))
	}
	if !slices.Equal(scoredText, []string{"Let me", " see."}) {
		t.Errorf("the logprobs are of %q", scoredText)
	}
	if raw := collect(t, m, Request{Prompt: "Hi"}); raw.Text != strings.Join(agent.Pieces, "") {
		t.Errorf("a raw prompt's reply was taken apart: %s", summary(raw))
	}
}

func TestMarkupOfControlTokens(t *testing.T) {
	template := string(must(os.ReadFile(testenv.Shared(t, "templates", "mistralai-Ministral-3-14B-Reasoning-2512.jinja"))))
	m := open(t, scriptedFile(t, enginetest.Script{
		Template: template, Control: []string{"[THINK]", "[/THINK]", "[TOOL_CALLS]", "[ARGS]"},
		Pieces: []string{"[THINK]", "Hm", "m.", "[/THINK]", "[TOOL_CALLS]", "clock", "[ARGS]", "{}"},
	}), Options{})
	c := askWithTools("Hi")
	c.ToolChoice.Mode, c.ThinkingBudget = ToolRequired, new(1)
	if got := collect(t, m, Request{Chat: c}); summary(got) != "Hm||clock{}|tool_calls" || len(got.Calls[0].ID) != 9 {
		t.Errorf("got %+v", got)
	}
}

func TestAModelOfRandomWeightsKeepsToItsToolChoice(t *testing.T) {
	m := open(t, randomFile(t, small, 1), Options{})
	valid := []string{`weather{"city":"Zürich"}`, `weather{"city":"Oslo"}`, "clock{}"}
	for seed := range uint64(6) {
		c := askWithTools("Hi")
		c.ToolChoice, c.SingleCall = ToolChoice{Mode: ToolRequired, Name: []string{"", "weather", "clock"}[seed%3]}, true
		got := collect(t, m, Request{Chat: c, Sampling: Sampling{Seed: &seed}})
		if got.Finish.Reason != CalledTools || len(got.Calls) != 1 || got.Text != "" {
			t.Fatalf("seed %d: %s", seed, summary(got))
		}
		call := got.Calls[0].Name + strings.Join(strings.Fields(got.Calls[0].Arguments), "")
		if !slices.Contains(valid, call) || !strings.HasPrefix(call, c.ToolChoice.Name) {
			t.Errorf("seed %d: %s", seed, summary(got))
		}
	}
}

func TestASchemaBindsTheAnswerAndNotTheThinking(t *testing.T) {
	script := enginetest.Script{Pieces: append(enginetest.Thought("No JSON", " here."), "Nor here.")}
	r := Request{Chat: say("Hi"), Format: &Format{Schema: []byte(`{"const": "yes"}`)}}
	if got := summary(collect(t, open(t, scriptedFile(t, script), Options{}), r)); got != `No JSON here.|"yes"|stop` {
		t.Errorf("got %s", got)
	}
}

func TestContinuingAMessage(t *testing.T) {
	m := open(t, scriptedFile(t, enginetest.Script{Pieces: []string{" so", "</think>", " on"}}), Options{})
	format := &Format{Grammar: `root ::= "It is" " so."`}
	continuing := func(message Message, format *Format) (*Stream, error) {
		message.Role = Assistant
		return m.Generate(t.Context(), Request{Chat: &Chat{Messages: append(say("Hi").Messages, message), Continue: true}, Format: format})
	}
	for want, stream := range map[string]*Stream{
		"| so</think> on|stop": must(continuing(Message{Content: "It is"}, nil)),
		" so|on|stop":          must(continuing(Message{Reasoning: "It is"}, nil)),
		"| so.|stop":           must(continuing(Message{Content: "It is"}, format)),
	} {
		if got := summary(must(stream.Collect())); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if _, err := continuing(Message{Content: "It was"}, format); err == nil || !strings.Contains(err.Error(), "does not begin as") {
		t.Errorf("a message that breaks its format: %v", err)
	}
}

func TestSpeculationChangesNeitherCallsNorBudgets(t *testing.T) {
	calling, thinking := askWithTools("Hi"), say("Hi")
	calling.ToolChoice.Mode, thinking.ThinkingBudget = ToolRequired, new(41)
	for _, c := range []struct {
		script enginetest.Script
		chat   *Chat
		want   string
	}{
		{enginetest.Script{Pieces: enginetest.Call("clock", "{}")}, calling, "||" + strings.Repeat("clock{}|", 8) + "length"},
		{enginetest.Script{Pieces: []string{"a", "b"}, Template: "<think>"}, thinking, strings.Repeat("ab", 20) + "a|abababa|length"},
	} {
		c.script.Loop = true
		r := newRig(t, RuntimeOptions{})
		m, accepted := r.load(scriptedFile(t, c.script), Options{}), 0
		for range 4 { // it guesses once it knows what a step costs
			stream := must(m.Generate(t.Context(), Request{Chat: c.chat, MaxTokens: new(56)}))
			for r.turn() {
			}
			got := must(stream.Collect())
			if accepted += got.Finish.DraftsAccepted; summary(got) != c.want {
				t.Errorf("got %s, want %s", summary(got), c.want)
			}
		}
		if accepted == 0 {
			t.Errorf("no guess was taken on the way to %s", c.want)
		}
	}
}
