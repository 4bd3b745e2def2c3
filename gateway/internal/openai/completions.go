package openai

import (
	"context"
	"slices"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// Completions answers /v1/completions.
func Completions(_ context.Context, c *api.Call) (any, error) {
	body := c.Body
	api.Refuse(body, []api.Lack{noProbs})
	request := api.ReadSettings(body)
	if logprobs := body.Get("logprobs"); logprobs.IsBool() { // clients that share code with chat send these
		request.Logprobs = logprobs.Bool(false)
	} else {
		request.Logprobs, request.TopLogprobs = logprobs.Given(), api.ReadTopLogprobs(logprobs)
	}
	echo := body.Get("echo").Bool(false)
	request.PromptLogprobs = echo && request.Logprobs
	prompts := api.ReadPrompts(body.Get("prompt"), request)
	readSuffix(body.Get("suffix"), prompts, echo)

	r := &textReply{reply: newReply(body, api.ReadChoices(body, prompts...)), echo: echo}
	r.choices = make([]textProgress, len(r.requests))
	return c.Generate(r.requests, func(lease api.Lease) api.Translator {
		r.accept(lease, "cmpl-", "text_completion")
		return r
	})
}

// readSuffix makes each prompt the text before a gap, if there is any after it.
func readSuffix(v field.Value, prompts []engine.Request, echo bool) {
	suffix := v.Text()
	if suffix == "" {
		return
	}
	for i, r := range prompts {
		if echo || r.Tokens != nil {
			v.Fail("needs a prompt that is text, and no echo")
		}
		prompts[i].Infill = &engine.Infill{Prefix: r.Prompt, Suffix: suffix}
	}
}

type textReply struct {
	reply
	echo    bool
	choices []textProgress
}

// A textProgress is how far a choice has got.
type textProgress struct {
	prompt []engine.TokenLogprob // gathered, until the reply begins
	offset int                   // characters in the tokens reported so far
}

func (r *textReply) AppendEvent(dst []byte, choice int, e engine.Event) []byte {
	if len(e.PromptLogprobs) > 0 {
		r.choices[choice].prompt = append(r.choices[choice].prompt, e.PromptLogprobs...)
		return dst
	}
	if text, logprobs := r.next(choice, e); text != "" || logprobs != nil && len(logprobs.Tokens) > 0 {
		dst = gjson.AppendJSONString(append(r.appendOpening(dst, choice), `"text":`...), text)
		if dst = append(dst, `,"logprobs":`...); logprobs != nil {
			dst = api.AppendJSON(dst, logprobs)
		} else {
			dst = append(dst, "null"...)
		}
		dst = append(dst, chunkClosing...)
	}
	if e.Finish != nil {
		dst = r.appendEnd(dst, choice, textChoice{Index: choice, FinishReason: e.Finish.Reason}, e.Finish)
	}
	return dst
}

func (r *textReply) Whole(replies []engine.Reply) any {
	return r.whole("text_completion", replies, func(choice int, whole *engine.Reply) any {
		r.choices[choice].prompt = whole.PromptLogprobs
		text, logprobs := r.next(choice, engine.Event{Text: whole.Text, Logprobs: whole.Logprobs, Finish: &whole.Finish})
		return textChoice{choice, text, logprobs, whole.Finish.Reason}
	})
}

// next returns what an event adds to a choice, after the prompt if that is due.
func (r *textReply) next(choice int, e engine.Event) (text string, logprobs *textLogprobs) {
	request, progress := &r.requests[choice], &r.choices[choice]
	echoes := r.begins(choice) && r.echo
	if echoes {
		if text = request.Prompt; request.Tokens != nil {
			text, _ = r.lease.Vocabulary.Detokenize(request.Tokens) // the engine has taken them
		}
	}
	if !request.Logprobs {
		return text + e.Text, nil
	}
	tokens := e.Logprobs
	if echoes {
		// A BOS that the tokenizer added is among the tokens, but takes no room in the text.
		progress.offset = utf8.RuneCountInString(text)
		for _, token := range progress.prompt {
			progress.offset -= characters(token.Bytes)
		}
		tokens, progress.prompt = append(progress.prompt, tokens...), nil
	}
	if r.echo && e.Finish != nil && e.Finish.End != nil {
		// Evaluation harnesses ask for one token and drop the last entry, so it must be there even if it ends the text.
		tokens = append(slices.Clip(tokens), *e.Finish.End)
	}
	logprobs = textLogprobsOf(tokens, &progress.offset)
	if echoes {
		logprobs.Logprobs[0], logprobs.Top[0] = nil, nil // nothing predicts the first token
	}
	return text + e.Text, logprobs
}

type textChoice struct {
	Index        int                 `json:"index"`
	Text         string              `json:"text"`
	Logprobs     *textLogprobs       `json:"logprobs"`
	FinishReason engine.FinishReason `json:"finish_reason"`
}

type textLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []*float64           `json:"token_logprobs"`
	Top      []map[string]float64 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

// textLogprobsOf counts offsets in characters from *offset, and moves that past the tokens.
func textLogprobsOf(tokens []engine.TokenLogprob, offset *int) *textLogprobs {
	n := len(tokens)
	l := &textLogprobs{make([]string, n), make([]*float64, n), make([]map[string]float64, n), make([]int, n)}
	for i, token := range api.LogprobsOf(tokens) {
		l.Tokens[i], l.Logprobs[i], l.Offsets[i] = token.Token, new(token.Logprob), max(*offset, 0)
		// The specification always includes the token that was drawn. Of two tokens with one text, the likelier stays.
		l.Top[i] = map[string]float64{token.Token: token.Logprob}
		for _, top := range slices.Backward(token.Top) {
			l.Top[i][top.Token] = top.Logprob
		}
		*offset += characters(tokens[i].Bytes)
	}
	return l
}

// characters counts those that begin in a token.
func characters(token []byte) (n int) {
	for _, b := range token {
		if utf8.RuneStart(b) {
			n++
		}
	}
	return n
}
