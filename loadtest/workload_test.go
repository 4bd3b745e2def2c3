package loadtest

import (
	"fmt"
	"io"
	"math"
	"net/http"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/text/encoding/unicode"
)

func TestEachTurnExtendsItsConversation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, plan := serve(t, after(10*ms, ms))
		plan.Workload = Workload{Prefix: 50, Prompt: Length{5, 9}, Output: Length{2, 4}, Turns: 3, Users: 4}
		plan.Requests, plan.Models = 24, []string{"a", "b", "c"}
		carryOut(t, plan)

		ids, lengths := map[string]bool{}, map[int]bool{}
		for i, c := range s.calls {
			turn, id := i/4%3, c.request.Header.Get(conversationHeader)
			ids[id], lengths[len(strings.Fields(c.Messages[len(c.Messages)-1].Content))] = true, true
			equal(t, "messages", len(c.Messages), 2+2*turn)
			equal(t, "system prompt", c.Messages[0], s.calls[0].Messages[0])
			if turn > 0 {
				before := s.calls[i-4]
				said := message{"assistant", strings.Repeat(fmt.Sprint(" r", before.n), before.MaxTokens)}
				equal(t, "history", fmt.Sprint(c.Messages[:len(c.Messages)-1]), fmt.Sprint(append(before.Messages, said)))
				equal(t, "model", c.Model, before.Model)
				equal(t, "id", id, before.request.Header.Get(conversationHeader))
			}
		}
		equal(t, "conversations", len(ids), 8)
		equal(t, "lengths", fmt.Sprint(lengths), "map[5:true 6:true 7:true 8:true 9:true]")
		equal(t, "words in the system prompt", len(strings.Fields(s.calls[0].Messages[0].Content)), 50)
	})
}

func TestASeedFixesTheRequests(t *testing.T) {
	requests := func(seed uint64, delay time.Duration) (bodies []string) {
		synctest.Test(t, func(t *testing.T) {
			s, plan := serve(t, after(delay, 0))
			plan.Concurrency, plan.Rate, plan.Requests, plan.Seed, plan.Completions = 0, 10, 20, seed, true
			carryOut(t, plan)
			for _, c := range s.calls {
				equal(t, "path", c.request.URL.Path, "/v1/completions")
				equal(t, "words", len(strings.Fields(c.Prompt)), 20)
				bodies = append(bodies, c.raw)
			}
		})
		return bodies
	}
	first := requests(1, ms)
	equal(t, "the same for a slower server", slices.Equal(first, requests(1, time.Second)), true)
	equal(t, "distinct prompts of two seeds", len(slices.Compact(slices.Sorted(slices.Values(append(first, requests(2, ms)...))))), 40)
}

func TestModelsFollowZipfAndTenantsTheirShares(t *testing.T) {
	for _, open := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			_, plan := serve(t, func(c *call) {
				c.answer(map[string]time.Duration{"Bearer H": 100 * ms, "Bearer L": 101 * ms}[c.request.Header.Get("Authorization")], 0)
			})
			plan.Models, plan.Zipf, plan.Requests, plan.Workload.Output = []string{"a", "b", "c"}, 1, 2000, Length{1, 1}
			plan.Tenants = []Tenant{{"heavy", "H", 3}, {"light", "L", 0}}
			if plan.Concurrency = 8; open {
				plan.Concurrency, plan.Rate = 0, 50
			}
			r := carryOut(t, plan)
			want := map[string]float64{"heavy": 0.75, "light": 0.25, "a": 6. / 11, "b": 3. / 11, "c": 2. / 11}
			equal(t, "groups", len(r.Breakdown()), len(want))
			for _, g := range r.Breakdown() {
				near(t, "share of "+g.Name, float64(g.Requests)/2000, want[g.Name], 0.1)
			}
			equal(t, "each tenant's own times", [2]Milliseconds{r.Tenants[0].Total.Max, r.Tenants[1].Total.Mean}, [2]Milliseconds{100, 101})
		})
	}
	equal(t, "clients", fmt.Sprint(apportion(65, []Tenant{{Share: 64}, {}})), "[64 1]")
	equal(t, "clients of a small share", fmt.Sprint(apportion(3, []Tenant{{Share: 100}, {}})), "[2 1]")
}

