package convert

import (
	"context"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/safetensors"
)

// chunkValues is about how many weights one goroutine converts at a time.
const chunkValues = 1 << 18

// A chunk is one goroutine's buffers.
type chunk struct {
	values  []float32
	encoded []byte
}

func (c *chunk) convert(m matrix, first, rows int, typ gguf.Type) error {
	c.values, c.encoded = resized(c.values, rows*m.cols), resized(c.encoded, typ.RowBytes(rows*m.cols))
	m.read(c.values, first)
	if err := checkRange(c.values, typ); err != nil {
		return fmt.Errorf("%s %w", m.source.Name, err)
	}
	if m.scales != nil && typ == gguf.MXFP4 {
		m.repack(c.encoded, first, rows)
	} else {
		typ.Quantize(c.encoded, c.values, nil)
	}
	return nil
}

func resized[T any](s []T, length int) []T { return slices.Grow(s[:0], length)[:length] }

// checkRange refuses a weight that would not be finite in the file. Quantised blocks keep their scales in F16.
func checkRange(values []float32, typ gguf.Type) error {
	const largestF16, largestBF16 = 65504, 0x1.fep127
	limit := float32(largestF16)
	if typ == gguf.F32 || typ == gguf.BF16 || typ == gguf.MXFP4 {
		limit = largestBF16
	}
	for _, x := range values {
		switch {
		case x >= -limit && x <= limit:
		case math.Abs(float64(x)) <= largestBF16:
			return fmt.Errorf("holds the weight %g, too large for %s: convert to bf16 or f32", x, typ)
		default:
			return fmt.Errorf("holds the weight %g: the checkpoint is damaged, so download it again or use another", x)
		}
	}
	return nil
}

// A writer streams a checkpoint's tensors.
type writer struct {
	checkpoint  *safetensors.Checkpoint
	headDim     int
	progress    func(done, total int64)
	done, total int64
	chunks      []chunk
}

// write converts a chunk on each core, writes the chunks in order, and repeats.
func (w *writer) write(ctx context.Context, out io.Writer, m matrix, typ gguf.Type) error {
	if w.chunks == nil {
		w.chunks = make([]chunk, runtime.GOMAXPROCS(0))
	}
	chunkRows := max(1, chunkValues/m.cols)
	for next := 0; next < m.rows; {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		var group errgroup.Group
		started := 0
		for ; started < len(w.chunks) && next < m.rows; started++ {
			c, first, rows := &w.chunks[started], next, min(chunkRows, m.rows-next)
			group.Go(func() error {
				return w.checkpoint.Guard(func() error { return c.convert(m, first, rows, typ) })
			})
			next += rows
		}
		if err := group.Wait(); err != nil {
			return err
		}
		for _, c := range w.chunks[:started] {
			if _, err := out.Write(c.encoded); err != nil {
				return err
			}
			w.done += int64(len(c.encoded))
		}
		if w.progress != nil {
			w.progress(w.done, w.total)
		}
	}
	return nil
}
