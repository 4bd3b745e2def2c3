package arch

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Options are what a user asks of a model that changes its program.
type Options struct {
	Pooling Pooling
	Context int // the longest that will be served; 0 is the model's own
	Rope    Rope
}

// Rope is engine.Rope, where its fields are explained.
type Rope struct {
	Scaling                                 string
	Scale, Base                             float64
	OriginalContext                         int
	Magnitude, BetaFast, BetaSlow, Unspared float64
}

func (p *Params) override(o Rope) error {
	if o == (Rope{}) {
		return nil
	}
	if architectures[p.Architecture].learnedPositions {
		return errors.New("the model has learned its positions, so it has no rope to set: go without the rope and YaRN settings")
	}
	p.RopeScale, p.RopeBase = cmp.Or(o.Scale, p.RopeScale), cmp.Or(o.Base, p.RopeBase)
	p.OriginalContext, p.RopeMagnitude = cmp.Or(o.OriginalContext, p.OriginalContext), cmp.Or(p.RopeMagnitude, 1)*cmp.Or(o.Magnitude, 1)
	p.Yarn.Fast, p.Yarn.Slow, p.Yarn.Unspared = cmp.Or(o.BetaFast, p.Yarn.Fast), cmp.Or(o.BetaSlow, p.Yarn.Slow), o.Unspared
	switch strings.ToLower(o.Scaling) {
	case "":
	case "none":
		p.RopeScale, p.Yarn.On = 0, false
	case "linear":
		p.Yarn.On = false
	case "yarn":
		p.Yarn.On = true
	default:
		return fmt.Errorf("there is no rope scaling %.40q: use none, linear or yarn", o.Scaling)
	}
	p.Yarn.On = p.Yarn.On && o.Unspared != 1
	if err := p.validate(); err != nil {
		return fmt.Errorf("%w: correct the rope and YaRN settings", err)
	}
	return nil
}
