package convert

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/encode"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/safetensors"
)

// A writer streams a checkpoint's tensors.
type writer struct {
	checkpoint *safetensors.Checkpoint
	headDim    int
	out        *encode.Writer
}

// tensor returns the file's tensor that the matrices of one rule make up.
func (w *writer) tensor(ctx context.Context, matrices []matrix, typ gguf.Type) gguf.TensorSource {
	first := matrices[0]
	if typ == gguf.MXFP4 {
		return w.out.Copy(ctx, gguf.TensorSource{Name: first.Name, Type: typ, Shape: first.Shape, Write: func(out io.Writer) error {
			return w.checkpoint.Guard(func() error { return writePacked(out, matrices) })
		}})
	}
	source := w.out.Encode(ctx, encode.Tensor{
		Name: first.Name, Type: typ, Shape: []int{first.cols, first.rows, len(matrices)},
		Read: func(dst []float32, row int) error {
			return w.checkpoint.Guard(func() error {
				for len(dst) > 0 {
					m, within := matrices[row/first.rows], row%first.rows
					rows := min(m.rows-within, len(dst)/m.cols)
					m.read(dst[:rows*m.cols], within)
					dst, row = dst[rows*m.cols:], row+rows
				}
				return nil
			})
		},
	})
	source.Shape = first.Shape // the same values, but a vector has lost its second dimension
	return source
}

// writePacked copies blocks of MXFP4, which need no rounding.
func writePacked(out io.Writer, matrices []matrix) error {
	for _, m := range matrices {
		blocks := make([]byte, gguf.MXFP4.RowBytes(m.rows*m.cols))
		m.repack(blocks, 0, m.rows)
		if err := checkExponents(blocks); err != nil {
			return err
		}
		if _, err := out.Write(blocks); err != nil {
			return err
		}
	}
	return nil
}

// checkExponents refuses a block whose largest value, which is 6 times its scale, would not be finite.
func checkExponents(blocks []byte) error {
	const largest = 127 + 125
	for block := range slices.Chunk(blocks, gguf.MXFP4.BlockBytes()) {
		if block[0] > largest {
			return errors.New("it holds a scale that is too large: the checkpoint is damaged, so download it again or use another")
		}
	}
	return nil
}
