package pool_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

// BenchmarkLease measures what the pool adds to a request for a loaded model, among forty that it has served.
func BenchmarkLease(b *testing.B) {
	dir := folder(b)
	for name := range 40 {
		script(b, in(dir, fmt.Sprint(name)).Path, "x")
	}
	p := open(b, pool.Config{ModelsMax: 3}, dir)
	var last string
	for _, m := range p.Models() {
		last = m.ID
		must(b, p.Load(b.Context(), last))
	}
	b.ReportAllocs()
	for b.Loop() {
		must(b, p.Load(b.Context(), last))
	}
}

// BenchmarkSwap measures the time to the first token of a fresh 8-token prompt, when one model of the 1B shape must
// make way for another whose tables were kept. load-ms is the part of that spent getting the lease.
func BenchmarkSwap(b *testing.B) {
	dir, names := pool.Source{Path: b.TempDir()}, []string{"a", "b"}
	for _, name := range names {
		must(b, enginetest.WriteRandom(in(dir, name).Path, enginetest.Random{Shape: enginetest.Shape1B, Quant: "q4_k_m"}))
	}
	p, err := pool.New(pool.Config{Sources: []pool.Source{dir}, ModelsMax: 1})
	must(b, err)
	defer p.Close()
	for _, name := range names {
		must(b, p.Load(b.Context(), name))
	}
	var loading time.Duration
	for turn := 0; b.Loop(); turn++ {
		lease := acquire(b, p, names[turn%2])
		_, err := generate(b.Context(), lease, engine.Request{Prompt: "8 tokens", MaxTokens: new(1), NoCache: true})
		must(b, err)
		lease.Release()
		loading += lease.LoadTime()
	}
	b.ReportMetric(loading.Seconds()*1000/float64(b.N), "load-ms")
}
