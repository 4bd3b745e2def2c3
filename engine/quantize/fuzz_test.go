package quantize

import (
	"bytes"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hotseat/hotseat/gguf"
)

// FuzzImatrix requires that an importance matrix which is accepted leaves weights that are still near the originals.
// One in GGUF also serves as a model, for which planning must not fail in any other way than by an error.
func FuzzImatrix(f *testing.F) {
	const cols = 256
	name, importance := "blk.0.ffn_down.weight", slices.Repeat([]float32{1, 0, 1e-3, 50}, cols/4)
	var modern, model bytes.Buffer
	write := func(w io.Writer, keys []gguf.Entry, tensors ...gguf.TensorSource) {
		if err := gguf.Write(w, keys, tensors); err != nil {
			f.Fatal(err)
		}
	}
	write(&modern, []gguf.Entry{{Key: "imatrix.datasets", Value: []string{"a"}}}, tensor(name+".in_sum2", gguf.F32, importance, cols))
	write(&model, madeUp, noise(name, 32, 1), noise("blk.1.attn_v.weight", 32, 2, 1))
	types := slices.DeleteFunc(gguf.SupportedTypes(), func(t gguf.Type) bool { return !t.Quantizable() })
	for i := range types {
		for _, file := range [][]byte{modern.Bytes(), dat(name, importance), model.Bytes()} {
			f.Add(file, uint8(i))
		}
	}
	weights, path := make([]float32, cols), filepath.Join(f.TempDir(), "imatrix")
	for i := range weights {
		weights[i] = float32(math.Sin(float64(i * i)))
	}
	f.Fuzz(func(t *testing.T, file []byte, choice uint8) {
		check(t, os.WriteFile(path, file, 0o600))
		defer os.Remove(path)
		if job, err := Plan(path, Options{Type: []string{"q4_k_m", "q3_k_m", "q2_k", "iq4_xs"}[choice%4]}); err == nil {
			job.Close()
		}
		m, err := readImatrix(path)
		if err != nil {
			return
		}
		importance, _ := m.of(gguf.Tensor{Name: name, Shape: []int{cols, 1}})
		typ := types[int(choice)%len(types)]
		encoded, got := make([]byte, typ.RowBytes(cols)), make([]float32, cols)
		typ.Quantize(encoded, weights, importance)
		typ.Decode(got, encoded)
		for i, x := range got {
			if !(math.Abs(float64(x-weights[i])) <= 8) {
				t.Fatalf("%v makes %v of %v", typ, x, weights[i])
			}
		}
	})
}
