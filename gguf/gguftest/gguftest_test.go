package gguftest

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

func TestWeightsHaveTheStatedSpread(t *testing.T) {
	const deviation = 0.02
	values := make([]float32, 1<<16)
	for _, typ := range gguf.SupportedTypes() {
		typ.Decode(values, Weights(rand.New(rand.NewPCG(1, 2)), typ, len(values), deviation))
		var mean, variance float64
		for _, x := range values {
			mean += float64(x) / float64(len(values))
			variance += float64(x*x) / float64(len(values))
		}
		if spread := math.Sqrt(variance); !(math.Abs(mean) < deviation/20 && math.Abs(spread/deviation-1) < 0.2) {
			t.Errorf("%v: mean %g, deviation %g", typ, mean, spread)
		}
	}
}
