package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// An Eraser blanks the parts of a page that are not in use, which still hold what its memory held before.
// It outlives its executor, and is safe for concurrent use.
type Eraser struct {
	set    *simd.Set
	caches []cacheLayout
}

// Eraser returns the eraser of the executor's pages.
func (e *Executor) Eraser() Eraser { return Eraser{e.cpu.set, e.caches} }

// Erase leaves nothing in a page but the keys and values of its first positions.
func (e Eraser) Erase(page Page, positions int) {
	w := simd.NewWorkspace(nil)
	for _, c := range e.caches {
		zeros := make([]float32, c.HeadDim)
		for head := range c.Heads {
			for slot := positions; slot < PageTokens; slot++ {
				e.set.SetColumn(w, c.keyKind, c.keys(page, head), slot, zeros)
			}
			for strip := range c.valueStrips {
				clear(c.values(page, head, strip)[c.valueKind.Bytes(positions):])
			}
			// Storing floats leaves the padding of the last strip as it was.
			if width := c.HeadDim % simd.Strip; width > 0 && !c.valueKind.Quantized() {
				last, row := c.values(page, head, c.valueStrips-1), c.valueKind.Bytes(1)
				for slot := range positions {
					clear(last[slot*row:][row/simd.Strip*width : row])
				}
			}
		}
	}
}
