package kernels

import (
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// A page's positions are the columns of a strip.
var _ [PageTokens]struct{} = [simd.Strip]struct{}{}

// A cacheLayout locates one layer within a page. Each head has its keys and then its values, both as strips:
//
//	keys    [HeadDim][PageTokens]                 transposed, so that a score needs no sum across lanes
//	values  [HeadDim/Strip][PageTokens][Strip]    with HeadDim rounded up
type cacheLayout struct {
	KVShape
	keyHalf, valueHalf bool
	start, headBytes   int
	keyBytes           int
	valueStrips        int
	valueStripBytes    int
}

func layOutPage(shapes []KVShape, cfg Config) (caches []cacheLayout, pageBytes int) {
	for _, shape := range shapes {
		c := cacheLayout{
			KVShape: shape, start: pageBytes,
			keyHalf: cfg.KeyType == gguf.F16, valueHalf: cfg.ValueType == gguf.F16,
			keyBytes:        cfg.KeyType.RowBytes(shape.HeadDim * PageTokens),
			valueStrips:     ceilDiv(shape.HeadDim, simd.Strip),
			valueStripBytes: cfg.ValueType.RowBytes(PageTokens * simd.Strip),
		}
		c.headBytes = c.keyBytes + c.valueStrips*c.valueStripBytes
		caches = append(caches, c)
		pageBytes += shape.Heads * c.headBytes
	}
	return caches, pageBytes
}

func (c *cacheLayout) keys(page Page, head int) []byte {
	return page[c.start+head*c.headBytes:][:c.keyBytes]
}

func (c *cacheLayout) values(page Page, head, strip int) []byte {
	return page[c.start+head*c.headBytes+c.keyBytes+strip*c.valueStripBytes:][:c.valueStripBytes]
}

// store writes one head's key and value at a slot of a page. halves is scratch space.
func (c *cacheLayout) store(set *simd.Set, page Page, head, slot int, key, value []float32, halves []uint16) {
	if c.keyHalf {
		set.ToHalf(halves[:len(key)], key)
		setColumn(simd.View[uint16](c.keys(page, head))[slot:], halves[:len(key)])
	} else {
		setColumn(simd.View[float32](c.keys(page, head))[slot:], key)
	}
	for strip := range c.valueStrips {
		part, dst := value[strip*simd.Strip:min((strip+1)*simd.Strip, len(value))], c.values(page, head, strip)
		if c.valueHalf {
			set.ToHalf(simd.View[uint16](dst)[slot*simd.Strip:][:len(part)], part)
		} else {
			copy(simd.View[float32](dst)[slot*simd.Strip:], part)
		}
	}
}

func setColumn[T any](strip, column []T) {
	for i, v := range column {
		strip[i*simd.Strip] = v
	}
}
