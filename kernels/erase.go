package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// erase leaves nothing in a page of keys and values but those of its first positions.
func (k *PageKind) erase(page Page, positions int) {
	if k.hollow {
		clear(page.host)
	}
	w := simd.NewWorkspace(nil)
	for _, c := range k.caches {
		zeros := make([]float32, c.HeadDim)
		for head := range c.Heads {
			for slot := positions; slot < PageTokens; slot++ {
				k.set.SetColumn(w, c.keyKind, c.keys(page, head), slot, zeros)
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
