package loadtest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFiguresOfKnownDelays(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The first tokens take 10, 20, ... 1000 ms, and the nine gaps after each 1, 2, ... 100 ms.
		s, plan := serve(t, func(c *call) { c.answer(time.Duration(c.n+1)*10*ms, time.Duration(c.n+1)*ms) })
		plan.Requests, plan.Objective = 100, Objective{FirstToken: 400}
		r := carryOut(t, plan)

		sameTimes(t, "first token", r.FirstToken, Distribution{100, 505, 500, 900, 950, 990, 1000})
		sameTimes(t, "between", r.Between, Distribution{900, 50.5, 50, 90, 95, 99, 100})
		sameTimes(t, "per token", r.PerToken, Distribution{100, 50.5, 50, 90, 95, 99, 100})
		sameTimes(t, "total", r.Total, Distribution{100, 959.5, 950, 1710, 1805, 1881, 1900})
		const seconds = 95.95
		near(t, "seconds", r.Seconds, seconds, 1e-9)
		near(t, "requests a second", r.RequestRate, 100/seconds, 1e-9)
		near(t, "tokens a second", r.OutputRate, 1000/seconds, 1e-9)
		near(t, "goodput", r.Goodput, 40/seconds, 1e-9)
		equal(t, "tokens", [3]int{r.PromptTokens, r.CachedTokens, r.OutputTokens}, [3]int{2000, 300, 1000})
		equal(t, "connections", s.dialed, 1)
	})
}

func TestEveryPartOfTheObjectiveCounts(t *testing.T) {
	for objective, good := range map[Objective]int{
		{}: 10, {FirstToken: 300}: 3, {PerToken: 4}: 4, {Total: 545}: 5, {FirstToken: 900, PerToken: 2, Total: 2000}: 2,
	} {
		synctest.Test(t, func(t *testing.T) {
			_, plan := serve(t, func(c *call) { c.answer(time.Duration(c.n+1)*100*ms, time.Duration(c.n+1)*ms) })
			plan.Requests, plan.Objective = 10, objective
			equal(t, objective.String(), carryOut(t, plan).Good, good)
		})
	}
}

func TestClosedLoopKeepsItsClientsBusyAndWaitsForTheLast(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, plan := serve(t, after(50*ms, 50*ms))
		plan.Concurrency, plan.Duration = 8, 10100*ms
		var seen []Progress
		plan.Progress = func(p Progress) { seen = append(seen, p) }
		r := carryOut(t, plan)

		equal(t, "requests", r.Requests, 8*21)
		near(t, "seconds", r.Seconds, 10.5, 1e-9)
		near(t, "tokens a second", r.OutputRate, 160, 1e-9)
		for i, second := range r.Timeline[1:10] {
			near(t, fmt.Sprint("tokens in second ", i+1), second.OutputTokens, 160, 1e-9)
			near(t, fmt.Sprint("in flight in second ", i+1), second.InFlight, 8, 1e-9)
		}
		equal(t, "reports of progress", len(seen), 10)
		near(t, "live rate", seen[5].ChunksPerSecond, 160, 0.051) // a token is due at the very tick
		near(t, "live median", seen[5].Figures.FirstToken.P50, 50, precision)
	})
}

func TestArrivalsArePoissonWhateverTheServerDoes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// One slot and 100 ms a request: the server takes half of what arrives, and a queue grows.
		const service, n = 100 * ms, 1000
		slot := make(chan struct{}, 1)
		s, plan := serve(t, func(c *call) {
			slot <- struct{}{}
			c.answer(service, 0)
			<-slot
		})
		plan.Concurrency, plan.Rate, plan.Requests, plan.Workload.Output = 0, 20, n, Length{1, 1}
		r := carryOut(t, plan)

		var last, free, waited time.Duration
		var sum, squares float64
		for _, c := range s.calls {
			gap := (c.at - last).Seconds()
			last, sum, squares = c.at, sum+gap, squares+gap*gap
			free = max(free, c.at) + service // Lindley's recursion
			waited += free - c.at
		}
		near(t, "mean gap", sum/n, 0.05, 0.1)
		near(t, "deviation of the gaps", math.Sqrt(squares/n-sum*sum/n/n), 0.05, 0.1)
		near(t, "mean first token", r.FirstToken.Mean, InMilliseconds(waited/n), 1e-6)
		near(t, "seconds", r.Seconds, free.Seconds(), 1e-9)
		near(t, "requests a second", r.RequestRate, 10, 0.01)
	})
}

// slowToEncode holds up the harness itself.
type slowToEncode time.Duration

func (d slowToEncode) MarshalJSON() ([]byte, error) {
	time.Sleep(time.Duration(d))
	return []byte("1"), nil
}

func TestALateRequestIsTimedFromWhenItWasDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, plan := serve(t, after(100*ms, ms))
		plan.Concurrency, plan.Rate, plan.Requests, plan.Body = 0, 5, 20, map[string]any{"x": slowToEncode(30 * ms)}
		r := carryOut(t, plan)
		sameTimes(t, "first token", r.FirstToken, always(20, 130))
		sameTimes(t, "lateness", r.Lateness, always(20, 30))
		equal(t, "the harness lagged", r.HarnessLagged(), true)
	})
}

