//go:build unix

package main_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/hotseat/hotseat/telemetry/telemetrytest"
)

func TestTheLastTraceIsSentAtTheExitAndTheLogHasItsID(t *testing.T) {
	u, collector := newUser(t), telemetrytest.Start(t)
	u.scripted("a.gguf", "Hello")
	u.env = append(u.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL, "OTEL_BSP_SCHEDULE_DELAY=3600000")
	s := u.serve("a.gguf", "--trace-content", "--log-format", "json")
	equal(t, "the reply", s.ask("a"), "Hello")
	must(t, s.cmd.Process.Signal(syscall.SIGTERM))
	equal(t, "the status", s.wait(), 0)

	spans := collector.Spans()
	if len(spans) == 0 {
		t.Fatalf("no trace arrived:\n%s", &s.stderr)
	}
	root, logged := spans[len(spans)-1], ""
	contains(t, root.Attributes["gen_ai.output.messages"], "Hello")
	for line := range strings.Lines(s.stderr.String()) {
		if record := decode[map[string]any](t, line); record["msg"] == "request" {
			logged, _ = record["trace_id"].(string)
		}
	}
	equal(t, "the trace's id in the log", logged, root.Trace)

	u.env = append(u.env, "OTEL_EXPORTER_OTLP_PROTOCOL=udp")
	u.fails(words("serve a.gguf --port 0"), "OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
}
