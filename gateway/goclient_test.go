//go:build !race

// OpenAI's client takes minutes to compile a second time, for the race detector.

package gateway

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	oai "github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"
	oair "github.com/openai/openai-go/v3/responses"
	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine/enginetest"
)

func (f *fixture) client() *oai.Client {
	return new(oai.NewClient(option.WithBaseURL("http://"+f.addr+"/v1"), option.WithAPIKey("unused"),
		option.WithMaxRetries(0), option.WithHTTPClient(f.http)))
}

func TestGoClientChats(t *testing.T) {
	client := serve(t, greeter(t)).client()
	params := oai.ChatCompletionNewParams{Model: "any name", Messages: []oai.ChatCompletionMessageParamUnion{oai.UserMessage("hi")}}
	whole, err := client.Chat.Completions.New(t.Context(), params)
	check(t, err)

	params.StreamOptions.IncludeUsage = oai.Bool(true)
	stream := client.Chat.Completions.NewStreaming(t.Context(), params)
	var streamed oai.ChatCompletionAccumulator
	for stream.Next() {
		equal(t, "the chunk fits its stream", streamed.AddChunk(stream.Current()), true)
	}
	check(t, stream.Err())

	for _, reply := range []oai.ChatCompletion{*whole, streamed.ChatCompletion} {
		equal(t, "model", reply.Model, "greeter")
		equal(t, "role", reply.Choices[0].Message.Role, "assistant")
		equal(t, "content", reply.Choices[0].Message.Content, greeting)
		equal(t, "finish reason", reply.Choices[0].FinishReason, "stop")
		equal(t, "prompt tokens", int(reply.Usage.PromptTokens), hiTokens)
		equal(t, "completion tokens", reply.Usage.CompletionTokens, whole.Usage.CompletionTokens)
		equal(t, "total tokens", reply.Usage.TotalTokens, reply.Usage.PromptTokens+reply.Usage.CompletionTokens)
	}
}

func TestGoClientCompletesTextAndTokens(t *testing.T) {
	client := serve(t, random(t)).client()
	params := oai.CompletionNewParams{MaxTokens: oai.Int(12), Seed: oai.Int(7)}
	params.Prompt.OfString = oai.String("AB")
	fromText, err := client.Completions.New(t.Context(), params)
	check(t, err)
	equal(t, "finish reason", fromText.Choices[0].FinishReason, "length")
	equal(t, "completion tokens", fromText.Usage.CompletionTokens, 12)

	params.Prompt = oai.CompletionNewParamsPromptUnion{OfArrayOfTokens: []int64{'A', 'B'}}
	stream := client.Completions.NewStreaming(t.Context(), params)
	var fromTokens strings.Builder
	for stream.Next() {
		fromTokens.WriteString(stream.Current().Choices[0].Text)
	}
	check(t, stream.Err())
	equal(t, "text", fromTokens.String(), fromText.Choices[0].Text)
}

func TestGoClientListsModelsAndReadsErrors(t *testing.T) {
	client := serve(t, greeter(t), saying(t, "owner/repo:Q8_0", "x")).client()
	list, err := client.Models.List(t.Context())
	check(t, err)
	equal(t, "models", len(list.Data), 2)
	model, err := client.Models.Get(t.Context(), "owner/repo:Q8_0")
	check(t, err)
	equal(t, "id", model.ID, "owner/repo:Q8_0")

	_, err = client.Models.Get(t.Context(), "absent")
	refusal, ok := errors.AsType[*oai.Error](err)
	if !ok || refusal.StatusCode != http.StatusNotFound || refusal.Code != "model_not_found" {
		t.Errorf("an unknown model gave %v", err)
	}
}

func decoded(t *testing.T, document string) (object map[string]any) {
	check(t, json.Unmarshal([]byte(document), &object))
	return object
}

