package gguf

import (
	"math"
	"slices"
)

// The grid that just spans a group of values is seldom the one closest to them. These searches round the values to some
// finer and coarser grids, fit each rounding by weighted least squares, and keep the best.

// A grid is the levels that a type's codes stand for, in rising order.
type grid struct {
	low, high float32
	// These are indexed by place. Halfway between two levels is always a multiple of a half, so the tables are exact.
	level [places]float32
	code  [places]byte
}

const places = 512

// place returns the index in a grid's tables of a value, given twice that value plus places/2.
func place(doubled float32) int { return min(max(int(doubled), 0), places-1) }

func newGrid(levels []int8) *grid {
	g, code := &grid{low: float32(levels[0]), high: float32(levels[len(levels)-1])}, 0
	for i := range places {
		if code+1 < len(levels) && i-places/2 >= int(levels[code])+int(levels[code+1]) {
			code++
		}
		g.level[i], g.code[i] = float32(levels[code]), byte(code)
	}
	return g
}

// evenGrid returns the grid of the whole numbers from low to high.
func evenGrid(low, high int8) *grid {
	var levels []int8
	for level := low; level <= high; level++ {
		levels = append(levels, level)
	}
	return newGrid(levels)
}

// A line gives the value scale×level − offset to each level of a grid.
type line struct{ scale, offset float32 }

// inverse returns what a value is multiplied by, and what is then added, to find its [place].
func (l line) inverse() (factor, shift float32) {
	factor = 2 * reciprocal(l.scale)
	return factor, l.offset*factor + places/2
}

// A group is some values that share a line, and how much an error in each counts.
type group struct {
	*grid
	values, weights []float32
}

func (g group) totalWeight() (sum float32) {
	for _, weight := range g.weights {
		sum += weight
	}
	return sum
}

// round stores the code of the level that is nearest to each value.
func (g group) round(codes []byte, l line) {
	factor, shift := l.inverse()
	for i, x := range g.values {
		codes[i] = g.code[place(x*factor+shift)]
	}
}

// loss returns the weighted sum of the squared errors of rounding to a line.
func (g group) loss(l line) (sum float32) {
	factor, shift := l.inverse()
	weights := g.weights[:len(g.values)]
	for i, x := range g.values {
		miss := l.scale*g.level[place(x*factor+shift)] - l.offset - x
		sum += weights[i] * miss * miss
	}
	return sum
}

// sums rounds the values x to levels q on a line, and returns the weighted sums of q, q² and qx.
func (g group) sums(l line) (q, qq, qx float32) {
	factor, shift := l.inverse()
	weights := g.weights[:len(g.values)]
	for i, x := range g.values {
		level := g.level[place(x*factor+shift)]
		weighted := weights[i] * level
		q += weighted
		qq += weighted * level
		qx += weighted * x
	}
	return q, qq, qx
}

// fitScale returns the best line with no offset. Each try puts the value of greatest magnitude at one of the reaches.
func (g group) fitScale(reaches []float32) (best line) {
	var most float32 // of the values' weighted squares that a line accounts for
	try := func(l line) {
		_, qq, qx := g.sums(l)
		if scale := qx * reciprocal(qq); scale*qx > most {
			best.scale, most = scale, scale*qx
		}
	}
	peak := extreme(g.values)
	for _, reach := range reaches {
		try(line{scale: peak / reach})
	}
	try(best)
	return best
}

// fitLine returns the best line, whose scale is not negative. Nor is its offset, unless signed is set. Each try puts the
// least and greatest values so many levels past the two ends of the grid.
func (g group) fitLine(overhangs [][2]float32, signed bool) line {
	var weight, sum, squares float32
	low, high := g.values[0], g.values[0]
	for i, x := range g.values {
		if x < low {
			low = x
		} else if x > high {
			high = x
		}
		weight, sum, squares = weight+g.weights[i], sum+g.weights[i]*x, squares+g.weights[i]*x*x
	}
	if low > 0 && !signed {
		low = 0
	}
	best, least := line{(high - low) / g.high, -low}, float32(math.Inf(1))
	try := func(l line) {
		q, qq, qx := g.sums(l)
		l.scale = (weight*qx - q*sum) * reciprocal(weight*qq-q*q)
		if l.offset = (l.scale*q - sum) / weight; l.offset < 0 && !signed {
			l = line{scale: qx * reciprocal(qq)}
		}
		if left := squares - l.scale*qx + l.offset*sum; l.scale > 0 && left < least {
			best, least = l, left
		}
	}
	for _, past := range overhangs {
		scale := (high - low) / (g.high + past[0] + past[1])
		try(line{scale, -low - past[0]*scale})
	}
	for range 2 {
		try(best)
	}
	return best
}

// spaced returns count numbers from first to last.
func spaced(first, last float32, count int) []float32 {
	numbers := slices.Repeat([]float32{first}, count)
	for i := range numbers {
		numbers[i] += (last - first) * float32(i) / float32(count-1)
	}
	return numbers
}
