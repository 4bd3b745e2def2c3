package anthropic

import (
	"cmp"
	"regexp"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// billingHeader opens Claude Code's system prompt and differs in every request, which would defeat the prefix cache.
var billingHeader = regexp.MustCompile(`^x-anthropic-billing-header:(?:[ \t]*[\w-]+=[^;\s]*;?)*\s*`)

func readChat(body field.Object) *engine.Chat {
	chat := api.NewChat(body)
	var t api.Transcript
	system := api.ReadContent(body.Get("system"), textOf)
	if system = system[len(billingHeader.FindString(system)):]; system != "" {
		t.Add(engine.Message{Role: engine.System, Content: system})
	}
	messages, count := body.Get("messages"), 0
	for _, message := range messages.Items(api.MaxMessages) {
		readMessage(message.Object(), &t)
		count++
	}
	if chat.Messages = t.Messages(); count == 0 || len(chat.Messages) == 0 {
		messages.Fail("must be an array of at least one message")
		return chat
	}
	last := chat.Messages[len(chat.Messages)-1]
	chat.Continue = last.Role == engine.Assistant && len(last.ToolCalls) == 0
	readThinking(body, chat)
	readTools(body, chat)
	return chat
}

// readMessage adds a message, and before it one for each tool result that it holds.
func readMessage(message field.Object, t *api.Transcript) {
	m := engine.Message{Role: api.ReadRole(message.Get("role"), "user", "assistant", "system")}
	content := message.Get("content")
	if !content.IsArray() {
		m.Content = api.ReadContent(content, textOf)
		t.Add(m)
		return
	}
	var texts, thoughts []string
	hasResults := false
	for _, item := range content.Items(api.MaxMessages) {
		block := item.Object()
		kind := block.Get("type").RequiredText()
		if author, bound := authors[kind]; bound && author != m.Role {
			item.Fail("is a %s block, which belongs in a message whose role is %s", kind, author)
		}
		switch kind {
		case "thinking":
			thoughts = append(thoughts, block.Get("thinking").Text())
		case "redacted_thinking": // only Anthropic can read it
		case "tool_use":
			m.ToolCalls = append(m.ToolCalls, engine.ToolCall{
				ID: block.Get("id").Text(), Name: block.Get("name").RequiredText(), Arguments: api.ReadArguments(block.Get("input")),
			})
		case "tool_result":
			t.Add(readResult(block))
			hasResults = true
		default:
			if text, ok := textOf(kind, block); ok {
				texts = append(texts, text.RequiredText())
			} else {
				api.RefusePart(item, kind)
			}
		}
	}
	m.Content, m.Reasoning = strings.Join(texts, "\n"), strings.Join(thoughts, "\n")
	if m.Content != "" || !hasResults {
		t.Add(m)
	}
}

// authors has the blocks that only one role may send.
var authors = map[string]engine.Role{"thinking": engine.Assistant, "tool_use": engine.Assistant, "tool_result": engine.User}

func readResult(block field.Object) engine.Message {
	m := engine.Message{Role: engine.Tool, ToolCallID: block.Get("tool_use_id").Text(), Content: api.ReadContent(block.Get("content"), textOf)}
	if block.Get("is_error").Bool(false) {
		m.Content = "Error: " + m.Content // templates have no other place for it
	}
	return m
}

func textOf(kind string, block field.Object) (field.Value, bool) {
	switch kind {
	case "document":
		source := block.Get("source").Object()
		return source.Get("data"), source.Get("type").Is(`"text"`)
	case "tool_reference": // the result of a client's own tool search
		return block.Get("tool_name"), true
	default:
		return block.Get("text"), kind == "text"
	}
}

const noThinking = "none"

// readThinking turns thinking off unless the request asks for it, as Anthropic does.
func readThinking(body field.Object, chat *engine.Chat) {
	thinking := body.Get("thinking").Object()
	effort := api.ReadEffort(body.Get("output_config").Object().Get("effort"))
	switch kind := api.ReadWord(thinking.Get("type"), "enabled", "adaptive", "between_tools", "disabled"); {
	case kind != "" && kind != "disabled":
		chat.Effort = cmp.Or(effort, "medium")
		chat.ThinkingBudget = cmp.Or(api.ReadCount(thinking.Get("budget_tokens")), chat.ThinkingBudget)
	case kind == "disabled", chat.TemplateArgs == nil && chat.ThinkingBudget == nil: // else llama-server's fields decide
		chat.Effort = noThinking
	}
}

func readTools(body field.Object, chat *engine.Chat) {
	var functions []api.Function
	builtIn := map[string]field.Value{}
	for _, item := range body.Get("tools").Items(api.MaxTools) {
		if tool := item.Object(); cmp.Or(tool.Get("type").Text(), "custom") == "custom" {
			functions = append(functions, api.ReadFunction(tool, "input_schema"))
		} else {
			builtIn[tool.Get("name").Text()] = item
		}
	}
	choice := body.Get("tool_choice").Object()
	switch api.ReadWord(choice.Get("type"), "auto", "any", "tool", "none") {
	case "any":
		chat.ToolChoice.Mode = engine.ToolRequired
	case "none":
		chat.ToolChoice.Mode = engine.ToolNone
	case "tool":
		chat.ToolChoice.Name = choice.Get("name").RequiredText()
		if tool, chosen := builtIn[chat.ToolChoice.Name]; chosen {
			tool.Unsupported(api.NoBuiltInTools)
		}
	}
	if len(builtIn) > 0 && len(functions) == 0 && chat.ToolChoice.Mode != engine.ToolNone {
		body.Get("tools").Unsupported(api.NoBuiltInTools)
	}
	chat.Tools, chat.SingleCall = api.EncodeTools(functions), choice.Get("disable_parallel_tool_use").Bool(false)
}
