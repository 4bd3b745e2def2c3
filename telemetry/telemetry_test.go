package telemetry

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/hotseat/hotseat/telemetry/telemetrytest"
)

const callersTrace, callersSpan = "4bf92f3577b34da6a3ce929d0e0e4736", "00f067aa0ba902b7"

func chat() *Request {
	const ms = time.Millisecond
	return &Request{
		Method: "POST", Route: "/chat/completions", Operation: Chat, Tenant: "acme", Model: "tiny", Status: 200,
		Start: time.Unix(1_700_000_000, 0), Took: 130 * ms,
		Phases:   Phases{Read: 1 * ms, Room: 2 * ms, Load: 4 * ms, Tokenize: 8 * ms, Queue: 16 * ms, Prefill: 32 * ms, Decode: 64 * ms},
		Usage:    Usage{PromptTokens: 30, CachedTokens: 10, GeneratedTokens: 5, DraftedTokens: 4, AcceptedTokens: 3},
		Settings: Settings{Choices: 1},
	}
}

func record(t *Telemetry, r *Request, traceparent string) {
	t.End(t.Begin(r.Start, traceparent, ""), r)
}

func scrape(t *Telemetry) string {
	var text strings.Builder
	if err := t.WriteMetrics(&text); err != nil {
		panic(err)
	}
	return text.String()
}

func TestTracesAndMetricsArriveOverHTTPAndGRPC(t *testing.T) {
	for _, protocol := range []string{"", "http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			collector := telemetrytest.Start(t)
			t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
			t.Setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20secret")
			t.Setenv("OTEL_SERVICE_NAME", "east")
			recorder, r := must(FromEnvironment(t.Context(), Options{})), chat()
			r.Model = "bad\xffname"
			record(recorder, r, "00-"+callersTrace+"-"+callersSpan+"-01")
			record(recorder, r, "00-"+callersTrace+"-"+callersSpan+"-00") // which the caller has not sampled
			scrape(recorder)
			recorder.Shutdown(t.Context())

			var got []string
			spans := collector.Spans()
			for _, s := range spans {
				got = append(got, fmt.Sprintf("%s %v-%v", s.Name, s.Start.Sub(r.Start), s.End.Sub(r.Start)))
				if parent := spans[len(spans)-1].ID; s.Trace != callersTrace || s.Attributes["service.name"] != "east" ||
					s.ID == parent && s.Parent != callersSpan || s.ID != parent && s.Parent != parent {
					t.Errorf("a span is out of place: %+v", s)
				}
			}
			if want := []string{
				"queue 1ms-3ms", "load 3ms-7ms", "tokenize 7ms-15ms", "queue 15ms-31ms", "prefill 31ms-63ms", "decode 63ms-127ms",
				"chat bad\ufffdname 0s-130ms",
			}; !slices.Equal(got, want) {
				t.Errorf("the spans are %q, want %q", got, want)
			}
			if overGRPC, token := collector.Last(); overGRPC != (protocol == "grpc") || token != "Bearer secret" {
				t.Errorf("over gRPC: %v; the header: %q", overGRPC, token)
			}
			if names := collector.Metrics(); !slices.Contains(names, "gen_ai.server.time_to_first_token") {
				t.Errorf("the metrics are %q", names)
			}
		})
	}
}

// Nothing is exported here: the variables are only read.
func TestVariables(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=http://collector.invalid "
	for variables, want := range map[string]string{
		"":                                     "nothing",
		"OTEL_EXPORTER_OTLP_PROTOCOL=bad":      "nothing",
		endpoint:                               "traces metrics",
		endpoint + "OTEL_SDK_DISABLED=TRUE":    "nothing",
		endpoint + "OTEL_TRACES_EXPORTER=none": "metrics",
		endpoint + "OTEL_METRICS_EXPORTER=prometheus":                "traces",
		endpoint + "OTEL_EXPORTER_OTLP_METRICS_PROTOCOL=grpc":        "traces metrics grpc",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=https://c.invalid/trace": "traces",
		"OTEL_TRACES_EXPORTER=otlp":                                  "traces local",
		"OTEL_TRACES_EXPORTER=zipkin":                                `OTEL_TRACES_EXPORTER is "zipkin": give otlp or none`,
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=udp":                 `OTEL_EXPORTER_OTLP_PROTOCOL is "udp": give http/protobuf or grpc`,
		"OTEL_EXPORTER_OTLP_ENDPOINT=collector.invalid:4317": "OTEL_EXPORTER_OTLP_ENDPOINT is not a URL that begins with http:// or https://, " +
			"which gRPC needs too",
	} {
		t.Run(variables, func(t *testing.T) {
			telemetrytest.Isolate(t)
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			var words []string
			for _, signal := range []string{"TRACES", "METRICS"} {
				d, err := destinationOf(signal)
				if err != nil {
					words = []string{err.Error()}
					break
				} else if d != nil {
					words = slices.Concat(words, []string{d.signal}, only(d.grpc, "grpc"), only(d.local, "local"))
				}
			}
			if got := strings.Join(append(words, only(words == nil, "nothing")...), " "); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

// If recording waited for the collector, or the exit did, this test would never end.
func TestACollectorThatHangsHoldsUpNothing(t *testing.T) {
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			reached, release := make(chan struct{}, 1), make(chan struct{})
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				select {
				case reached <- struct{}{}:
				default:
				}
				<-release
			}))
			server.Config.Protocols = new(http.Protocols)
			server.Config.Protocols.SetHTTP1(true)
			server.Config.Protocols.SetUnencryptedHTTP2(true)
			server.Start()
			defer server.Close()
			defer close(release)
			telemetrytest.Isolate(t)
			for name, value := range map[string]string{
				"EXPORTER_OTLP_ENDPOINT": server.URL, "EXPORTER_OTLP_PROTOCOL": protocol, "BSP_SCHEDULE_DELAY": "1",
				"EXPORTER_OTLP_TIMEOUT": "3600000", "BSP_EXPORT_TIMEOUT": "3600000",
			} {
				t.Setenv("OTEL_"+name, value)
			}
			recorder := must(FromEnvironment(t.Context(), Options{}))
			record(recorder, chat(), "")
			<-reached
			for range 999 { // several times what the queue holds
				record(recorder, chat(), "")
			}
			if want := `http_route="/chat/completions"} 1000`; !strings.Contains(scrape(recorder), want) {
				t.Errorf("the metrics lack %s", want)
			}
			ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancel()
			recorder.Shutdown(ctx)
		})
	}
}

