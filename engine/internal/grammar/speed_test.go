package grammar_test

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
	"github.com/hotseat/hotseat/engine/internal/tokenizer"
	"github.com/hotseat/hotseat/gguf"
)

var (
	vocabularyFile = flag.String("vocabulary", "", "a GGUF file whose vocabulary the benchmarks use, in place of 128k invented words")
	givenStep      = flag.Duration("step", 0, "the time of a decoding step, in place of that measured on the 1B shape")
)

const (
	prose = `The parcel left the warehouse on Monday, and reached the customer two days later than we had promised. `

	// order is a schema as Pydantic emits it.
	order = `{"$defs":{"Item":{"properties":{"sku":{"pattern":"^[A-Z]{3}-\\d{4}$","title":"Sku","type":"string"},
		"name":{"maxLength":80,"minLength":1,"title":"Name","type":"string"},"quantity":{"maximum":1000,"minimum":1,"type":"integer"},
		"price":{"exclusiveMinimum":0,"type":"number"},"parts":{"items":{"$ref":"#/$defs/Item"},"type":"array"}},
		"required":["sku","name","quantity","price"],"title":"Item","type":"object"},
		"Status":{"enum":["open","shipped","lost"],"type":"string"}},
		"properties":{"id":{"format":"uuid","type":"string"},"placed":{"format":"date-time","type":"string"},
		"email":{"format":"email","type":"string"},"status":{"$ref":"#/$defs/Status"},
		"items":{"items":{"$ref":"#/$defs/Item"},"maxItems":10000,"type":"array"},
		"note":{"anyOf":[{"type":"string"},{"type":"null"}],"default":null}},
		"required":["id","placed","email","status","items"],"title":"Order","type":"object"}`
	anOrder = `{"id": "123e4567-e89b-12d3-a456-426614174000", "placed": "2025-03-14T09:26:53Z", "email": "ada@example.org", ` +
		`"status": "shipped", "items": [{"sku": "LMP-0042", "name": "Brass desk lamp", "quantity": 2, "price": 34.5}, ` +
		`{"sku": "BLB-0007", "name": "Warm white bulb", "quantity": 12, "price": 1.99}], "note": "` + prose + `"}`
)

func loadTokenizer(b *testing.B) *tokenizer.Tokenizer {
	path := *vocabularyFile
	if path == "" {
		path = filepath.Join(b.TempDir(), "words.gguf")
		shape := enginetest.Shape{Width: 32, Layers: 1, Heads: 1, KVHeads: 1, FeedForward: 32, Vocabulary: 128256, Context: 32}
		if err := enginetest.WriteRandom(path, enginetest.Random{Shape: shape}); err != nil {
			b.Fatal(err)
		}
	}
	f := must(gguf.Open(path))
	defer f.Close()
	return must(tokenizer.Load(f))
}

// decodingStep times a free reply of the 1B shape in Q4_0, its quickest type, on all cores.
func decodingStep(b *testing.B) time.Duration {
	if *givenStep > 0 {
		return *givenStep
	}
	path := filepath.Join(b.TempDir(), "1b.gguf")
	if err := enginetest.WriteRandom(path, enginetest.Random{Shape: enginetest.Shape1B, Quant: "q4_0"}); err != nil {
		b.Fatal(err)
	}
	m := must(engine.Open(path, engine.Options{Speculation: engine.Speculation{NoLookup: true}}, engine.RuntimeOptions{}))
	defer m.Close()
	const steps = 64
	reply := must(must(m.Generate(b.Context(), engine.Request{Prompt: "a", MaxTokens: new(steps + 1), IgnoreEOS: true})).Collect())
	return reply.Finish.GenerateTime / steps
}

// BenchmarkMask follows whole replies, each with a new matcher, as a request does. It gives the mean time of a token,
// also as a share of a decoding step, and the time of the reply's slowest token.
func BenchmarkMask(b *testing.B) {
	t, step := loadTokenizer(b), decodingStep(b)
	b.Log("a decoding step takes", step)
	v, logits := grammar.NewVocabulary(t), make([]float32, t.Len())
	long := `"` + strings.Repeat(prose, 4) + `"`
	for _, c := range []struct{ name, schema, reply string }{
		{"order", order, anOrder},
		{"json_object", `{"type":"object"}`, anOrder},
		{"string", `{"type":"string"}`, long},
		{"maxLength", `{"type":"string","maxLength":524288}`, long},
		{"near_maxLength", `{"type":"string","maxLength":103}`, `"` + prose + `"`},
		{"words", `{"type":"string","pattern":"^[\\w ,.]{1,500}$"}`, long},
		{"pattern", `{"type":"string","pattern":"^[A-Z].*\\. $","maxLength":500}`, long},
	} {
		g, tokens := must(schema.Compile([]byte(c.schema))), t.Encode(c.reply, tokenizer.Options{})
		b.Run(c.name, func(b *testing.B) {
			times := make([]time.Duration, len(tokens))
			for b.Loop() {
				m := g.Start(v)
				for i, token := range tokens {
					start := time.Now()
					if m.Mask(logits) != nil || m.Accept(token) != nil {
						b.Fatalf("token %d is refused", i)
					}
					times[i] += time.Since(start)
				}
			}
			mean := b.Elapsed().Seconds() / float64(b.N*len(tokens))
			b.ReportMetric(mean*1e6, "µs/token")
			b.ReportMetric(100*mean/step.Seconds(), "%step")
			b.ReportMetric(slices.Max(times).Seconds()*1e6/float64(b.N), "µs/slowest")
		})
	}
}

func BenchmarkCompile(b *testing.B) {
	var schemas map[string]json.RawMessage
	if err := json.Unmarshal(must(os.ReadFile("schema/testdata/zod.json")), &schemas); err != nil {
		b.Fatal(err)
	}
	schemas["order"] = []byte(order)
	for _, name := range []string{"order", "tree", "tagged", "numbers", "times", "email", "url", "ids", "addresses", "hostname"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				must(schema.Compile(schemas[name]))
			}
		})
	}
}

func BenchmarkTrie(b *testing.B) {
	t := loadTokenizer(b)
	var v *grammar.Vocabulary
	for b.Loop() {
		v = grammar.NewVocabulary(t)
	}
	b.ReportMetric(float64(v.Bytes())/(1<<20), "MiB")
}
