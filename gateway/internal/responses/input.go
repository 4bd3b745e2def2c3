package responses

import (
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

func readChat(body field.Object) (*engine.Chat, *toolbox) {
	chat, tools := api.NewChat(body), readTools(body.Get("tools"))
	chat.Effort = api.ReadEffort(body.Get("reasoning").Object().Get("effort"))
	var t api.Transcript
	if instructions := body.Get("instructions").Text(); instructions != "" {
		t.Add(engine.Message{Role: engine.System, Content: instructions})
	}
	input := body.Get("input")
	switch {
	case input.IsString():
		t.Add(engine.Message{Role: engine.User, Content: input.Text()})
	case input.IsArray():
		for _, item := range input.Items(api.MaxMessages) {
			readItem(item.Object(), &t, tools)
		}
	case input.Given():
		input.Want("a string or an array of items")
	}
	if chat.Messages = t.Messages(); len(chat.Messages) == 0 {
		input.Fail("must be a string, or an array of at least one message")
	}
	tools.offer(body, chat)
	return chat, tools
}

func readItem(item field.Object, t *api.Transcript, tools *toolbox) {
	kind := item.Get("type").Text()
	if kind == "" && !item.Get("role").Given() && item.Get("id").Given() {
		kind = "item_reference"
	}
	switch kind {
	case "", "message":
		role := api.ReadRole(item.Get("role"), "system", "developer", "user", "assistant")
		t.Add(engine.Message{Role: role, Content: api.ReadContent(item.Get("content"), textOf)})
	case "reasoning":
		if thought := readReasoning(item); thought != "" {
			t.Add(engine.Message{Role: engine.Assistant, Reasoning: thought})
		}
	case functionCall, customCall:
		call := engine.ToolCall{ID: item.Get("call_id").Text(), Name: flatName(item), Arguments: api.ReadArguments(item.Get("arguments"))}
		if kind == customCall {
			call.Arguments = string(api.AppendJSON(nil, map[string]string{customParameter: item.Get("input").Text()}))
		}
		t.Add(engine.Message{Role: engine.Assistant, ToolCalls: []engine.ToolCall{call}})
	case functionCall + "_output", customCall + "_output":
		t.Add(engine.Message{Role: engine.Tool, ToolCallID: item.Get("call_id").Text(), Content: api.ReadContent(item.Get("output"), textOf)})
	case "additional_tools":
		tools.addAll(item.Get("tools"))
	case "item_reference":
		item.Unsupported(stateless)
	default:
		item.Unsupported(fmt.Sprintf("its type is %.32q, so leave it out: only messages, reasoning, and calls of "+
			"functions and custom tools with their outputs are read", kind))
	}
}

func textOf(kind string, part field.Object) (field.Value, bool) {
	return part.Get("text", "refusal"), kind == "text" || kind == "refusal" || strings.HasSuffix(kind, "_text")
}

// readReasoning returns the fullest form of the reasoning that the client has kept.
func readReasoning(item field.Object) string {
	if thought := api.ReadContent(item.Get("content"), textOf); thought != "" {
		return thought
	}
	if encoded, ours := strings.CutPrefix(item.Get("encrypted_content").Text(), sealPrefix); ours {
		if thought, err := base64.StdEncoding.DecodeString(encoded); err == nil {
			return strings.ToValidUTF8(string(thought), "\ufffd")
		}
	}
	return api.ReadContent(item.Get("summary"), textOf)
}

const sealPrefix = "plain:"

// seal makes the encrypted_content that some clients send back in place of the reasoning. It hides nothing, as the
// client gets the text as well.
func seal(thought string) string {
	return sealPrefix + base64.StdEncoding.EncodeToString([]byte(thought))
}
