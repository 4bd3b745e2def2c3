package gateway

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotseat/hotseat/auth"
	"github.com/hotseat/hotseat/auth/authtest"
	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
	"github.com/hotseat/hotseat/telemetry"
)

// onEachStore runs a benchmark with every limit set on a key and on its tenant, and every request traced to a collector.
// request is a streamed chat with that key.
func onEachStore(b *testing.B, source pool.Source, run func(b *testing.B, f *fixture, request string)) {
	for _, store := range []string{"SQLite", "PostgreSQL"} {
		b.Run(store, func(b *testing.B) {
			database := filepath.Join(b.TempDir(), "hotseat.db")
			if store == "PostgreSQL" {
				database = authtest.Postgres(b)
			}
			authority, err := auth.Open(auth.Config{Database: database})
			check(b, err)
			b.Cleanup(func() { check(b, authority.Close()) })
			limits := auth.Limits{Models: []string{"*"}, RPM: 1e7, TPM: 1e9, Concurrency: 10_000, DailyTokens: 1e12, MonthlyTokens: 1e12}
			_, secret, err := authority.CreateKey(b.Context(), "acme", auth.User, auth.Terms{Limits: limits})
			check(b, err)
			_, err = authority.SetTenant(b.Context(), "acme", func(t *auth.Tenant) error {
				t.Limits = limits
				return nil
			})
			check(b, err)

			f := serveWith(b, setup{config: Config{Authority: authority, Telemetry: traced(b)}}, source)
			run(b, f, withHeader(rawPost(chatPath, `{"stream":true,`+sayHi+`}`), bearer(secret)))
		})
	}
}

// traced exports to a collector, which must have heard something by the end.
func traced(b *testing.B) *telemetry.Telemetry {
	var received atomic.Int64
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		n, _ := io.Copy(io.Discard, r.Body)
		received.Add(n)
	}))
	b.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", collector.URL)
	recorder, err := telemetry.FromEnvironment(b.Context(), telemetry.Options{})
	check(b, err)
	b.Cleanup(func() {
		recorder.Shutdown(context.Background())
		collector.Close()
		equal(b, "traces were exported", received.Load() > 0, true)
	})
	return recorder
}

// BenchmarkOverhead gets a short reply from the engine alone and over HTTP in turn, and reports the difference between
// their percentiles, to the last byte. The client's own time counts against the gateway.
func BenchmarkOverhead(b *testing.B) { benchmarkOverhead(b, 0) }

// BenchmarkOverheadAfterAPause is the same for a request that finds no keys or stock at hand, and so waits for the database.
func BenchmarkOverheadAfterAPause(b *testing.B) { benchmarkOverhead(b, 3*time.Second) }

func benchmarkOverhead(b *testing.B, pause time.Duration) {
	onEachStore(b, greeter(b), func(b *testing.B, f *fixture, request string) {
		lease, err := f.pool.Acquire(b.Context(), "")
		check(b, err)
		defer lease.Release()
		chat := &engine.Chat{Messages: []engine.Message{{Role: engine.User, Content: "hi"}}}
		w := f.dial()
		w.send(request).receive().chunks()

		var direct, served []time.Duration
		for b.Loop() {
			time.Sleep(pause)
			start := time.Now()
			stream, err := lease.Model().Generate(b.Context(), engine.Request{Chat: chat, Tenant: "acme"})
			check(b, err)
			_, err = stream.Collect()
			direct = append(direct, time.Since(start))
			check(b, err)

			check(b, w.SetDeadline(time.Now().Add(patience)))
			start = time.Now()
			reply := w.send(request).receive()
			served = append(served, time.Since(start))
			equal(b, "the reply is whole", reply.status == 200 && strings.HasSuffix(reply.body, "[DONE]\n\n"), true)
		}
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(percentileMS(direct, 99), "engine-p99-ms")
		b.ReportMetric(percentileMS(served, 50)-percentileMS(direct, 50), "added-p50-ms")
		b.ReportMetric(percentileMS(served, 99)-percentileMS(direct, 99), "added-p99-ms")
	})
}

func percentileMS(times []time.Duration, percent int) float64 {
	slices.Sort(times)
	return times[(len(times)*percent+99)/100-1].Seconds() * 1000
}

// BenchmarkOpenStreams holds 2,000 streams open, with the most slots that a model can have and then with the
// default. The rest wait and get pings. It fails unless every one is alive once all are open. The memory includes the clients'.
func BenchmarkOpenStreams(b *testing.B) {
	const streams = 2000
	for _, c := range []struct {
		name  string
		slots int
	}{{"generating", 1024}, {"queued", 0}} {
		b.Run(c.name, func(b *testing.B) {
			source := scripted(b, "endless", enginetest.Script{Pieces: []string{"on "}, Loop: true, Context: 1 << 18})
			source.Options.Parallel = c.slots
			onEachStore(b, source, func(b *testing.B, f *fixture, request string) {
				for b.Loop() {
					holdStreams(b, f, request, streams)
				}
			})
		})
	}
}

func holdStreams(b *testing.B, f *fixture, request string, streams int) {
	before, start := goMemory(), time.Now()
	wires, lines := make([]*wire, streams), make([]atomic.Int64, streams)
	for i := range wires {
		wires[i] = f.dial().send(request)
	}
	for i, w := range wires {
		reply, err := http.ReadResponse(w.reader, nil) //nolint:bodyclose // closing the wire ends it
		check(b, err)
		if reply.StatusCode != http.StatusOK {
			b.Fatalf("stream %d: %s", i, readAll(b, reply).body)
		}
		go func() {
			for body := bufio.NewScanner(reply.Body); body.Scan(); {
				lines[i].Add(1)
			}
		}()
	}
	b.ReportMetric(time.Since(start).Seconds(), "s-to-open")
	for i := range lines {
		lines[i].Store(0)
	}
	for i := range lines {
		eventually(b, "a token or a ping", func() bool { return lines[i].Load() > 0 })
	}

	probe, probes := f.dial(), make([]time.Duration, 500)
	for i := range probes {
		start := time.Now()
		probe.send("GET /ready HTTP/1.1\r\nHost: localhost\r\n\r\n").receive().is(200)
		probes[i] = time.Since(start)
	}
	equal(b, "requests held", f.pool.Status().Active, streams)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(streams), "streams")
	b.ReportMetric(float64(goMemory()-before)/1024/float64(streams), "KiB/stream")
	b.ReportMetric(percentileMS(probes, 99), "probe-p99-ms")

	for _, w := range wires {
		w.Close()
	}
	eventually(b, "the streams to end", func() bool { return f.pool.Status().Active == 0 })
}

func goMemory() int64 {
	var m runtime.MemStats
	runtime.GC()
	runtime.GC() // which empties sync.Pools
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc + m.StackInuse)
}
