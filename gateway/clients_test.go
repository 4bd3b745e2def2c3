package gateway

import (
	"errors"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	oai "github.com/openai/openai-go/v3"

	"github.com/hotseat/hotseat/gguf/testenv"
)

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

func TestPythonClient(t *testing.T) {
	python := testenv.Oracle(t, "python")
	// So short an interval mixes pings in with the events.
	f := serveWith(t, setup{config: Config{APIKeys: []string{"secret"}}, tweak: func(l *limits) {
		l.pingInterval, l.BodyBytes = 20*time.Microsecond, 1<<20
	}}, saying(t, "greeter", "Hello", " \xe2\x82", "\xac"))
	output, err := exec.CommandContext(t.Context(), python, filepath.Join("testdata", "client.py"), "http://"+f.addr+"/v1").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
}
