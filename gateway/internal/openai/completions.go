package openai

import (
	"context"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

var lackingInCompletions = []api.Lack{
	{Field: "suffix", Harmless: []string{`""`}, Cure: "write the model's fill-in-the-middle tokens into the prompt"},
}

// Completions answers /v1/completions.
func Completions(_ context.Context, c *api.Call) (any, error) {
	body := c.Body
	api.Refuse(body, lackingInCompletions)
	request := api.ReadSettings(body)
	request.Prompt, request.Tokens = readPrompt(body.Get("prompt"))
	if logprobs := body.Get("logprobs"); logprobs.IsBool() { // clients that share code with chat send these
		request.Logprobs = logprobs.Bool(false)
	} else {
		request.Logprobs, request.TopLogprobs = logprobs.Given(), readTopLogprobs(logprobs)
	}
	includeUsage := includesUsage(body)
	return &api.Generation{
		Model:   body.Get("model").Text(),
		Request: request,
		Stream:  body.Get("stream").Bool(false),
		Translate: func(lease api.Lease) api.Translator {
			return &textReply{reply: newReply(lease, "cmpl-", "text_completion", includeUsage), logprobs: request.Logprobs}
		},
	}, body.Err()
}

// readPrompt reads text or token ids, alone or as the only prompt of an array.
func readPrompt(v field.Value) (text string, tokens []engine.Token) {
	prompt := v
	if v.IsArray() {
		for i, item := range v.Items(api.MaxTokenIDs) {
			if i > 0 {
				v.Unsupported("it holds several prompts, so send one request for each")
			} else if item.IsNumber() {
				break
			}
			prompt = item
		}
	}
	if prompt.IsString() {
		return prompt.Text(), nil
	}
	if !prompt.IsArray() {
		prompt.Want("a string or an array of token ids")
	}
	if tokens = api.ReadTokens(prompt); len(tokens) == 0 {
		prompt.Fail("must hold at least one token id")
	}
	return "", tokens
}

type textReply struct {
	reply
	logprobs bool
	offset   int // characters in the tokens reported so far
}

func (r *textReply) AppendEvent(dst []byte, e engine.Event) []byte {
	if e.Text != "" || len(e.Logprobs) > 0 {
		dst = append(append(dst, r.opening...), `{"index":0,"text":`...)
		dst = append(gjson.AppendJSONString(dst, e.Text), `,"logprobs":`...)
		if r.logprobs {
			dst = api.AppendJSON(dst, textLogprobsOf(e.Logprobs, &r.offset))
		} else {
			dst = append(dst, "null"...)
		}
		dst = append(dst, `,"finish_reason":null}`+chunkClosing...)
	}
	if e.Finish != nil {
		dst = r.appendEnd(dst, textChoice{FinishReason: e.Finish.Reason}, e.Finish)
	}
	return dst
}

func (r *textReply) Whole(whole engine.Reply) any {
	choice := textChoice{Text: whole.Text, FinishReason: whole.Finish.Reason}
	if r.logprobs {
		choice.Logprobs = textLogprobsOf(whole.Logprobs, &r.offset)
	}
	return r.whole("text_completion", choice, &whole.Finish)
}

type textChoice struct {
	Index        int                 `json:"index"`
	Text         string              `json:"text"`
	Logprobs     *textLogprobs       `json:"logprobs"`
	FinishReason engine.FinishReason `json:"finish_reason"`
}