func TestStreamsAsServersWriteThem(t *testing.T) {
	const end = `data: {"choices":[{"finish_reason":"stop"}]}` + "\n\n"
	for name, test := range map[string]struct {
		parts                    []string // 10 ms before each
		tokens                   int
		first, between, perToken Milliseconds
	}{
		"no usage and no DONE":   {[]string{`data: {"choices":[{"text":"a"}]}` + "\n\n", `data: {"choices":[{"text":"b"}]}` + "\n\n" + end}, 2, 10, 10, 10},
		"comments, CRLF, no gap": {[]string{": ping\r\n\r\n", `data:{"choices":[{"text":"a"}]}` + "\r\n\r\n", "data:[DONE]\r\n\r\n"}, 1, 20, 0, 0},
		"an event in two parts":  {[]string{`data: {"choices":[{"te`, `xt":"a"}]}` + "\n\n" + end}, 1, 20, 0, 0},
		"nothing to say":         {[]string{": ping\n\n", end}, 0, 20, 0, 0},
		"reasoning, then a call": {[]string{
			`data: {"choices":[{"delta":{"reasoning_content":"a"}}]}` + "\n\n", `data: {"choices":[{"delta":{"tool_calls":[{}]}}]}` + "\n\n" + end,
		}, 2, 10, 10, 10},
		"five tokens in a chunk": {[]string{
			`data: {"choices":[{"text":"a"}]}` + "\n\n", `data: {"choices":[{"text":"bcdef"}],"usage":{"completion_tokens":6}}` + "\n\n" + end,
		}, 6, 10, 10, 2},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, plan := serve(t, func(c *call) {
				c.Header().Set("Content-Type", "text/event-stream")
				for _, part := range test.parts {
					time.Sleep(10 * ms)
					_, _ = io.WriteString(c, part)
					c.ResponseWriter.(http.Flusher).Flush()
				}
			})
			plan.Requests = 1
			r := carryOut(t, plan)
			equal(t, name+": errors", fmt.Sprint(r.Errors), "[]")
			equal(t, name+": tokens", r.OutputTokens, test.tokens)
			equal(t, name+": times", [3]Milliseconds{r.FirstToken.Mean, r.Between.Mean, r.PerToken.Mean}, [3]Milliseconds{test.first, test.between, test.perToken})
		})
	}
}

func TestFailuresAreCountedByKindAndLeftOutOfTheTimes(t *testing.T) {
	refuse := func(status int, body string) func(*call) {
		return func(c *call) { http.Error(c, body, status) }
	}
	for _, test := range []struct {
		kind, example string
		handle        func(*call)
	}{
		{"http_429", "slow down", refuse(429, `{"error":{"message":"slow down"}}`)},
		{"http_401", "[key] is wrong", refuse(401, `{"error":"secret is wrong"}`)},
		{"http_502", "<html>", refuse(502, "<html>")},
		{"http_307", "307", func(c *call) {
			c.Header().Set("Location", "/v1/chat/completions")
			c.WriteHeader(http.StatusTemporaryRedirect)
		}},
		{badReply, "not a stream", refuse(200, "{}")},
		{badReply, "not a JSON object", func(c *call) { c.event(`{"choi`) }},
		{streamError, "out of memory", func(c *call) { c.say("a"); c.event(`{"error":{"message":"out of memory"}}`); c.event("[DONE]") }},
		{cutShort, "no finish_reason", func(c *call) { c.say("a") }},
		{cutShort, "EOF", func(c *call) { c.say("a"); panic(http.ErrAbortHandler) }},
		{cutShort, "EOF", func(c *call) {
			c.say("a")
			_, _ = io.WriteString(c, `data: {"choi`)
			c.ResponseWriter.(http.Flusher).Flush()
			panic(http.ErrAbortHandler)
		}},
		{timedOut, "5s", func(*call) { time.Sleep(time.Minute) }},
		{timedOut, "5s", func(c *call) { c.say("a"); time.Sleep(time.Minute) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			_, plan := serve(t, func(c *call) {
				if c.n%2 == 0 {
					test.handle(c)
				} else {
					c.answer(70*ms, ms)
				}
			})
			plan.Requests, plan.Timeout, plan.Tenants = 6, 5*time.Second, []Tenant{{Key: "secret"}}
			r := carryOut(t, plan)
			if len(r.Errors) != 1 || r.Errors[0].Kind != test.kind || r.Errors[0].Count != 3 || !strings.Contains(r.Errors[0].Example, test.example) {
				t.Errorf("got %v, want 3 of %s with %q", r.Errors, test.kind, test.example)
			}
			equal(t, test.kind+": counts", [4]int{r.Requests, r.Failed, r.Good, r.OutputTokens}, [4]int{6, 3, 3, 30})
			sameTimes(t, test.kind+": first token", r.FirstToken, always(3, 70))
		})
	}
}

func TestAServerThatIsDownIsNotHammered(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, plan := serve(t, nil)
		plan.Duration, plan.Transport = time.Second, &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return nil, &net.OpError{Op: "dial", Err: errors.New("connection refused")}
		}}
		equal(t, "errors", fmt.Sprint(carryOut(t, plan).Errors), "[{connect 10 dial: connection refused}]")
	})
}

func TestAnInterruptedRunKeepsWhatHadEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, plan := serve(t, after(time.Second, 0))
		plan.Concurrency, plan.Duration = 2, time.Hour
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(3500*ms, cancel)
		r, err := Run(ctx, plan)
		equal(t, "error", err, context.Canceled)
		equal(t, "interrupted", r.Interrupted, true)
		equal(t, "requests and failures", [2]int{r.Requests, r.Failed}, [2]int{6, 0})
	})
}
