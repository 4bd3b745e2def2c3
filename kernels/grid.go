package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// A task of a matrix product covers a patch of the result, no larger than this.
const (
	maxTaskRows   = 128
	maxTaskTokens = 540 // every size of tile divides it
)

// A grid cuts a product's result into patches.
type grid struct {
	rows, tokens int // of a patch
	across       int // patches that cover the tokens
}

// A patch is some rows of weights times some tokens.
type patch struct{ row, rows, token, tokens int }

// newGrid returns patches small enough that the workers finish together, and no smaller. Tokens are split last, since
// each split unpacks the same weights again.
func (e *Executor) newGrid(rows int) grid {
	const tasksPerThread = 16
	tokens, tile := len(e.rows), e.shared.inputs[0].Tile
	g := grid{rows: min(max(rows/(tasksPerThread*e.threads)/simd.RowAlign, 1)*simd.RowAlign, maxTaskRows)}
	splits := min(ceilDiv(4*e.threads, ceilDiv(rows, g.rows)), ceilDiv(tokens, 64))
	g.tokens = min(roundUp(ceilDiv(tokens, splits), tile), maxTaskTokens/tile*tile)
	g.across = ceilDiv(tokens, g.tokens)
	return g
}

func (g grid) tasks(rows int) int { return ceilDiv(rows, g.rows) * g.across }

func (g grid) patch(task, rows, tokens int) patch {
	row, token := task/g.across*g.rows, task%g.across*g.tokens
	return patch{row, min(g.rows, rows-row), token, min(g.tokens, tokens-token)}
}
