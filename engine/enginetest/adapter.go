package enginetest

import (
	"io"
	"math"
	"math/rand/v2"

	"github.com/hotseat/hotseat/engine/internal/lora"
	"github.com/hotseat/hotseat/gguf"
)

// WriteAdapter writes a LoRA adapter of random F16 weights for the model at base. It changes every matrix, by enough to
// change a reply.
func WriteAdapter(path, base string, rank int, seed uint64) error {
	f, err := gguf.Open(base)
	if err != nil {
		return err
	}
	defer f.Close()
	rng := rand.New(rand.NewPCG(seed, 1))
	random := func(name string, cols, rows int) gguf.TensorSource {
		return gguf.TensorSource{Name: name, Type: gguf.F16, Shape: []int{cols, rows}, Write: func(w io.Writer) error {
			return noise{rows: rows, cols: cols, deviation: 0.5 / math.Sqrt(float64(cols))}.write(w, gguf.F16, rng)
		}}
	}
	var tensors []gguf.TensorSource
	for _, t := range f.Tensors {
		switch a, b := t.Name+lora.SuffixA, t.Name+lora.SuffixB; {
		case t.Name == lora.Embedding:
			tensors = append(tensors, random(a, rank, t.Shape[1]), random(b, rank, t.Shape[0]))
		case len(t.Shape) == 2:
			tensors = append(tensors, random(a, t.Shape[0], rank), random(b, rank, t.Shape[1]))
		}
	}
	architecture, _ := f.Metadata.String("general.architecture")
	return gguf.WriteFile(path, lora.Metadata(architecture, float32(rank)), tensors)
}
