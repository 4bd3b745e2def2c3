package main_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openai/openai-go/v3"
	"github.com/openai/openai-go/v3/option"

	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

// TestServeTheRealModel is a new user's first command: pull, convert, serve, and stream through the official client.
func TestServeTheRealModel(t *testing.T) {
	files := hubtest.ReadDir(t, testenv.RealModel(t))
	u, hub := newUser(t), hubtest.New(t)
	u.env = append(u.env, hub.Env(u.dir)...)
	hub.Add(testenv.RealModelName, hubtest.Repo{Files: files})
	s := u.serve(testenv.RealModelName)

	client := openai.NewClient(option.WithBaseURL(s.url+"/v1"), option.WithAPIKey("unused"), option.WithMaxRetries(0))
	stream := client.Chat.Completions.NewStreaming(t.Context(), openai.ChatCompletionNewParams{
		Model:               testenv.RealModelName,
		Messages:            []openai.ChatCompletionMessageParamUnion{openai.UserMessage("What is the capital of France?")},
		Temperature:         openai.Float(0),
		MaxCompletionTokens: openai.Int(8),
	})
	var reply openai.ChatCompletionAccumulator
	chunks := 0
	for ; stream.Next(); chunks++ {
		reply.AddChunk(stream.Current())
	}
	must(t, stream.Err())
	contains(t, reply.Choices[0].Message.Content, "Paris")
	equal(t, "it came in pieces", chunks > 3, true)
	equal(t, "model", reply.Model, testenv.RealModelName)
	equal(t, "the log holds the prompt or the reply", strings.Contains(s.stderr.String(), "France"), false)
}

func TestPerplexityMatchesLlamaCpp(t *testing.T) {
	oracle, checkpoint := testenv.Oracle(t, "llama-perplexity"), testenv.RealModel(t)
	u := newUser(t)
	equal(t, "printed path", u.run("convert", checkpoint, "--outfile", "m.gguf", "--outtype", "f32"), "m.gguf\n")
	text := filepath.Join(testenv.Root(), "LICENSE")
	// The second pass has each chunk start with BOS, as most models ask.
	u.save("bos.gguf", strings.Replace(u.read("m.gguf"), "add_bos_token\x07\x00\x00\x00\x00", "add_bos_token\x07\x00\x00\x00\x01", 1))
	var figures []float64
	for _, model := range []string{"m.gguf", "bos.gguf"} {
		flags := []string{"-m", u.path(model), "-f", text, "-c", "32", "--chunks", "2", "-ctk", "f32", "-ctv", "f32"}
		theirs, err := exec.CommandContext(t.Context(), oracle, append(flags, "-b", "32", "-fa", "off", "--no-warmup")...).CombinedOutput()
		if err != nil {
			t.Fatalf("%v\n%s", err, theirs)
		}
		ours := u.run(append([]string{"perplexity"}, flags...)...)
		figures = append(figures, figure(t, ours, `perplexity +(\S+)`))
		near(t, model+" perplexity", figures[len(figures)-1], figure(t, string(theirs), `PPL = (\S+)`), 1e-3)
		near(t, model+" uncertainty", figure(t, ours, `\+/- (\S+)`), figure(t, string(theirs), `PPL = \S+ \+/- (\S+)`), 1e-3)
	}
	t.Log(figures)
	equal(t, "BOS changes the figure", figures[0] != figures[1], true)
}

func TestQuantisedKVAndShiftingKeepTheRealModelsPerplexity(t *testing.T) {
	u := newUser(t)
	u.run("convert", testenv.RealModel(t), "--outfile", "m.gguf", "--outtype", "f16")
	root, err := exec.CommandContext(t.Context(), "go", "env", "GOROOT").Output()
	must(t, err)
	book, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(root)), "src", "testdata", "Isaac.Newton-Opticks.txt"))
	if err != nil {
		testenv.Missing(t, "this Go comes without its test data: %v", err)
	}
	u.save("text", string(book[:8000]))
	for flags, bound := range map[string]float64{
		"-c 192 --chunks 3 -ctk q8_0 -ctv q8_0 --against m.gguf": 0.005,
		"-c 128 --chunks 1 --shift 4":                            0.05,
	} {
		score := u.run(words("perplexity -m m.gguf -f text " + flags)...)
		t.Logf("%s\n%s", flags, score)
		near(t, flags, figure(t, score, `perplexity +(\S+)`)/figure(t, score, `base perplexity +(\S+)`), 1, bound)
		equal(t, "the two differ", figure(t, score, `divergence +(\S+)`) > 0, true)
	}
}
