package enginetest

import "github.com/hotseat/hotseat/engine/internal/arch"

// A Recurrence is the size of the Gated DeltaNet layers of a qwen35, which are all but the last of each period.
type Recurrence struct{ KeyHeads, ValueHeads, HeadDim int }

// ShapeHybrid has the size of Qwen3.5 0.8B.
var ShapeHybrid = Shape{
	Width: 1024, Layers: 24, Heads: 8, KVHeads: 2, HeadDim: 256, FeedForward: 3584, Vocabulary: 248320, Context: 262144, Tied: true,
	Period: 4, Recurrence: Recurrence{KeyHeads: 16, ValueHeads: 16, HeadDim: 128},
}

// vary gives a model's layers their windows or recurrences.
func (s Shape) vary(p *arch.Params) {
	var inPeriod []bool
	for layer := range s.Layers {
		inPeriod = append(inPeriod, s.Period == 0 || (layer+1)%s.Period != 0)
	}
	switch r := s.Recurrence; {
	case r != Recurrence{}:
		p.Architecture, p.Recurrent, p.RopeDims = "qwen35", inPeriod, p.HeadDim/4
		p.Delta = arch.Delta{KeyHeads: r.KeyHeads, ValueHeads: r.ValueHeads, KeyDim: r.HeadDim, ValueDim: r.HeadDim, Taps: 4}
		if s.Experts > 0 {
			p.Architecture = "qwen35moe"
		}
	case s.Window > 0:
		p.Window, p.Sliding = s.Window, inPeriod
	}
}
