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

// unpackScale returns a Q4_K group's scale and offset. Groups 0 to 3 have the low six bits of bytes 0 to 7; groups 4
// to 7 have the nibbles of bytes 8 to 11, topped up with the two bits that the others leave.
func unpackScale(packed []byte, group int) (scale, offset byte) {
	if group < 4 {
		return packed[group] & 63, packed[group+4] & 63
	}
	return packed[group+4]&15 | packed[group-4]>>6<<4, packed[group+4]>>4 | packed[group]>>6<<4
}

// packScale is the inverse of unpackScale, on bytes that start as zero.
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

func decodeQ4K(dst []float32, src []byte) {
	for ; len(dst) > 0; dst, src = dst[superBlock:], src[q4kBytes:] {
		scaleUnit, offsetUnit := getHalf(src), getHalf(src[2:])
		for g := range superBlock / q4kGroup {
			s, o := unpackScale(src[q4kScales:], g)
			scale, offset := scaleUnit*float32(s), offsetUnit*float32(o)
			at, shift := q4kPlace(g)
			for i, q := range src[at : at+q4kGroup] {
				dst[g*q4kGroup+i] = scale*float32(q>>shift&15) - offset
			}
		}
	}
}

func decodeQ6K(dst []float32, src []byte) {
	for ; len(dst) > 0; dst, src = dst[superBlock:], src[q6kBytes:] {
		unit := getHalf(src[q6kUnit:])
		for g := range superBlock / q6kGroup {
			scale := unit * float32(int8(src[q6kScales+g]))
			low, lowShift, high, highShift := q6kPlace(g)
			for i := range q6kGroup {
				q := src[low+i]>>lowShift&15 | src[high+i]>>highShift&3<<4
				dst[g*q6kGroup+i] = scale * float32(int(q)-32)
			}
		}
	}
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
