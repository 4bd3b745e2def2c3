package loadtest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

const longestLine = 64 << 20

// A reply is what became of one request.
type reply struct {
	tenant, model    string
	start, sent, end time.Time   // a request that is sent late still starts when it was due
	chunks           []time.Time // those that carried output
	text             strings.Builder

	prompt, cached, output int // tokens, as the server counted them
	failure                *failure
}

// firstToken of a reply with no output is its end, which is when its reader stops waiting.
func (r *reply) firstToken() time.Duration {
	if len(r.chunks) == 0 {
		return r.total()
	}
	return r.chunks[0].Sub(r.start)
}

func (r *reply) total() time.Duration { return r.end.Sub(r.start) }

// tokens falls back on chunks for a server that reports no usage.
func (r *reply) tokens() int { return max(r.output, len(r.chunks)) }

// perToken is the mean time of the tokens after the first, if there were any.
func (r *reply) perToken() (time.Duration, bool) {
	if len(r.chunks) < 2 {
		return 0, false
	}
	return r.chunks[len(r.chunks)-1].Sub(r.chunks[0]) / time.Duration(r.tokens()-1), true
}

// read takes server-sent events to the end of the body, which leaves the connection fit for another request.
func (r *reply) read(body io.Reader, received *atomic.Int64) error {
	lines := bufio.NewScanner(body)
	lines.Buffer(nil, longestLine)
	finished := false
	for lines.Scan() {
		now := time.Now()
		data, isData := bytes.CutPrefix(lines.Bytes(), []byte("data:"))
		switch data = bytes.TrimSpace(data); {
		case !isData || len(data) == 0:
			continue
		case string(data) == "[DONE]":
			r.end = now
			_, _ = io.Copy(io.Discard, body)
			return nil
		case data[0] != '{' || !gjson.ValidBytes(data):
			if err := lines.Err(); err != nil { // the connection failed within the event
				return err
			}
			return &failure{badReply, fmt.Sprintf("an event is not a JSON object: %.100q", data)}
		}
		event := gjson.ParseBytes(data)
		if e := event.Get("error"); e.Type != gjson.Null {
			return &failure{streamError, errorMessage(e)}
		}
		choice := event.Get("choices.0")
		if r.takeOutput(choice) {
			r.chunks = append(r.chunks, now)
			received.Add(1)
		}
		finished = finished || choice.Get("finish_reason").Str != ""
		if usage := event.Get("usage"); usage.IsObject() {
			r.prompt, r.output = int(usage.Get("prompt_tokens").Int()), int(usage.Get("completion_tokens").Int())
			r.cached = int(usage.Get("prompt_tokens_details.cached_tokens").Int())
		}
	}
	if err := lines.Err(); err != nil {
		return err
	}
	if !finished {
		return &failure{cutShort, "the stream ended with no finish_reason and no [DONE]"}
	}
	r.end = time.Now()
	return nil
}

// takeOutput reports whether a choice carries a token. The chunk that only announces the role does not.
func (r *reply) takeOutput(choice gjson.Result) bool {
	delta := choice.Get("delta")
	text := delta.Get("content").Str + choice.Get("text").Str
	r.text.WriteString(text)
	return text != "" || delta.Get("reasoning_content").Str != "" || delta.Get("reasoning").Str != "" ||
		delta.Get("refusal").Str != "" || delta.Get("tool_calls.0").Exists()
}
