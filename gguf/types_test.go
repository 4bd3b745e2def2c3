package gguf

import (
	"math"
	"slices"
	"strings"
	"testing"
)

func TestBlocksRoundTripWithoutAllocating(t *testing.T) {
	// The error of rounding uniform values in -1..1 to a grid is its step over √12.
	steps := map[Type]float64{F32: 0, F16: 0x1p-11, BF16: 0x1p-8, Q8_0: 1. / 127, Q4_0: 1. / 7, Q4_K: 2. / 15, Q6_K: 1. / 31}
	values := sampleWeights()[2*kindLen:][:kindLen]
	for _, typ := range supportedTypes {
		data, back := make([]byte, typ.RowBytes(len(values))), make([]float32, len(values))
		if n := testing.AllocsPerRun(1, func() { typ.Encode(data, values); typ.Decode(back, data) }); n != 0 {
			t.Errorf("%v allocates %v times", typ, n)
		}
		if got, limit := rmsError(back, values), steps[typ]/math.Sqrt(12); !(got <= limit) {
			t.Errorf("%v: error %g, limit %g", typ, got, limit)
		}
	}
}

func TestConstantBlocks(t *testing.T) {
	for _, typ := range supportedTypes {
		for _, x := range []float32{0, 1e-42, 1, -1, 1000} {
			for _, got := range decoded(typ, encoded(typ, slices.Repeat([]float32{x}, superBlock))) {
				if !(abs(got-x) <= abs(x)/200+1e-40) {
					t.Fatalf("%v turns %v into %v", typ, x, got)
				}
			}
		}
	}
}

func TestNaNStaysNaN(t *testing.T) {
	for _, typ := range []Type{F32, F16, BF16} {
		for _, bits := range []uint32{0x7f800001, 0x7fc00000, 0xffffffff} {
			if got := decoded(typ, encoded(typ, []float32{math.Float32frombits(bits)}))[0]; !math.IsNaN(float64(got)) {
				t.Errorf("%v turns %#x into %v", typ, bits, got)
			}
		}
	}
}

func TestParseType(t *testing.T) {
	if typ, err := ParseType("q4_k"); typ != Q4_K || err != nil {
		t.Errorf("got %v, %v", typ, err)
	}
	for _, name := range []string{"", "q9"} {
		if _, err := ParseType(name); err == nil || !strings.Contains(err.Error(), "Q8_0") {
			t.Errorf("%q: %v", name, err)
		}
	}
}

func BenchmarkEncode(b *testing.B) {
	values := sampleWeights()[:kindLen]
	for _, typ := range supportedTypes {
		b.Run(typ.String(), func(b *testing.B) {
			data := make([]byte, typ.RowBytes(len(values)))
			b.SetBytes(4 * kindLen)
			for b.Loop() {
				typ.Encode(data, values)
			}
		})
	}
}
