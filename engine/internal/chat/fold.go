package chat

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/jinja"
)

// renderFolding renders the conversation with as few system messages folded into user turns as the template allows:
// none, those after the start, or all. Whether it refuses or drops one can depend on the rest of the conversation, so
// this is tried each time.
func (t *Template) renderFolding(c conversation) (jinja.Text, error) {
	h, given := t.habits(), c.Messages
	for _, keepFirst := range []bool{true, false} {
		if !slices.ContainsFunc(c.Messages, isSystem) {
			break
		}
		text, err := t.run(c, h)
		if overBudget(err) || err == nil && t.keepsSystem(c, h) {
			return text, err
		}
		c.Messages = fold(given, keepFirst)
	}
	return t.run(c, h)
}

func isSystem(m Message) bool { return m.Role == system }

// keepsSystem says whether every system message reaches the prompt. It renders numbered stand-ins, because a template
// may rewrite the real text, and the same words may come from another message.
func (t *Template) keepsSystem(c conversation, h habits) bool {
	const mark = "8675309" // digits survive escaping and changes of case
	c.Messages = slices.Clone(c.Messages)
	missing := map[string]bool{}
	for i, m := range c.Messages {
		if isSystem(m) && m.Content != "" {
			number := "_" + strconv.Itoa(i) + "_"
			c.Messages[i].Content, missing[number] = mark+number+mark, true
		}
	}
	text, err := t.run(c, h)
	for piece := range strings.SplitSeq(text.String(), mark) {
		delete(missing, piece)
	}
	return len(missing) == 0 || err != nil // it took the real text, and only objects to the stand-ins
}

// fold moves system messages into the user turns beside them, or makes user turns of them where there is none.
// With keepFirst, those at the start become one system message instead.
func fold(messages []Message, keepFirst bool) []Message {
	var folded []Message
	var texts [][]string // of each folded message, joined at the end to keep this linear
	add := func(m Message, merge bool) {
		if last := len(folded) - 1; merge && last >= 0 && folded[last].Role == m.Role {
			folded[last].Name = cmp.Or(folded[last].Name, m.Name)
			texts[last] = append(texts[last], m.Content)
		} else {
			folded, texts = append(folded, m), append(texts, []string{m.Content})
		}
	}
	var waiting []string
	flush := func() {
		for _, text := range waiting {
			add(Message{Role: user, Content: text}, true)
		}
		waiting = nil
	}
	for _, m := range messages {
		keepFirst = keepFirst && isSystem(m)
		switch {
		case keepFirst:
			add(m, true)
		case isSystem(m):
			waiting = append(waiting, m.Content)
		case m.Role == tool: // nothing may come between a call and its results
			add(m, false)
		default:
			merge := m.Role == user && len(waiting) > 0
			flush()
			add(m, merge)
		}
	}
	flush()
	for i := range folded {
		folded[i].Content = strings.Join(slices.DeleteFunc(texts[i], func(s string) bool { return s == "" }), "\n\n")
	}
	return folded
}
