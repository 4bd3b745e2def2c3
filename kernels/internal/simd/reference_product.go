package simd

import (
	"encoding/binary"
	"math"

	"github.com/hotseat/hotseat/gguf"
)

// This file fixes the summation order of the matrix product. Within a block the sums are integers, and so exact; blocks
// are then added in order, one fused multiply-add each. The assembly gives these same bits.

// A block is a run of quantised weights in the form that all types share:
// weight i is scale*groupScales[g]*values[i] - offset*groupOffsets[g], where g is i/16.
type block struct {
	values                    [256]int8
	groupScales, groupOffsets [16]int32
	scale, offset             float32
}

// A format is a quantised type that the matrix product reads.
type format struct {
	input  Encoding
	unpack func(b *block, src []byte)
}

var formats = map[gguf.Type]format{
	gguf.Q8_0: {Full, unpackQ8_0},
	gguf.Q4_0: {Narrow, unpackQ4_0},
	gguf.Q4_K: {Wide, unpackQ4K},
	gguf.Q6_K: {Wide, unpackQ6K},
}

func half(src []byte) float32 { return gguf.HalfToFloat(binary.LittleEndian.Uint16(src)) }

func unpackQ8_0(b *block, src []byte) {
	b.scale = half(src)
	copy(b.values[:], View[int8](src[2:34]))
}

func unpackQ4_0(b *block, src []byte) {
	b.scale = half(src)
	for i, packed := range src[2:18] {
		b.values[i], b.values[i+16] = int8(packed&15)-8, int8(packed>>4)-8
	}
}

func unpackQ4K(b *block, src []byte) {
	b.scale, b.offset = half(src), half(src[2:])
	sixBit := src[4:16]
	for i := range 4 {
		b.setPair(i, sixBit[i]&63, sixBit[i+4]&63)
		b.setPair(i+4, sixBit[i+8]&15|sixBit[i]>>6<<4, sixBit[i+8]>>4|sixBit[i+4]>>6<<4)
	}
	for i, packed := range src[16:144] {
		at := i/32*64 + i%32
		b.values[at], b.values[at+32] = int8(packed&15), int8(packed>>4)
	}
}

// setPair sets the two groups that make up the i-th run of 32 weights.
func (b *block) setPair(i int, scale, offset byte) {
	b.groupScales[2*i], b.groupScales[2*i+1] = int32(scale), int32(scale)
	b.groupOffsets[2*i], b.groupOffsets[2*i+1] = int32(offset), int32(offset)
}

func unpackQ6K(b *block, src []byte) {
	b.scale, b.offset = half(src[208:]), 0
	for g, scale := range src[192:208] {
		b.groupScales[g] = int32(int8(scale))
	}
	for i := range b.values {
		side, quarter := i/128, i%128/32
		low := src[side*64+i%64] >> (quarter / 2 * 4) & 15
		high := src[128+side*32+i%32] >> (quarter * 2) & 3
		b.values[i] = int8(low|high<<4) - 32
	}
}

func (b *block) addNarrow(sum float32, x *narrowBlock) float32 {
	dot := dot16(b.values[:], x.values[:]) + dot16(b.values[16:], x.values[16:])
	return fma(float32(dot), b.scale*x.scale, sum)
}

func (b *block) addWide(sum float32, x *wideBlock) float32 {
	var dot, offsets int32
	for g := range 16 {
		dot += b.groupScales[g] * dot16(b.values[16*g:], x.values[16*g:])
		offsets += b.groupOffsets[g] * int32(x.minus16[g])
	}
	return fma(fma(float32(offsets), b.offset, float32(dot)*b.scale), x.scale, sum)
}

func dot16(a, b []int8) (sum int32) {
	x, y := (*[16]int8)(a), (*[16]int8)(b)
	for i := 0; i < 16; i += 4 {
		sum += int32(x[i])*int32(y[i]) + int32(x[i+1])*int32(y[i+1]) + int32(x[i+2])*int32(y[i+2]) + int32(x[i+3])*int32(y[i+3])
	}
	return sum
}

func fma(a, b, c float32) float32 { return float32(float64(a)*float64(b) + float64(c)) }

func (w *Workspace) quantizedReference(p *Product) {
	f, size := formats[p.Type], p.Type.BlockBytes()
	w.block = block{}
	for row := range p.Rows {
		for t := range p.Tokens {
			p.Out[t*p.OutStride+row] = 0
		}
		for i := range p.In.Cols / p.Type.BlockLen() {
			f.unpack(&w.block, p.Weights[row*p.rowBytes()+i*size:][:size])
			for t := range p.Tokens {
				sum, x := &p.Out[t*p.OutStride+row], p.In.block(p.First+t, i)
				if f.input != Wide {
					*sum = w.block.addNarrow(*sum, &View[narrowBlock](x)[0])
				} else {
					*sum = w.block.addWide(*sum, &View[wideBlock](x)[0])
				}
			}
		}
	}
}

// denseReference adds the products of the columns from first on to p.Out.
func (w *Workspace) denseReference(p *Product, first int) {
	size := p.Type.BlockBytes()
	for row := range p.Rows {
		for col := first; col < p.In.Cols; col += len(w.decoded) {
			weights := w.decoded[:min(len(w.decoded), p.In.Cols-col)]
			p.Type.Decode(weights, p.Weights[row*p.rowBytes()+col*size:][:len(weights)*size])
			for t := range p.Tokens {
				x := p.In.Floats[(p.First+t)*p.In.Stride+col:][:len(weights)]
				var sum float32
				for i, weight := range weights {
					sum += weight * x[i]
				}
				p.Out[t*p.OutStride+row] += sum
			}
		}
	}
}

// smallestPeak keeps a block of zeros from dividing by zero.
const smallestPeak = 1e-30

// round8 sets dst to src/scale, rounded, where the scale maps the largest magnitude to 127.
func round8(dst []int8, src []float32) (scale float32) {
	peak := float32(smallestPeak)
	for _, v := range src {
		peak = max(peak, v, -v)
	}
	inverse := 127 / peak
	for i, v := range src {
		dst[i] = int8(math.RoundToEven(float64(v * inverse)))
	}
	return peak * (1.0 / 127)
}

func negatedSum(values []int8) (sum int16) {
	for _, v := range values {
		sum -= int16(v)
	}
	return sum
}

func quantizeNarrow(dst []byte, src []float32, stride int) {
	for i := range len(src) / 32 {
		b := &View[narrowBlock](dst[i*stride:])[0]
		b.scale = round8(b.values[:], src[i*32:][:32])
		b.start = 128 * int32(negatedSum(b.values[:]))
	}
}

func quantizeWide(dst []byte, src []float32, stride int) {
	for i := range len(src) / 256 {
		b := &View[wideBlock](dst[i*stride:])[0]
		b.scale = round8(b.values[:], src[i*256:][:256])
		for g := range b.minus16 {
			b.minus16[g] = negatedSum(b.values[16*g:][:16])
		}
		clear(b.centres[:])
		for i, v := range b.values {
			b.centres[i/16][i/2%2] -= 32 * int16(v)
		}
		for g := range b.minus32 {
			b.minus32[g] = b.minus16[2*g] + b.minus16[2*g+1]
		}
	}
}
