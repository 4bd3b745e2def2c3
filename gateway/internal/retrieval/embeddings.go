// Package retrieval speaks the routes that generate no text: OpenAI's and llama-server's embeddings, and reranking in
// the shapes of Jina and of Text Embeddings Inference.
package retrieval

import (
	"context"
	"encoding/binary"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
	"github.com/hotseat/hotseat/pool"
)

// maxInputs is OpenAI's limit for one request.
const maxInputs = 2048

type list[T any] struct {
	Object  string `json:"object"`
	Model   string `json:"model"`
	Data    []T    `json:"data,omitzero"`
	Results []T    `json:"results,omitzero"`
	Usage   usage  `json:"usage"`
}

type usage struct {
	PromptTokens int `json:"prompt_tokens"`
	TotalTokens  int `json:"total_tokens"`
}

type embedding struct {
	Object    string `json:"object,omitzero"`
	Index     int    `json:"index"`
	Embedding any    `json:"embedding"`
}

// Embeddings answers /v1/embeddings.
func Embeddings(ctx context.Context, c *api.Call) (any, error) {
	format := c.Body.Get("encoding_format")
	packed := format.Text() == "base64"
	if format.Given() && !packed && format.Text() != "float" {
		format.Fail(`must be "float" or "base64"`)
	}
	model, result, err := embed(ctx, c)
	if err != nil {
		return nil, err
	}
	reply := list[embedding]{Object: "list", Model: model, Usage: usage{result.Tokens, result.Tokens}}
	for i, vector := range result.Vectors {
		item := embedding{Object: "embedding", Index: i, Embedding: vector}
		if packed {
			item.Embedding, _ = binary.Append(nil, binary.LittleEndian, vector) // floats always encode; JSON writes bytes in base64
		}
		reply.Data = append(reply.Data, item)
	}
	return reply, nil
}

// Embedding answers llama-server's /embedding, where each input has a list of vectors.
func Embedding(ctx context.Context, c *api.Call) (any, error) {
	_, result, err := embed(ctx, c)
	reply := make([]embedding, len(result.Vectors))
	for i, vector := range result.Vectors {
		reply[i] = embedding{Index: i, Embedding: [][]float32{vector}}
	}
	return reply, err
}

func embed(ctx context.Context, c *api.Call) (model string, result engine.Embeddings, err error) {
	r := readEmbedRequest(c.Body)
	return run(ctx, c, func(lease *pool.Lease, meter engine.Meter) (engine.Embeddings, error) {
		r.Tenant, r.Weight, r.Meter, r.Deadline = c.Pool.Caller.Tenant, c.Pool.Caller.Weight, meter, lease.Deadline()
		return lease.Model().Embed(ctx, r)
	})
}

// run gives work to the model that the body names, unless the body has a fault, and returns the model's id too.
func run[Result any](ctx context.Context, c *api.Call, work func(*pool.Lease, engine.Meter) (Result, error)) (model string, result Result, err error) {
	lease, err := c.Acquire(ctx)
	if err != nil {
		return "", result, err
	}
	defer lease.Release()
	result, err = work(lease, c.Pool.Meter(ctx, lease.ID()))
	return lease.ID(), result, lease.Explain(err)
}

func readEmbedRequest(body field.Object) engine.EmbedRequest {
	r := engine.EmbedRequest{Inputs: api.ReadInputs(body.Get("input", "content"), maxInputs, readInput), Truncate: body.Get("truncate").Bool(false)}
	r.Dimensions = readPositive(body.Get("dimensions"))
	switch norm := body.Get("embd_normalize"); {
	case norm.Is("-1"):
		r.Unnormalized = true
	case norm.Given() && !norm.Is("2"):
		norm.Unsupported("give 2 for vectors of length 1, or -1 for the model's own")
	}
	return r
}

// readPositive returns a positive integer, or 0 if none is given.
func readPositive(v field.Value) int {
	n := v.Int()
	if n == nil {
		return 0
	}
	if *n < 1 {
		v.Want("at least 1")
	}
	return *n
}

// readInput reads text or token ids.
func readInput(v field.Value) engine.EmbedInput {
	if v.IsString() {
		return engine.EmbedInput{Text: v.Text()}
	}
	if !v.IsArray() {
		v.Want("a string or an array of token ids")
	}
	tokens := api.ReadTokens(v)
	if len(tokens) == 0 {
		v.Fail("must not be an empty array")
	}
	return engine.EmbedInput{Tokens: tokens}
}