func TestGoClientCallsTools(t *testing.T) {
	client := serve(t, agent(t)).client()
	params := oai.ChatCompletionNewParams{
		Messages: []oai.ChatCompletionMessageParamUnion{oai.UserMessage("hi")},
		Tools:    []oai.ChatCompletionToolUnionParam{oai.ChatCompletionFunctionTool(oai.FunctionDefinitionParam{Name: "weather", Parameters: decoded(t, citySchema)})},
	}
	ask := func() oai.ChatCompletionMessage {
		var reply oai.ChatCompletionAccumulator
		stream := client.Chat.Completions.NewStreaming(t.Context(), params)
		for stream.Next() {
			equal(t, "the chunk fits its stream", reply.AddChunk(stream.Current()), true)
		}
		check(t, stream.Err())
		return reply.Choices[0].Message
	}
	first, cities := ask(), ""
	params.Messages = append(params.Messages, first.ToParam())
	for _, call := range first.ToolCalls {
		cities += gjson.Get(call.Function.Arguments, "city").Str + ";"
		params.Messages = append(params.Messages, oai.ToolMessage("rain", call.ID))
	}
	equal(t, "cities", cities, "Oslo;Tromsø;")
	equal(t, "the answer", ask().Content, agentAnswer)
}

func TestGoClientCallsToolsThroughResponses(t *testing.T) {
	client := serve(t, agent(t)).client()
	input := oair.ResponseInputParam{oair.ResponseInputItemParamOfMessage("hi", oair.EasyInputMessageRoleUser)}
	ask := func() (last oair.Response) {
		stream := client.Responses.NewStreaming(t.Context(), oair.ResponseNewParams{
			Input: oair.ResponseNewParamsInputUnion{OfInputItemList: input},
			Tools: []oair.ToolUnionParam{oair.ToolParamOfFunction("weather", decoded(t, citySchema), true)},
		})
		for stream.Next() {
			last = stream.Current().Response
		}
		check(t, stream.Err())
		return last
	}
	var results oair.ResponseInputParam
	cities := ""
	for _, item := range ask().Output {
		if item.Type == "function_call" {
			call := item.AsFunctionCall()
			cities += gjson.Get(call.Arguments, "city").Str + ";"
			input = append(input, oair.ResponseInputItemParamOfFunctionCall(call.Arguments, call.CallID, call.Name))
			result := oair.ResponseInputItemParamOfFunctionCallOutput("rain")
			result.OfFunctionCallOutput.CallID = oai.String(call.CallID)
			results = append(results, result)
		}
	}
	input = append(input, results...)
	equal(t, "cities", cities, "Oslo;Tromsø;")
	equal(t, "the answer", ask().OutputText(), agentAnswer)
}

func TestGoClientGetsAStructuredAnswerAndEmbeddings(t *testing.T) {
	f := serveClients(t, Config{})
	client := f.client()
	params := oai.ChatCompletionNewParams{Model: "greeter", Messages: []oai.ChatCompletionMessageParamUnion{oai.UserMessage("hi")}}
	params.ResponseFormat.OfJSONSchema = &oai.ResponseFormatJSONSchemaParam{
		JSONSchema: oai.ResponseFormatJSONSchemaJSONSchemaParam{Name: "city", Schema: decoded(t, osloSchema)},
	}
	reply, err := client.Chat.Completions.New(t.Context(), params)
	check(t, err)
	isOslo(t, reply.Choices[0].Message.Content)

	vectors, err := client.Embeddings.New(t.Context(), oai.EmbeddingNewParams{
		Model: "encoder", Input: oai.EmbeddingNewParamsInputUnion{OfArrayOfStrings: []string{"a", "b"}},
	})
	check(t, err)
	equal(t, "the second vector's size", len(vectors.Data[1].Embedding), enginetest.EncoderWidth)
	plain := f.post(embeddingsPath, `{"model":"encoder","input":"b"}`).is(200).json("data.0.embedding.63")
	equal(t, "its last number", float32(vectors.Data[1].Embedding[63]), float32(plain.Float()))
}
