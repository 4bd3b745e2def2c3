package openai

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
)

const noToolCalls = `the model's tool calls cannot be returned, so leave tools out or set tool_choice to "none"`

var lackingInChat = []api.Lack{
	{Field: "tool_choice", Harmless: []string{`"none"`, `"auto"`}, Cure: noToolCalls},
	{Field: "function_call", Harmless: []string{`"none"`, `"auto"`}, Cure: noToolCalls},
	{Field: "modalities", Harmless: []string{`["text"]`, "[]"}, Cure: textOnly},
	{Field: "audio", Cure: textOnly},
	{Field: "web_search_options", Cure: "the model cannot search, so leave it out"},
	{Field: "moderation", Cure: "nothing is moderated, so leave it out"},
}

// Chat answers /v1/chat/completions.
func Chat(_ context.Context, c *api.Call) (any, error) {
	body := c.Body
	for _, names := range [][2]string{{"tools", "tool_choice"}, {"functions", "function_call"}} {
		if tools := body.Get(names[0]); tools.Given() && !tools.Is("[]") && !body.Get(names[1]).Is(`"none"`) {
			tools.Unsupported(noToolCalls)
		}
	}
	api.Refuse(body, lackingInChat)

	request := api.ReadSettings(body)
	request.Chat = ReadChat(body)
	request.Logprobs = body.Get("logprobs").Bool(false)
	top := body.Get("top_logprobs")
	if request.TopLogprobs = readTopLogprobs(top); request.TopLogprobs > 0 && !request.Logprobs {
		top.Fail("needs logprobs to be true")
	}
	includeUsage := includesUsage(body)
	return &api.Generation{
		Model:   body.Get("model").Text(),
		Request: request,
		Stream:  body.Get("stream").Bool(false),
		Translate: func(lease api.Lease) api.Translator {
			return &chatReply{reply: newReply(lease, "chatcmpl-", "chat.completion.chunk", includeUsage), logprobs: request.Logprobs}
		},
	}, body.Err()
}

type chatReply struct {
	reply
	logprobs, begun bool
}

func (r *chatReply) AppendEvent(dst []byte, e engine.Event) []byte {
	if !r.begun {
		// The role waits for the first token, since clients take the first chunk for it when they measure latency.
		r.begun = true
		dst = append(dst, r.opening...)
		dst = append(dst, `{"index":0,"delta":{"role":"assistant","content":""},"logprobs":null,"finish_reason":null}`+chunkClosing...)
	}
	if e.Text != "" || len(e.Logprobs) > 0 {
		dst = append(append(dst, r.opening...), `{"index":0,"delta":{"content":`...)
		dst = append(gjson.AppendJSONString(dst, e.Text), `},"logprobs":`...)
		if r.logprobs {
			dst = api.AppendJSON(dst, chatLogprobsOf(e.Logprobs))
		} else {
			dst = append(dst, "null"...)
		}
		dst = append(dst, `,"finish_reason":null}`+chunkClosing...)
	}
	if e.Finish != nil {
		dst = r.appendEnd(dst, chatChoice{Delta: &struct{}{}, FinishReason: e.Finish.Reason}, e.Finish)
	}
	return dst
}

func (r *chatReply) Whole(whole engine.Reply) any {
	choice := chatChoice{Message: &chatMessage{Role: engine.Assistant, Content: whole.Text}, FinishReason: whole.Finish.Reason}
	if r.logprobs {
		choice.Logprobs = chatLogprobsOf(whole.Logprobs)
	}
	return r.whole("chat.completion", choice, &whole.Finish)
}

type chatChoice struct {
	Index        int                 `json:"index"`
	Message      *chatMessage        `json:"message,omitzero"`
	Delta        *struct{}           `json:"delta,omitzero"`
	Logprobs     *chatLogprobs       `json:"logprobs"`
	FinishReason engine.FinishReason `json:"finish_reason"`
}

type chatMessage struct {
	Role    engine.Role `json:"role"`
	Content string      `json:"content"`
	Refusal *string     `json:"refusal"`
}
