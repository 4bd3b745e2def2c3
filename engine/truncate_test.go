package engine

import (
	"fmt"
	"strings"
	"testing"
)

func TestAnAgentsTurnLosesItsOldestCallsWithTheirResults(t *testing.T) {
	const context = 4000
	m := open(t, echoFile(t, "{% for m in messages %}{{ m.content }};{% endfor %}"), Options{Context: context, Truncate: true})
	c := Chat{Messages: []Message{{Role: System, Content: "rules"}, {Role: User, Content: "hello"}, {Role: Assistant, Content: "hi"}, {Role: User, Content: "task"}}}
	result := Message{Role: Tool, Content: "found" + strings.Repeat(".", 60)}
	truncated, cold := 0, 0
	for round := range 36 {
		c.Messages = append(c.Messages,
			Message{Role: Assistant, Content: fmt.Sprint("call ", round), ToolCalls: []ToolCall{{ID: "1", Name: "f", Arguments: "{}"}}},
			result, result)
		request := Request{Chat: &c, MaxTokens: new(1)}
		finish, whole := collect(t, m, request).Finish, must(m.Render(t.Context(), c))
		if finish.PromptTokens+finish.DroppedTokens != len(whole) || finish.PromptTokens < min(len(whole), context/2) {
			t.Fatalf("round %d: %+v for %d tokens", round, finish, len(whole))
		}
		if finish.DroppedTokens == 0 {
			continue
		}
		kept := must(m.Vocabulary().Detokenize(promptOf(t, m, request)))
		if rest, ok := strings.CutPrefix(kept, "rules;task;"); !ok || !strings.HasPrefix(rest, "call") || !strings.HasSuffix(whole, rest) {
			t.Fatalf("round %d: kept %q", round, kept)
		}
		if truncated++; finish.CachedTokens < finish.PromptTokens/2 {
			cold++
		}
	}
	if truncated < 15 || cold > truncated/3 {
		t.Errorf("%d of %d truncated rounds missed the cache", cold, truncated)
	}
}
