package gguf

import "math"

// A Q8_0 block is a half-precision scale and 32 signed bytes. A Q4_0 block is a scale and 32 nibbles that are biased
// by 8: byte i holds value i below and value i+16 above.
const (
	smallBlock = 32
	q8Bytes    = 2 + smallBlock
	q4Bytes    = 2 + smallBlock/2
)

func decodeQ8(dst []float32, src []byte) {
	for ; len(dst) > 0; dst, src = dst[smallBlock:], src[q8Bytes:] {
		scale := getHalf(src)
		for i, q := range src[2:q8Bytes] {
			dst[i] = scale * float32(int8(q))
		}
	}
}

func encodeQ8(dst []byte, src []float32) {
	for ; len(src) > 0; dst, src = dst[q8Bytes:], src[smallBlock:] {
		scale := abs(extreme(src[:smallBlock])) / 127
		putHalf(dst, scale)
		inverse := reciprocal(scale)
		for i, x := range src[:smallBlock] {
			// The format rounds halves away from zero. The sum is exact in double precision.
			scaled := float64(float32(x * inverse))
			dst[2+i] = byte(int32(scaled + math.Copysign(0.5, scaled)))
		}
	}
}

func decodeQ4(dst []float32, src []byte) {
	for ; len(dst) > 0; dst, src = dst[smallBlock:], src[q4Bytes:] {
		scale := getHalf(src)
		for i, q := range src[2:q4Bytes] {
			dst[i] = scale * float32(int(q&15)-8)
			dst[i+16] = scale * float32(int(q>>4)-8)
		}
	}
}

func encodeQ4(dst []byte, src []float32) {
	for ; len(src) > 0; dst, src = dst[q4Bytes:], src[smallBlock:] {
		scale := extreme(src[:smallBlock]) / -8
		putHalf(dst, scale)
		inverse := reciprocal(scale)
		// The conversion keeps the compiler from fusing the multiplication and the addition, which rounds differently.
		nibble := func(x float32) byte { return byte(min(int32(float32(x*inverse)+8.5), 15)) }
		for i := range smallBlock / 2 {
			dst[2+i] = nibble(src[i]) | nibble(src[i+16])<<4
		}
	}
}

// extreme returns the first value of the greatest magnitude. Compared by its bits NaN is greatest, so it reaches a
// block's scale and is not lost.
func extreme(values []float32) float32 {
	best := values[0]
	for _, x := range values {
		if math.Float32bits(x)<<1 > math.Float32bits(best)<<1 {
			best = x
		}
	}
	return best
}

// reciprocal returns 1/x, or 0 where that would be infinite.
func reciprocal(x float32) float32 {
	if abs(x) <= 0x1p-128 {
		return 0
	}
	return 1 / x
}
