package gguf

import "math"

// The grid that just spans a group of values is seldom the one closest to them. These searches round the values to a
// few slightly finer and coarser grids, fit each rounding by least squares, and keep the best.

// fitAffine returns a scale and an offset, neither negative, such that values are near scale×q − offset for q in 0..15.
func fitAffine(values []float32) (scale, offset float32) {
	var low, sum, squares float32
	high := values[0]
	for _, x := range values {
		if x < low {
			low = x
		}
		if x > high {
			high = x
		}
		sum += x
		squares += x * x
	}
	n, middle, perSpan := float32(len(values)), (low+high)/2, reciprocal(high-low)
	scale, offset = (high-low)/15, abs(low)
	least := float32(math.Inf(1))
	for _, steps := range [...]float32{14.4, 15, 15.4, 15.8, 16.2, 16.8} {
		var sumQ, sumQQ, sumQX float32
		for _, x := range values {
			q := nearest((x-middle)*perSpan*steps+7.5, 0, 15)
			sumQ += q
			sumQQ += q * q
			sumQX += q * x
		}
		s := (n*sumQX - sumQ*sum) * reciprocal(n*sumQQ-sumQ*sumQ)
		o := (s*sumQ - sum) / n
		if o < 0 {
			s, o = sumQX*reciprocal(sumQQ), 0
		}
		if residual := squares - s*sumQX + o*sum; s >= 0 && residual < least {
			scale, offset, least = s, o, residual
		}
	}
	return scale, offset
}

// fitLinear returns a scale such that values are near scale×q for q in -32..31.
func fitLinear(values []float32) (scale float32) {
	perExtreme := reciprocal(extreme(values))
	var most float32
	for _, level := range [...]float32{-32.6, -32.3, -32, -31.7, -31.4, -31.1, -30.8, -30.4, -30} {
		var sumQQ, sumQX float32
		for _, x := range values {
			q := nearest(x*perExtreme*level, -32, 31)
			sumQQ += q * q
			sumQX += q * x
		}
		if s := sumQX * reciprocal(sumQQ); s*sumQX > most {
			scale, most = s, s*sumQX
		}
	}
	return scale
}

// nearest returns the whole number in low..high that is closest to x.
func nearest(x, low, high float32) float32 {
	if x > high {
		return high
	}
	if x > low {
		const noFraction = 3 << 22 // floats of this size are whole numbers
		return float32(x+noFraction) - noFraction
	}
	return low
}
