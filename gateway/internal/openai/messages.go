package openai

import (
	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// ReadChat reads what a chat template is given.
func ReadChat(body field.Object) *engine.Chat {
	chat := api.NewChat(body)
	chat.Effort = api.ReadEffort(body.Get("reasoning_effort"))
	messages := body.Get("messages")
	for _, message := range messages.Items(api.MaxMessages) {
		chat.Messages = append(chat.Messages, readMessage(message))
	}
	if len(chat.Messages) == 0 {
		messages.Fail("must be an array of at least one message")
		return chat
	}
	chat.Continue = readContinue(body, chat.Messages[len(chat.Messages)-1])
	readTools(body, chat)
	return chat
}

// readContinue has an assistant's final message continued unless told not to, as llama-server does.
func readContinue(body field.Object, last engine.Message) bool {
	opens := body.Get("add_generation_prompt")
	unfinished := last.Role == engine.Assistant && len(last.ToolCalls) == 0
	continues := body.Get("continue_final_message").Bool(unfinished && !opens.Bool(false))
	switch {
	case opens.Bool(!continues) != continues:
	case continues:
		opens.Fail("cannot be true together with continue_final_message")
	default:
		opens.Unsupported("a reply either opens a turn or continues an assistant's final message, so leave it out")
	}
	return continues
}

func readMessage(v field.Value) engine.Message {
	o := v.Object()
	m := engine.Message{
		Role:       api.ReadRole(o.Get("role"), "system", "developer", "user", "assistant", "tool", "function"),
		Content:    api.ReadContent(o.Get("content", "refusal"), textOf),
		Name:       o.Get("name").Text(),
		Reasoning:  o.Get("reasoning_content", "reasoning").Text(),
		ToolCallID: o.Get("tool_call_id").Text(),
	}
	if audio := o.Get("audio"); audio.Given() {
		audio.Unsupported(api.TextOnly)
	}
	for _, item := range o.Get("tool_calls").Items(api.MaxMessages) {
		call := item.Object()
		if custom := call.Get("custom"); custom.Given() {
			custom.Unsupported(onlyFunctions)
		}
		m.ToolCalls = append(m.ToolCalls, readCall(call.Get("id").Text(), call.Get("function").Object()))
	}
	if call := o.Get("function_call"); call.Given() {
		m.ToolCalls = append(m.ToolCalls, readCall("", call.Object()))
	}
	return m
}

func textOf(kind string, part field.Object) (field.Value, bool) {
	return part.Get(kind), kind == "text" || kind == "refusal"
}

func readCall(id string, function field.Object) engine.ToolCall {
	return engine.ToolCall{ID: id, Name: function.Get("name").RequiredText(), Arguments: api.ReadArguments(function.Get("arguments"))}
}
