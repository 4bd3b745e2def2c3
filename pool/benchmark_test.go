package pool_test

import (
	"fmt"
	"os"
	"testing"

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

// BenchmarkSwap measures the wait for a lease when one model of the 1B shape must make way for another whose
// tables were kept.
func BenchmarkSwap(b *testing.B) {
	dir, names := pool.Source{Path: b.TempDir()}, []string{"a", "b"}
	must(b, enginetest.WriteRandom(in(dir, "a").Path, enginetest.Random{Shape: enginetest.Shape1B, Quant: "q4_k_m"}))
	must(b, os.Link(in(dir, "a").Path, in(dir, "b").Path))
	p := open(b, pool.Config{ModelsMax: 1}, dir)
	for _, name := range names {
		must(b, p.Load(b.Context(), name))
	}
	for turn := 0; b.Loop(); turn++ {
		b.StopTimer()
		lease := acquire(b, p, names[(turn+1)%2])
		_, err := lease.Model().Time(b.Context(), engine.Workload{Generate: 1, Streams: 1}) // pages the weights in
		must(b, err)
		lease.Release()
		b.StartTimer()
		must(b, p.Load(b.Context(), names[turn%2]))
	}
}
