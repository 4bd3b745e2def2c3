package openai

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

const textOnly = "models here read and write text only, so leave images, audio and files out"

var lackingInTemplates = []api.Lack{
	{Field: "add_generation_prompt", Harmless: []string{"true"}, Cure: "the assistant's turn is always opened, so leave it out"},
	{Field: "continue_final_message", Harmless: []string{"false"}, Cure: "render the chat with /apply-template and continue it with /v1/completions"},
	{Field: "chat_template", Harmless: []string{`""`}, Cure: "start the server with --chat-template-file"},
}

// ReadChat reads what a chat template is given.
func ReadChat(body field.Object) *engine.Chat {
	api.Refuse(body, lackingInTemplates)
	chat := &engine.Chat{TemplateArgs: readTemplateArgs(body)}
	messages := body.Get("messages")
	for _, message := range messages.Items(api.MaxMessages) {
		chat.Messages = append(chat.Messages, readMessage(message))
	}
	if len(chat.Messages) == 0 {
		messages.Fail("must be an array of at least one message")
	}
	// Hiding the tools is how a model is kept from calling them.
	if tools := body.Get("tools"); tools.Given() && !tools.Is("[]") && !body.Get("tool_choice").Is(`"none"`) {
		if !tools.IsArray() {
			tools.Want("an array")
		}
		chat.Tools = tools.Raw()
	}
	return chat
}

// readTemplateArgs passes reasoning_effort to the template as llama-server does, beneath chat_template_kwargs.
func readTemplateArgs(body field.Object) json.RawMessage {
	args := map[string]any{}
	if effort := body.Get("reasoning_effort").Text(); effort == "none" {
		args["enable_thinking"] = false
	} else if effort != "" {
		args["reasoning_effort"] = effort
	}
	for name, value := range body.Get("chat_template_kwargs").Members(field.MaxMembers) {
		args[name] = value.Raw()
	}
	if len(args) == 0 {
		return nil
	}
	return api.AppendJSON(nil, args)
}

func readMessage(v field.Value) engine.Message {
	o := v.Object()
	m := engine.Message{
		Role:       readRole(o.Get("role")),
		Content:    readContent(o.Get("content", "refusal")),
		Name:       o.Get("name").Text(),
		Reasoning:  o.Get("reasoning_content").Text(),
		ToolCallID: o.Get("tool_call_id").Text(),
	}
	if audio := o.Get("audio"); audio.Given() {
		audio.Unsupported(textOnly)
	}
	for _, item := range o.Get("tool_calls").Items(api.MaxMessages) {
		call := item.Object()
		if custom := call.Get("custom"); custom.Given() {
			custom.Unsupported("chat templates know only function calls, so send it as one")
		}
		m.ToolCalls = append(m.ToolCalls, readCall(call.Get("id").Text(), call.Get("function")))
	}
	if call := o.Get("function_call"); call.Given() {
		m.ToolCalls = append(m.ToolCalls, readCall("", call))
	}
	return m
}

func readRole(v field.Value) engine.Role {
	switch role := engine.Role(v.RequiredText()); role {
	case engine.System, engine.User, engine.Assistant, engine.Tool:
		return role
	case "developer":
		return engine.System
	case "function":
		return engine.Tool
	default:
		v.Fail("must be system, developer, user, assistant or tool, not %.32q", role)
		return ""
	}
}

// readContent joins a message's parts with newlines, as llama-server does.
func readContent(v field.Value) string {
	if !v.IsArray() {
		if v.Given() && !v.IsString() {
			v.Want("a string or an array of parts")
		}
		return v.Text()
	}
	var texts []string
	for _, item := range v.Items(api.MaxMessages) {
		part := item.Object()
		switch kind := part.Get("type").RequiredText(); kind {
		case "text", "refusal":
			texts = append(texts, part.Get(kind).RequiredText())
		default:
			item.Unsupported(fmt.Sprintf("its type is %.32q, and %s", kind, textOnly))
		}
	}
	return strings.Join(texts, "\n")
}

func readCall(id string, v field.Value) engine.ToolCall {
	function := v.Object()
	call := engine.ToolCall{ID: id, Name: function.Get("name").RequiredText()}
	// The specification has a string of JSON here, but clients also send the object itself.
	if arguments := function.Get("arguments"); arguments.IsObject() {
		call.Arguments = string(arguments.Raw())
	} else {
		call.Arguments = arguments.Text()
	}
	return call
}
