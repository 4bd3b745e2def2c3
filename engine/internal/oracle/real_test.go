package oracle

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf/testenv"
)

const replyTokens = 100

// Each draws a reply of more than replyTokens.
var prompts = []string{
	"Explain in detail how a rainbow forms.",
	"Write a Python function that merges two sorted lists, and explain it.",
	"Tell me a long story about a lighthouse keeper.",
	"List ten things to see in Zürich, with a sentence on each.",
	"Describe step by step how to bake 2 loaves of bread.",
}

func TestRealModelMatchesTransformers(t *testing.T) {
	dir, out := testenv.RealModel(t), t.TempDir()
	runOracle(t, "python", append([]string{"testdata/greedy.py", dir, out, strconv.Itoa(replyTokens)}, prompts...)...)
	var replies []struct {
		Prompt, Reply []engine.Token
		Text          string
	}
	text, err := os.ReadFile(filepath.Join(out, "replies.json"))
	check(t, err)
	check(t, json.Unmarshal(text, &replies))

	model := open(t, converted(t, dir, "f32"))
	streams := make([]*engine.Stream, len(prompts))
	for i, prompt := range prompts {
		request := engine.Request{Prompt: prompt, MaxTokens: new(replyTokens), Sampling: engine.Sampling{Temperature: new(0.0)}}
		if model.ChatTemplate() != "" {
			request.Prompt, request.Chat = "", &engine.Chat{Messages: []engine.Message{{Role: engine.User, Content: prompt}}}
		}
		streams[i], err = model.Generate(t.Context(), request)
		check(t, err)
	}
	for i, stream := range streams {
		got, err := stream.Collect()
		check(t, err)
		want := replies[i]
		if got.Text != want.Text || got.Finish.GeneratedTokens != replyTokens || got.Finish.PromptTokens != len(want.Prompt) {
			t.Errorf("%q: %d tokens of prompt gave %d of %q; want %d giving %d of %q", prompts[i],
				got.Finish.PromptTokens, got.Finish.GeneratedTokens, got.Text, len(want.Prompt), replyTokens, want.Text)
		}
	}
	for i, want := range replies {
		got := evaluate(t, model, slices.Concat(want.Prompt, want.Reply))
		expectClose(t, fmt.Sprint("largest error on prompt ", i), largestError, got, readFloats(t, filepath.Join(out, fmt.Sprint(i, ".f32"))), 1e-3)
	}
}

func TestRealModelInLlamaCpp(t *testing.T) {
	dir := testenv.RealModel(t)
	path := converted(t, dir, "f32")
	model := open(t, path)
	exact, theirs := withLlamaCpp(t, model, path, sampleText)
	expectClose(t, "f32: largest error against llama.cpp", largestError, exact, theirs, 1e-3)

	divergence := meanDivergence(model.Info().Vocabulary)
	measure := func(t *testing.T, typ string, gap, loss float64) {
		path := converted(t, dir, typ)
		ours, theirs := withLlamaCpp(t, open(t, path), path, sampleText)
		expectClose(t, "KL divergence from llama.cpp", divergence, ours, theirs, gap)
		expectClose(t, "KL divergence from f32", divergence, ours, exact, loss)
	}
	t.Run("q8_0", func(t *testing.T) { measure(t, "q8_0", 0.01, 0.01) })
	t.Run("q4_k_m", func(t *testing.T) {
		theirPath := filepath.Join(t.TempDir(), "theirs.gguf")
		runOracle(t, "llama-quantize", path, theirPath, "q4_k_m", "1")
		theirLoss := divergence(evaluate(t, open(t, theirPath), model.Vocabulary().Tokenize(sampleText, true, false)), exact)
		t.Logf("KL divergence of llama-quantize's file from f32: %.2g", theirLoss)
		measure(t, "q4_k_m", 0.02, 1.02*theirLoss)
	})
}
