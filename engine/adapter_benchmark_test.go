package engine

import (
	"fmt"
	"testing"

	"github.com/hotseat/hotseat/engine/enginetest"
)

// BenchmarkAdapters serves eight requests at once from a model of Llama 3.2 1B's width, with no adapter, with one of
// rank 16 on every matrix, and with a different one each.
func BenchmarkAdapters(b *testing.B) {
	const requests = 8
	shape := enginetest.Shape1B
	shape.Layers, shape.Vocabulary = 4, 4096
	path := randomFile(b, shape, 1)
	var adapters []Adapter
	for seed := range uint64(requests) {
		adapters = append(adapters, Adapter{Path: adapterFile(b, path, 16, seed)})
	}
	m := must(Open(path, Options{Adapters: adapters, Speculation: Speculation{NoLookup: true}}, RuntimeOptions{}))
	defer m.Close()
	for _, work := range []struct {
		name          string
		prompt, reply int
	}{{"prefill", 64, 1}, {"decode", 1, 32}} {
		for _, distinct := range []int{0, 1, requests} {
			b.Run(fmt.Sprintf("%s/adapters=%d", work.name, distinct), func(b *testing.B) {
				for b.Loop() {
					var streams [requests]*Stream
					for i := range streams {
						r := Request{Tokens: randomTokens(uint64(i), work.prompt), MaxTokens: &work.reply, IgnoreEOS: true, NoCache: true}
						if distinct > 0 {
							r.Adapters = []AdapterScale{{i % distinct, 1}}
						}
						streams[i] = must(m.Generate(b.Context(), r))
					}
					for _, s := range streams {
						must(s.Collect())
					}
				}
				b.ReportMetric(float64(b.N*requests*max(work.prompt, work.reply))/b.Elapsed().Seconds(), "tokens/s")
			})
		}
	}
}