func TestBodyHeadersAndAddresses(t *testing.T) {
	for address, path := range map[string]string{
		"http://server.test/": "/v1", "server.test:81/v1/": "/v1", "server.test/openai/v2": "/openai/v2",
		"http://me:secret@server.test/v1/chat/completions?key=secret": "/v1",
	} {
		synctest.Test(t, func(t *testing.T) {
			s, plan := serve(t, func(c *call) {
				if c.request.Method == http.MethodGet {
					_, _ = io.WriteString(c, `{"data":[{"id":"x"},{"id":"y"}]}`)
				} else {
					c.answer(0, 0)
				}
			})
			plan.URL, plan.Requests, plan.Header = address, 1, http.Header{"X-Team": {"blue"}}
			plan.Body = map[string]any{"ignore_eos": nil, "temperature": 0}
			r := carryOut(t, plan)
			c := s.calls[0]
			equal(t, "path", c.request.URL.Path, path+"/chat/completions")
			equal(t, "header", c.request.Header.Get("X-Team"), "blue")
			equal(t, "fields", strings.Contains(c.raw, `"temperature":0`) && !strings.Contains(c.raw, "ignore_eos"), true)
			equal(t, "a secret in the result", strings.Contains(r.URL+r.Label, "secret"), false)
			models, err := Models(t.Context(), plan)
			equal(t, "models", fmt.Sprint(models, err, " ", s.calls[1].request.URL.Path), "[x y] <nil> "+path+"/models")
		})
	}
}

const recordingText = `{"at":1700000002.5,"tenant":"b","model":"m2","prompt":"é","max_tokens":1,"seed":9007199254740993,"schema":{"z":1,"a":2}}

{"at":1700000000,"tenant":"a","custom_id":"1","body":{"model":"m1","messages":[{"role":"user","content":"hi"}],"max_tokens":2,"stream":false}}
`

func TestReplayKeepsTimesTenantsAndBodies(t *testing.T) {
	windows := strings.ReplaceAll(recordingText, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	for _, text := range []string{recordingText, "\uFEFF" + windows, wide} {
		recording, err := ReadRecording(strings.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		synctest.Test(t, func(t *testing.T) {
			s, plan := serve(t, after(ms, ms))
			plan.Workload, plan.Concurrency, plan.Models, plan.Duration = Workload{Recording: recording}, 0, nil, time.Hour
			plan.Tenants = []Tenant{{Name: "a", Key: "A"}, {Name: "b", Key: "B"}}
			carryOut(t, plan)
			var got []string
			for _, c := range s.calls {
				got = append(got, fmt.Sprintln(c.at, c.request.URL.Path, c.request.Header.Get("Authorization"), c.raw))
			}
			const stream = `"stream":true,"stream_options":{"include_usage":true}}` + "\n"
			equal(t, "requests", strings.Join(got, ""),
				`0s /v1/chat/completions Bearer A {"max_tokens":2,"messages":[{"role":"user","content":"hi"}],"model":"m1",`+stream+
					`2.5s /v1/completions Bearer B {"max_tokens":1,"model":"m2","prompt":"é","schema":{"z":1,"a":2},"seed":9007199254740993,`+stream)

			plan.Concurrency, plan.Duration = 1, 0
			equal(t, "requests of one pass", carryOut(t, plan).Requests, 2)
			plan.Requests, plan.Models = 5, []string{"other"}
			r := carryOut(t, plan)
			equal(t, "over again, for another model", fmt.Sprintln(r.Models[0].Name, r.Models[0].Requests, r.OutputTokens), "other 5 8\n")
		})
	}
}

func TestBadRecordingsNameTheLine(t *testing.T) {
	const good = `{"prompt":"a"}` + "\n\n"
	for text, want := range map[string]string{
		" \n":                                "no request",
		good + `[{"prompt":"a"}]`:            "line 3: it is not one JSON object",
		good + `{"input":"a"}`:               `line 3: it has neither`,
		good + `{"prompt":"a","at":1}`:       `line 3: either every line has "at"`,
		good + `{"prompt":"a","at":"10:00"}`: `line 3: "at" must be`,
		good + `{"prompt":"a","model":1}`:    `line 3: "model" must be`,
		good + `{"body":"a"}`:                `line 3: "body" must be`,
	} {
		if _, err := ReadRecording(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestBadPlansAreRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Plan){
		"not an address":     func(p *Plan) { p.URL = "ftp://server.test" },
		"not both":           func(p *Plan) { p.Rate = 1 },
		"the rate must":      func(p *Plan) { p.Concurrency, p.Rate = 0, math.NaN() },
		"or a rate above 0":  func(p *Plan) { p.Concurrency = 0 },
		"or a duration":      func(p *Plan) { p.Requests = 0 },
		"at least 2":         func(p *Plan) { p.Tenants = []Tenant{{Name: "a"}, {Name: "b"}} },
		"given twice":        func(p *Plan) { p.Concurrency, p.Tenants = 2, []Tenant{{Name: "a"}, {Name: "a"}} },
		"9-1 is not":         func(p *Plan) { p.Workload.Prompt = Length{9, 1} },
		"key was not given":  func(p *Plan) { p.Workload.Recording = Recording{{Tenant: "a"}} },
		"Zipf exponent must": func(p *Plan) { p.Zipf = -1 },
	} {
		plan := Plan{URL: "server.test", Concurrency: 1, Requests: 1, Workload: Workloads()[0]}
		if spoil(&plan); !strings.Contains(fmt.Sprint(plan.Check()), want) {
			t.Errorf("got %v, want %q", plan.Check(), want)
		}
	}
}
