//go:build linux

package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"
)

type object = map[string]any

// send posts a body, or gets a path if there is none.
func (s *server) send(ctx context.Context, path string, body object) (io.ReadCloser, error) {
	method, data := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		data, _ = json.Marshal(body)
	}
	request, err := http.NewRequestWithContext(ctx, method, s.url+path, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // llama-server drops idle connections, which would fail a later request
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(response.Body)
		return nil, fmt.Errorf("%s %s: %s: %.300s", s.contestant, path, response.Status, text)
	}
	return response.Body, nil
}

func (s *server) call(ctx context.Context, path string, body object, answer any) error {
	response, err := s.send(ctx, path, body)
	if err != nil {
		return err
	}
	defer response.Close()
	if answer == nil {
		_, err = io.Copy(io.Discard, response)
		return err
	}
	return json.NewDecoder(response).Decode(answer)
}

// A completion is a request for a stream of tokens.
type completion struct {
	model   model
	prompt  string
	tokens  int
	fields  object // more of the body
	onChunk func()
}

// A reply is when a stream's chunks came, and what the server counted.
type reply struct {
	sent              time.Time
	chunks            []time.Time
	prompt, generated int
	cached            int // of the prompt
}

func (r reply) firstToken() time.Duration { return r.chunks[0].Sub(r.sent) }

// wholeCharacters bans the random models' tokens that are part of a character. llama-server fails a reply that ends
// in one, and holding one back would look like a gap.
func wholeCharacters() object {
	bias := object{}
	for token := 0x80; token <= 0xff; token++ {
		bias[fmt.Sprint(token)] = -100
	}
	return bias
}

// complete fails unless the server read and wrote as many tokens as it was asked to.
func (s *server) complete(ctx context.Context, c completion) (reply, error) {
	path, body := "/v1/completions", object{
		"model": c.model.name, "prompt": c.prompt, "max_tokens": c.tokens, "stream": true, "logit_bias": wholeCharacters(),
	}
	if s.program() == ollama {
		path, body = "/api/generate", object{
			"model": c.model.name, "prompt": c.prompt, "raw": true, "options": object{"num_predict": c.tokens, "num_thread": s.threads},
		}
	}
	maps.Copy(body, c.fields)
	r := reply{sent: time.Now()}
	response, err := s.send(ctx, path, body)
	if err != nil {
		return r, s.failure(err)
	}
	defer response.Close()
	if err := r.read(response, c.onChunk); err != nil {
		return r, s.failure(err)
	}
	if r.prompt != len(c.prompt) || r.generated != c.tokens {
		return r, fmt.Errorf("%s read %d tokens and wrote %d, and not %d and %d", s.contestant, r.prompt, r.generated, len(c.prompt), c.tokens)
	}
	return r, nil
}

// read takes OpenAI's server-sent events, or Ollama's lines of JSON.
func (r *reply) read(stream io.Reader, onChunk func()) error {
	lines := bufio.NewScanner(stream)
	for lines.Scan() {
		now := time.Now()
		line := bytes.TrimPrefix(lines.Bytes(), []byte("data: "))
		if !bytes.HasPrefix(line, []byte("{")) {
			continue
		}
		var chunk struct {
			Error   any
			Timings struct {
				Cached    int `json:"cache_n"`
				Prompt    int `json:"prompt_n"`
				Generated int `json:"predicted_n"`
			}
			Prompt    int `json:"prompt_eval_count"`
			Generated int `json:"eval_count"`
		}
		if err := json.Unmarshal(line, &chunk); err != nil || chunk.Error != nil {
			return fmt.Errorf("the stream has %.300s", line)
		}
		r.chunks = append(r.chunks, now)
		r.prompt = cmp.Or(chunk.Timings.Cached+chunk.Timings.Prompt, chunk.Prompt, r.prompt)
		r.cached = cmp.Or(chunk.Timings.Cached, r.cached)
		r.generated = cmp.Or(chunk.Timings.Generated, chunk.Generated, r.generated)
		if onChunk != nil {
			onChunk()
		}
	}
	if len(r.chunks) == 0 {
		return cmp.Or(lines.Err(), errors.New("the stream is empty"))
	}
	return lines.Err()
}

// ask gets one token after a fresh prompt of eight.
func (s *server) ask(ctx context.Context, model model) (reply, error) {
	return s.complete(ctx, completion{model: model, prompt: freshPrompt(8), tokens: 1})
}
