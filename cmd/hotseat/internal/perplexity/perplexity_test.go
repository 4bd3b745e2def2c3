package perplexity_test

import (
	"context"
	"math"
	"reflect"
	"testing"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/perplexity"
	"github.com/hotseat/hotseat/engine"
)

// A die gives each token the same probability at every position.
type die []float64

func (d die) Evaluate(_ context.Context, tokens []engine.Token, from int, visit func(int, []float32)) error {
	for pos := from; pos < len(tokens); pos++ {
		logits := make([]float32, len(d))
		for i, p := range d {
			logits[i] = float32(math.Log(p) + float64(pos)) // a shift that the softmax must remove
		}
		visit(pos, logits)
	}
	return nil
}

func TestChunksAreWholeAndStartWithBOS(t *testing.T) {
	got := perplexity.Chunks([]engine.Token{1, 2, 3, 4, 5, 6, 7}, 3, new(engine.Token(9)))
	if want := [][]engine.Token{{9, 2, 3}, {9, 5, 6}}; !reflect.DeepEqual(got, want) {
		t.Errorf("chunks = %v, want %v", got, want)
	}
}

func TestScoreOfKnownDistributions(t *testing.T) {
	var s perplexity.Score
	if err := s.Add(t.Context(), []engine.Token{2, 2, 2, 2, 0, 1}, 3, die{0.5, 0.25, 0.25}, die{0.2, 0.8, 0}); err != nil {
		t.Fatal(err)
	}
	for name, pair := range map[string][2]float64{
		"count":       {float64(s.Loss.N), 2},
		"loss":        {s.Loss.Value(), 1.5 * math.Ln2},
		"uncertainty": {s.Loss.Uncertainty(), 0.5 * math.Ln2},
		"base loss":   {s.BaseLoss.Value(), -math.Log(0.2*0.8) / 2},
		"divergence":  {s.Divergence.Value(), 0.2*math.Log(0.2/0.5) + 0.8*math.Log(0.8/0.25)},
		"same top":    {s.SameTop.Value(), 0},
	} {
		if !(math.Abs(pair[0]-pair[1]) < 1e-6) {
			t.Errorf("%s = %v, want %v", name, pair[0], pair[1])
		}
	}
	if err := s.Add(t.Context(), []engine.Token{0, 0, 0, 0}, 2, die{0.5, math.NaN()}, nil); err == nil {
		t.Error("NaN logits were scored")
	}
}
