package perplexity

import (
	"context"
	"slices"

	"github.com/hotseat/hotseat/engine"
)

// A Shifting model hides more of a long text from later positions, as [engine.Model] does.
type Shifting interface {
	Model
	Unseen(pos int) (first, end int)
}

// Recomputed is what a shifting model approximates: it reads each window afresh, as if the rest had never been there.
type Recomputed struct{ Shifting Shifting }

// Evaluate makes Recomputed a [Model].
func (r Recomputed) Evaluate(ctx context.Context, tokens []engine.Token, from int, visit func(int, []float32)) error {
	for from < len(tokens) {
		first, end := r.Shifting.Unseen(from)
		stop := from + 1
		for ; stop < len(tokens); stop++ {
			if _, next := r.Shifting.Unseen(stop); next != end {
				break
			}
		}
		dropped := end - first
		err := r.Shifting.Evaluate(ctx, slices.Concat(tokens[:first], tokens[end:stop]), from-dropped, func(pos int, logits []float32) {
			visit(pos+dropped, logits)
		})
		if err != nil {
			return err
		}
		from = stop
	}
	return nil
}
