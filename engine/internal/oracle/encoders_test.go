package oracle

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf/testenv"
)

// The first is also the query. Up to plainTexts they are short and in ASCII.
var passages = []string{
	"How many letters did the lighthouse keeper write?",
	"The lighthouse keeper wrote 1,204 letters between 1871 and 1902.",
	"It's kept in the town's museum, beside a painting of the storm.",
	"Der Leuchtturmwärter schrieb über tausend Briefe, à la façon d'İstanbul.",
	"灯台守は千通以上の手紙を書いた。Смотритель маяка писал письма. كتب الحارس رسائل. रखवाले ने पत्र लिखे।",
	"func main() {\n\tfmt.Println(\"ﬁne ｗｉｄｅ ½ 🦙❤\ufe0f\")  \r\n}",
	"a",
	strings.Repeat(sampleText+" ", 14) + "End.", // longer than any of the models reads
}

const plainTexts = 3

// pooledOutputs returns each text's vector or score, one after another.
func pooledOutputs(t *testing.T, model *engine.Model, texts []string) []float32 {
	t.Helper()
	if model.Info().Pooling == "rank" {
		ranking, err := model.Rerank(t.Context(), engine.RerankRequest{Query: passages[0], Documents: texts, Truncate: true})
		check(t, err)
		return ranking.Scores
	}
	request := engine.EmbedRequest{Truncate: true}
	for _, text := range texts {
		request.Inputs = append(request.Inputs, engine.EmbedInput{Text: text})
	}
	embeddings, err := model.Embed(t.Context(), request)
	check(t, err)
	return slices.Concat(embeddings.Vectors...)
}

// cosineGap is the most by which the cosine of two matching vectors falls short of 1, and NaN if any value is.
func cosineGap(vectors int) func(got, want []float32) float64 {
	return func(got, want []float32) (largest float64) {
		for at, width := 0, len(want)/vectors; at < len(want); at += width {
			var ab, aa, bb float64
			for i := at; i < at+width; i++ {
				a, b := float64(got[i]), float64(want[i])
				ab, aa, bb = ab+a*b, aa+a*a, bb+b*b
			}
			largest = max(largest, 1-ab/math.Sqrt(aa*bb))
		}
		return largest
	}
}

func expectSameOutputs(t *testing.T, oracle string, got, want []float32, texts int, scoreLimit float64) {
	t.Helper()
	if len(want) == texts {
		expectClose(t, "largest error of a score against "+oracle, largestError, got, want, scoreLimit)
	} else {
		expectClose(t, "1 - cosine against "+oracle, cosineGap(texts), got, want, 1e-5)
	}
}

// llamaCppOutputs asks llama-server, since llama-embedding may exit before it has written all of its output.
func llamaCppOutputs(t *testing.T, socket, path, pooling string, texts []string) []float32 {
	t.Helper()
	flag, route := "--embedding", "/v1/embeddings"
	if pooling == "rank" {
		flag, route = "--reranking", "/v1/rerank"
	}
	var log strings.Builder
	server := exec.CommandContext(t.Context(), testenv.Oracle(t, "llama-server"), "-m", path, flag, "--host", socket,
		"-c", "512", "-np", "1", "-ctk", "f32", "-ctv", "f32", "-fa", "off", "-fit", "off", "--no-warmup", "-t", "1")
	server.Stderr = &log
	check(t, server.Start())
	exited := make(chan struct{})
	go func() {
		_ = server.Wait() // ProcessState tells how it ended
		close(exited)
	}()
	defer func() {
		_ = server.Process.Kill() // it may have failed by itself
		<-exited
	}()

	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", socket)
	}}}
	request, err := json.Marshal(map[string]any{"input": texts, "query": passages[0], "documents": texts})
	check(t, err)
	for {
		select {
		case <-exited:
			t.Fatalf("llama-server: %v\n%s", server.ProcessState, &log)
		case <-time.After(50 * time.Millisecond):
		}
		if reply, err := client.Post("http://localhost"+route, "application/json", bytes.NewReader(request)); err == nil {
			body, err := io.ReadAll(reply.Body)
			check(t, errors.Join(err, reply.Body.Close()))
			if reply.StatusCode != http.StatusServiceUnavailable { // as it is while the model loads
				return outputsIn(t, body, len(texts))
			}
		}
	}
}

func outputsIn(t *testing.T, body []byte, texts int) []float32 {
	t.Helper()
	var reply struct {
		Data, Results []struct {
			Index     int
			Embedding []float32
			Score     float32 `json:"relevance_score"`
		}
	}
	if json.Unmarshal(body, &reply) != nil || len(reply.Data)+len(reply.Results) != texts {
		t.Fatalf("llama-server answered %.500s", body)
	}
	outputs := make([][]float32, texts)
	for _, item := range reply.Data {
		outputs[item.Index] = item.Embedding
	}
	for _, item := range reply.Results {
		outputs[item.Index] = []float32{item.Score}
	}
	return slices.Concat(outputs...)
}

func TestEmbeddersAndRerankers(t *testing.T) {
	out := t.TempDir()
	texts, err := json.Marshal(passages)
	check(t, err)
	check(t, os.WriteFile(filepath.Join(out, "texts.json"), texts, 0o666))
	published := []string{
		testenv.Model(t, "sentence-transformers/all-MiniLM-L6-v2"),
		testenv.Model(t, "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"),
		testenv.Model(t, "cross-encoder/ms-marco-MiniLM-L6-v2"),
	}
	runOracle(t, "python", append([]string{"-B", "testdata/encoders.py", out}, published...)...)
	folders := published
	for _, name := range []string{"bert-cls", "bert-rank", "xlm-roberta-mean", "xlm-roberta-rank", "qwen3-last", "qwen3-mean"} {
		folders = append(folders, filepath.Join(out, name))
	}

	for i, dir := range folders {
		name := filepath.Base(dir)
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			path := converted(t, dir, "f32")
			model := open(t, path)
			want := readFloats(t, filepath.Join(out, name+".f32"))
			expectSameOutputs(t, "sentence-transformers", pooledOutputs(t, model, passages), want, len(passages), 5e-3)

			plain, pooling := passages[:plainTexts], model.Info().Pooling
			socket := filepath.Join(out, fmt.Sprint(i, ".sock"))
			ours, theirs := pooledOutputs(t, model, plain), llamaCppOutputs(t, socket, path, pooling, plain)
			// llama.cpp gives a BERT's two texts one token type, so there it only has to run.
			if pooling != "rank" || strings.Contains(name, "roberta") {
				expectSameOutputs(t, "llama.cpp", ours, theirs, plainTexts, 2e-3)
			}
			if slices.Contains(published, dir) && pooling != "rank" {
				got := pooledOutputs(t, open(t, converted(t, dir, "q8_0")), passages)
				expectClose(t, "q8_0: 1 - cosine against sentence-transformers", cosineGap(len(passages)), got, want, 2e-3)
			}
		})
	}
}
