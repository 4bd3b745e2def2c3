// Package openai speaks OpenAI's Chat Completions, Completions and Models APIs, with llama-server's extra fields.
package openai

import (
	"crypto/rand"
	"net/http"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// Errors returns OpenAI's shape for failures.
func Errors() api.ErrorShape {
	return api.ErrorShape{Body: func(e *api.Error) any {
		detail := errorDetail{Message: e.Message, Type: "invalid_request_error", Code: e.Code}
		switch {
		case e.Status >= http.StatusInternalServerError:
			detail.Type = "server_error"
		case e.Status == http.StatusTooManyRequests:
			detail.Type = "rate_limit_error"
		}
		if e.Field != "" {
			detail.Param = &e.Field
		}
		return map[string]any{"error": detail}
	}}
}

type errorDetail struct {
	Message string  `json:"message"`
	Type    string  `json:"type"`
	Param   *string `json:"param"`
	Code    string  `json:"code"`
}

// An envelope is a whole reply or one chunk, of either kind of completion.
type envelope struct {
	ID      string       `json:"id"`
	Object  string       `json:"object"`
	Created int64        `json:"created"`
	Model   string       `json:"model"`
	Choices []any        `json:"choices,omitzero"`
	Usage   *usage       `json:"usage,omitzero"`
	Timings *api.Timings `json:"timings,omitzero"`
}

type usage struct {
	PromptTokens     int `json:"prompt_tokens"`
	CompletionTokens int `json:"completion_tokens"`
	TotalTokens      int `json:"total_tokens"`
	PromptDetails    struct {
		CachedTokens int `json:"cached_tokens"`
	} `json:"prompt_tokens_details"`
}

func usageOf(f *engine.Finish) *usage {
	u := &usage{PromptTokens: f.PromptTokens, CompletionTokens: f.GeneratedTokens, TotalTokens: f.PromptTokens + f.GeneratedTokens}
	u.PromptDetails.CachedTokens = f.CachedTokens
	return u
}

// A reply is what the two kinds of completion have in common.
type reply struct {
	lease        api.Lease
	head         envelope
	opening      []byte // each chunk's bytes up to its choice, encoded once
	includeUsage bool
}

func includesUsage(body field.Object) bool {
	return body.Get("stream_options").Object().Get("include_usage").Bool(false)
}

func newReply(lease api.Lease, idPrefix, chunkObject string, includeUsage bool) reply {
	head := envelope{ID: idPrefix + rand.Text(), Object: chunkObject, Created: time.Now().Unix(), Model: lease.Model}
	opening := api.AppendJSON([]byte("data: "), head)
	opening = append(opening[:len(opening)-len("}")], `,"choices":[`...)
	return reply{lease: lease, head: head, opening: opening, includeUsage: includeUsage}
}

// chunkClosing follows the choice of a chunk that began with a reply's opening.
const chunkClosing = "]}\n\n"

// appendEnd closes a stream: the choice that has the finish reason, the usage if it was asked for, and [DONE]. The
// timings ride on the last chunk, as llama-server's do.
func (r *reply) appendEnd(dst []byte, choice any, f *engine.Finish) []byte {
	last := r.head
	last.Choices = []any{choice}
	if r.includeUsage {
		dst = api.AppendEvent(dst, "", last)
		last.Choices, last.Usage = []any{}, usageOf(f)
	}
	last.Timings = r.lease.Timings(f)
	return append(api.AppendEvent(dst, "", last), "data: [DONE]\n\n"...)
}

func (r *reply) whole(object string, choice any, f *engine.Finish) envelope {
	whole := r.head
	whole.Object, whole.Choices, whole.Usage, whole.Timings = object, []any{choice}, usageOf(f), r.lease.Timings(f)
	return whole
}
