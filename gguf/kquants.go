package gguf

// The K types split 256 values into groups, each with an integer scale that a half-precision number multiplies.
//
// Q4_K: two halves (the units of scales and of offsets), eight 6-bit scales and offsets in 12 bytes, 128 bytes of
// nibbles. A value is scale×nibble − offset. Each 32 bytes hold one group of 32 below and the next above.
//
// Q6_K: 128 bytes of low nibbles, 64 bytes of high bit pairs, 16 signed scales, a half. A value is scale×(bits − 32).
const (
	superBlock = 256

	q4kGroup   = 32
	q4kScales  = 4
	q4kNibbles = q4kScales + 12
	q4kBytes   = q4kNibbles + superBlock/2

	q6kGroup  = 16
	q6kHigh   = superBlock / 2
	q6kScales = q6kHigh + superBlock/4
	q6kUnit   = q6kScales + superBlock/q6kGroup
	q6kBytes  = q6kUnit + 2
)

// packScale stores a Q4_K group's scale and offset, in bytes that start as zero.
func packScale(packed []byte, group int, scale, offset byte) {
	if group < 4 {
		packed[group] |= scale
		packed[group+4] |= offset
		return
	}
	packed[group+4] = scale&15 | offset<<4
	packed[group-4] |= scale >> 4 << 6
	packed[group] |= offset >> 4 << 6
}

// q4kPlace returns where a group's nibbles start in the block, and their shift.
func q4kPlace(group int) (at int, shift uint) { return q4kNibbles + group/2*32, uint(group % 2 * 4) }

// q6kPlace does the same for the low and high bits of a Q6_K group. Each half of a block is four runs of 32 values.
func q6kPlace(group int) (low int, lowShift uint, high int, highShift uint) {
	half, run, within := group/8, group/2%4, group%2*q6kGroup
	return half*64 + run%2*32 + within, uint(run / 2 * 4), q6kHigh + half*32 + within, uint(run * 2)
}

func encodeQ4K(dst []byte, src []float32) {
	const groups = superBlock / q4kGroup
	for ; len(src) > 0; dst, src = dst[q4kBytes:], src[superBlock:] {
		clear(dst[:q4kBytes])
		var scales, offsets [groups]float32
		for g := range groups {
			scales[g], offsets[g] = fitAffine(src[g*q4kGroup:][:q4kGroup])
		}
		putHalf(dst, extreme(scales[:])/63)
		putHalf(dst[2:], extreme(offsets[:])/63)
		scaleUnit, offsetUnit := getHalf(dst), getHalf(dst[2:])
		for g := range groups {
			s, o := nearest(scales[g]*reciprocal(scaleUnit), 0, 63), nearest(offsets[g]*reciprocal(offsetUnit), 0, 63)
			packScale(dst[q4kScales:], g, byte(s), byte(o))
			inverse, offset := reciprocal(scaleUnit*s), offsetUnit*o
			at, shift := q4kPlace(g)
			for i, x := range src[g*q4kGroup:][:q4kGroup] {
				dst[at+i] |= byte(nearest((x+offset)*inverse, 0, 15)) << shift
			}
		}
	}
}

func encodeQ6K(dst []byte, src []float32) {
	const groups = superBlock / q6kGroup
	for ; len(src) > 0; dst, src = dst[q6kBytes:], src[superBlock:] {
		clear(dst[:q6kBytes])
		var scales [groups]float32
		for g := range groups {
			scales[g] = fitLinear(src[g*q6kGroup:][:q6kGroup])
		}
		putHalf(dst[q6kUnit:], extreme(scales[:])/-128)
		unit := getHalf(dst[q6kUnit:])
		for g := range groups {
			s := nearest(scales[g]*reciprocal(unit), -128, 127)
			dst[q6kScales+g] = byte(int8(s))
			inverse := reciprocal(unit * s)
			low, lowShift, high, highShift := q6kPlace(g)
			for i, x := range src[g*q6kGroup:][:q6kGroup] {
				q := byte(nearest(x*inverse, -32, 31) + 32)
				dst[low+i] |= q & 15 << lowShift
				dst[high+i] |= q >> 4 << highShift
			}
		}
	}
}
