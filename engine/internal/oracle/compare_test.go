package oracle

import (
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/convert"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func runOracle(t *testing.T, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), testenv.Oracle(t, program), args...)
	cmd.Env = append(os.Environ(), "HF_HUB_OFFLINE=1", "OMP_WAIT_POLICY=passive")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", program, err, out)
	}
}

func converted(t *testing.T, dir, typ string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), typ+".gguf")
	check(t, convert.Folder(t.Context(), dir, path, convert.Options{Type: typ}))
	return path
}

// open keeps keys and values at F32, as the oracles are told to.
func open(t *testing.T, path string) *engine.Model {
	t.Helper()
	return openWith(t, path, engine.Options{})
}

func openWith(t *testing.T, path string, o engine.Options) *engine.Model {
	t.Helper()
	o.KeyType, o.ValueType = "f32", "f32"
	model, err := engine.Open(path, o, engine.RuntimeOptions{})
	check(t, err)
	t.Cleanup(func() { check(t, model.Close()) })
	return model
}

// evaluate returns the logits of every position, one after another.
func evaluate(t *testing.T, model *engine.Model, tokens []engine.Token) []float32 {
	t.Helper()
	all := make([]float32, 0, len(tokens)*model.Info().Vocabulary)
	check(t, model.Evaluate(t.Context(), tokens, 0, func(_ int, logits []float32) { all = append(all, logits...) }))
	return all
}

func floats(data []byte) []float32 {
	values := make([]float32, len(data)/4)
	gguf.F32.Decode(values, data)
	return values
}

func readFloats(t *testing.T, path string) []float32 {
	t.Helper()
	data, err := os.ReadFile(path)
	check(t, err)
	return floats(data)
}

// largestError is NaN if any value is.
func largestError(got, want []float32) float64 {
	var largest float64
	for i := range want {
		largest = max(largest, math.Abs(float64(got[i]-want[i])))
	}
	return largest
}

// meanDivergence is the KL divergence of got's distributions from want's, averaged over positions.
func meanDivergence(vocabulary int) func(got, want []float32) float64 {
	logSum := func(logits []float32) (sum float64) {
		for _, x := range logits {
			sum += math.Exp(float64(x))
		}
		return math.Log(sum)
	}
	return func(got, want []float32) (total float64) {
		for at := 0; at < len(want); at += vocabulary {
			p, q := want[at:at+vocabulary], got[at:at+vocabulary]
			pSum, qSum := logSum(p), logSum(q)
			for i := range p {
				logP, logQ := float64(p[i])-pSum, float64(q[i])-qSum
				total += math.Exp(logP) * (logP - logQ)
			}
		}
		return total / float64(len(want)/vocabulary)
	}
}

func expectClose(t *testing.T, what string, distance func(got, want []float32) float64, got, want []float32, limit float64) {
	t.Helper()
	if len(got) != len(want) || len(want) == 0 {
		t.Fatalf("%s: got %d logits, want %d", what, len(got), len(want))
	}
	if d := distance(got, want); d <= limit {
		t.Logf("%s: %.2g", what, d)
	} else {
		t.Errorf("%s: %.2g, over the limit of %g", what, d, limit)
	}
}
