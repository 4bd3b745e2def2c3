package spec

import (
	"fmt"

	"github.com/hotseat/hotseat/gguf"
)

// Entries is where general registers put the code book's entries that they look up, which is how every set does it for
// some books. The indices are consecutive columns. Regions of the same size follow them, so that one pointer passes
// through all.
//
// An entry of four values goes to its row's lane. One of eight takes two lanes: of every four rows, the first two go to
// one region and the others to the next, and the quads are the even and the odd lanes of both.
type Entries struct{ Type gguf.Type }

// Len returns the number of values in an entry.
func (e Entries) Len() int { return e.Type.Codebook().Len }

// Columns returns the number of columns of indices.
func (e Entries) Columns() int { return 4 * RoundQuads / e.Len() / 2 }

// Regions returns the number of regions.
func (e Entries) Regions() int { return e.Len() / 2 }

// Place returns where the entry goes for the index at an offset from the pointer, which is a multiple of 16.
func (e Entries) Place(offset int) (region, at int) {
	row, second := offset/4, offset/2%2
	if e.Len() == 4 {
		return second, 4 * row
	}
	return 2*second + row/2%2, row/4*16 + row%2*8
}

// Find returns the column and the first region that hold a quad.
func (e Entries) Find(quad int) (column, region int) {
	entry := 4 * quad / e.Len()
	return entry / 2, entry % 2 * e.Len() / 4
}

// Book returns the Go expression for the table that such a lookup reads.
func (e Entries) Book(levels []int8) string {
	return fmt.Sprintf("expandedBook(gguf.%v, %#v)", e.Type, levels)
}
