package markup

import (
	"slices"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/sample"
)

// insist writes the parts of a reply, moving on to the next part whenever the budget has taken over.
func (s *subject) insist(t *testing.T, b *Budget, parts ...string) string {
	t.Helper()
	var ids []int32
	logits := make([]float32, s.Len())
	for _, part := range parts {
		for wanted := s.written(part); len(wanted) > 0 || len(b.forced) > 0; {
			clear(logits)
			if err := b.Mask(logits); err != nil {
				t.Fatal(err)
			}
			id := int32(slices.Index(logits, 0))
			if len(wanted) > 0 && logits[wanted[0]] != sample.Ban {
				id, wanted = wanted[0], wanted[1:]
			} else {
				wanted = nil
			}
			if err := b.Accept(id); err != nil {
				t.Fatal(err)
			}
			ids = append(ids, id)
		}
	}
	return s.decode(ids)
}

func TestABudgetClosesTheBlock(t *testing.T) {
	const analysis, next = "<|channel|>analysis<|message|>", "<|end|><|start|>assistant"
	yes := must(grammar.Compile(grammar.Literal("yes")))
	for _, c := range []struct {
		name, template string
		format         *grammar.Grammar
		parts          []string
		want           string
	}{
		{"too long", "Qwen3-0.6B", nil, []string{"\n<think>abcdef", "answer"}, "\n<think>abc</think>answer"},
		{"short enough", "Qwen3-0.6B", nil, []string{"<think>a</think>a long answer"}, "<think>a</think>a long answer"},
		{"opened by the prompt", "Qwen3.5", nil, []string{"abcdef", "answer"}, "abc</think>answer"},
		{"within a character", "Qwen3.5", nil, []string{"ab日本"}, "ab日</think>"},
		{"a second block", "Qwen3.5", nil, []string{"abcd", "<think>e"}, "abc</think><think></think>"},
		{"a tag in the answer", "Qwen3-0.6B", nil, []string{"Say <think>abcdef"}, "Say <think>abcdef"},
		{"with a format", "Qwen3.5", yes, []string{"abcdef", "yes"}, "abc</think>yes"},
		{"a closing that has begun", "gpt-oss", nil, []string{analysis + "ab<|end|>"}, analysis + "ab" + next},
		{
			"a second message", "gpt-oss", nil, []string{analysis + "abcd", analysis + "e"},
			analysis + "abc" + next + analysis + next + "<|channel|>final<|message|>",
		},
	} {
		s, r := published(t, c.template), ask("")
		r.Budget = new(3)
		plan := s.plan(t, r, c.format)
		var matcher *grammar.Matcher
		if c.format != nil {
			matcher = plan.Grammar.Start(s.trie)
		}
		if got := s.insist(t, plan.Budget(matcher), c.parts...); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func TestABudgetAllocatesNothing(t *testing.T) {
	s, r := published(t, "Qwen3.5"), ask("")
	r.Budget = new(1000)
	b, logits, token := s.plan(t, r, nil).Budget(nil), make([]float32, s.Len()), s.written("<tool_call>")[0]
	if n := testing.AllocsPerRun(100, func() { _, _ = b.Mask(logits), b.Accept(token) }); n > 0 || b.left > 900 {
		t.Errorf("%v allocations a token, with %d tokens left", n, b.left)
	}
}
