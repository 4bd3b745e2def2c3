package loadtest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"
)

const ms = time.Millisecond

// A call is a request as the server saw it.
type call struct {
	n       int // from 0, in the order of arrival
	at      time.Duration
	request *http.Request
	raw     string

	Model     string
	Prompt    string
	Messages  []message
	MaxTokens int `json:"max_tokens"`

	http.ResponseWriter `json:"-"`
}

func (c *call) event(format string, args ...any) {
	c.Header().Set("Content-Type", "text/event-stream; charset=utf-8")
	fmt.Fprintf(c, "data: "+format+"\n\n", args...)
	c.ResponseWriter.(http.Flusher).Flush()
}

func (c *call) say(text string) { c.event(`{"choices":[{"delta":{"content":%q}}]}`, text) }

// answer streams as OpenAI does: the role at once, a token after each delay, the reason, the usage and the end.
func (c *call) answer(first, between time.Duration) {
	c.event(`{"choices":[{"delta":{"role":"assistant","content":""}}],"usage":null}`)
	time.Sleep(first)
	for i := range c.MaxTokens {
		if i > 0 {
			time.Sleep(between)
		}
		c.say(fmt.Sprint(" r", c.n))
	}
	prompt := len(strings.Fields(joined(c.Messages)))
	c.event(`{"choices":[{"delta":{},"finish_reason":"length"}]}`)
	c.event(`{"choices":[],"usage":{"prompt_tokens":%d,"completion_tokens":%d,"prompt_tokens_details":{"cached_tokens":3}}}`, prompt, c.MaxTokens)
	c.event("[DONE]")
}

func after(first, between time.Duration) func(*call) {
	return func(c *call) { c.answer(first, between) }
}

// A server answers real HTTP over connections in memory, so that a synctest bubble's clock makes its delays exact.
type server struct {
	conns chan net.Conn
	done  chan struct{}

	mu     sync.Mutex
	calls  []*call
	dialed int
}

// serve returns a server, and a plan of one client that asks it for ten tokens after twenty.
func serve(t *testing.T, handle func(*call)) (*server, Plan) {
	s, start := &server{conns: make(chan net.Conn), done: make(chan struct{})}, time.Now()
	httpServer := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c := &call{at: time.Since(start), request: r, raw: string(body), ResponseWriter: w}
		if err := json.Unmarshal(body, c); err != nil && r.Method == http.MethodPost {
			t.Error(err)
		}
		s.mu.Lock()
		c.n, s.calls = len(s.calls), append(s.calls, c)
		s.mu.Unlock()
		handle(c)
	})}
	go func() { _ = httpServer.Serve(s) }()
	t.Cleanup(func() {
		httpServer.Close()
		time.Sleep(time.Hour) // for the handlers that a client left behind
	})
	return s, Plan{
		URL: "server.test", Concurrency: 1, Models: []string{"m"}, Seed: 1,
		Workload:  Workload{Name: "test", Prompt: Length{20, 20}, Output: Length{10, 10}, Turns: 1},
		Transport: &http.Transport{DialContext: s.dial, MaxIdleConnsPerHost: 1000},
	}
}

func (s *server) dial(context.Context, string, string) (net.Conn, error) {
	s.mu.Lock()
	s.dialed++
	s.mu.Unlock()
	near, far := net.Pipe()
	s.conns <- far
	return near, nil
}

func (s *server) Accept() (net.Conn, error) {
	select {
	case conn := <-s.conns:
		return conn, nil
	case <-s.done:
		return nil, net.ErrClosed
	}
}

func (s *server) Close() error   { close(s.done); return nil }
func (s *server) Addr() net.Addr { return &net.TCPAddr{} }

func carryOut(t *testing.T, p Plan) *Result {
	t.Helper()
	result, err := Run(t.Context(), p)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// near allows an error that is a fraction of what is wanted, and fails on NaN.
func near[T ~float64](t *testing.T, what string, got, want T, fraction float64) {
	t.Helper()
	if !(math.Abs(float64(got-want)) <= fraction*float64(want)) {
		t.Errorf("%s: got %g, want %g within %g%%", what, float64(got), float64(want), 100*fraction)
	}
}

// precision is that of a percentile.
const precision = 0.001

func sameTimes(t *testing.T, what string, got, want Distribution) {
	t.Helper()
	equal(t, what+" count", got.Count, want.Count)
	near(t, what+" mean", got.Mean, want.Mean, 1e-9)
	near(t, what+" p50", got.P50, want.P50, precision)
	near(t, what+" p90", got.P90, want.P90, precision)
	near(t, what+" p95", got.P95, want.P95, precision)
	near(t, what+" p99", got.P99, want.P99, precision)
	near(t, what+" max", got.Max, want.Max, 1e-9)
}

func always(n int, d Milliseconds) Distribution { return Distribution{n, d, d, d, d, d, d} }