func TestAFailingCollectorIsLoggedOnce(t *testing.T) {
	var log bytes.Buffer
	f := failures{signal: "traces", log: slog.New(slog.NewTextHandler(&log, nil))}
	for _, err := range []error{nil, errors.New("refused"), errors.New("refused"), nil, errors.New("refused")} {
		f.note(err)
	}
	if got := log.String(); strings.Count(got, "\n") != 1 || !strings.Contains(got, "OTEL_TRACES_EXPORTER=none") {
		t.Errorf("the log is %q", got)
	}
}

func TestWithNoCollectorATraceHasOnlyItsCallersID(t *testing.T) {
	for header, want := range map[string]string{"": "", "00-nonsense": "", "00-" + callersTrace + "-" + callersSpan + "-01": callersTrace} {
		if tr := New().Begin(time.Now(), header, ""); tr.ID() != want || tr.WantsContent() {
			t.Errorf("%q gives the id %q", header, tr.ID())
		}
	}
}

func TestLabelsAreBounded(t *testing.T) {
	recorder, r := New(), chat()
	for i := range 3 * maxNames {
		r.Model, r.Tenant = fmt.Sprint("model", i), fmt.Sprint("tenant", i)
		record(recorder, r, "")
	}
	text := scrape(recorder)
	others := fmt.Sprintf(`hotseat_generated_tokens_total{gen_ai_request_model="_other",tenant="_other"} %d`, 2*maxNames*r.GeneratedTokens)
	if series := strings.Count(text, "\nhotseat_generated_tokens_total{"); series != maxNames+1 || !strings.Contains(text, others) {
		t.Errorf("there are %d series, or none is %s", series, others)
	}
}

func TestContentIsValidJSONOfBoundedSize(t *testing.T) {
	text := rapid.Custom(func(t *rapid.T) string {
		piece := rapid.SampledFrom([]string{"", "a", "é", "\xff", `{"a":1}`}).Draw(t, "piece")
		return strings.Repeat(piece, rapid.SampledFrom([]int{1, 1, 100, MaxContent}).Draw(t, "times"))
	})
	rapid.Check(t, func(t *rapid.T) {
		message := Message{Role: "user", Text: text.Draw(t, "text"), Reasoning: text.Draw(t, "reasoning"), Answers: text.Draw(t, "answers")}
		message.Calls = slices.Repeat([]Call{{"id", "name", text.Draw(t, "arguments")}}, rapid.SampledFrom([]int{0, 1, 999}).Draw(t, "calls"))
		messages := append(slices.Repeat([]Message{message}, rapid.SampledFrom([]int{1, 999}).Draw(t, "count")), Message{Role: "user", Text: "last"})
		encoded := encodeMessages(messages)
		// A bad byte takes six to escape.
		if !json.Valid([]byte(encoded)) || !utf8.ValidString(encoded) || len(encoded) > 7*MaxContent || !strings.HasSuffix(encoded, `"last"}]}]`) {
			t.Fatalf("%d bytes: %.300s", len(encoded), encoded)
		}
	})
}

// BenchmarkRequest is what one request pays, with metrics alone and with a trace for a collector too.
func BenchmarkRequest(b *testing.B) {
	telemetrytest.Start(b)
	traced := must(FromEnvironment(b.Context(), Options{}))
	defer traced.Shutdown(b.Context())
	for name, recorder := range map[string]*Telemetry{"metrics": New(), "traced": traced} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for r := chat(); b.Loop(); {
				record(recorder, r, "")
			}
		})
	}
}
