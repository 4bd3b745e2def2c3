package kernels

import (
	"cmp"
	"math"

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
	group              Group
	keyKind, valueKind simd.StripKind
	start, headBytes   int
	keyBytes           int
	valueStrips        int
	valueStripBytes    int

	rope *Rope // that its keys were rotated by, if any
}

// leastPageBytes is the host's part of a page for which the CPU has no layer. Such a page still stands for its
// tokens in a prefix cache, where something that costs nothing would never have to leave.
const leastPageBytes = 4096

// layOutPages leaves empty the layout of a cache that is away on a device.
func layOutPages(p *Program, cfg Config, away []bool) (caches []cacheLayout, pageBytes [Groups]int) {
	_, keyKind, _ := simd.StripKindsFor(cfg.KeyType)
	valueKind, _, _ := simd.StripKindsFor(cfg.ValueType)
	for i, shape := range p.Caches {
		group := p.GroupOf(Cache(i))
		if away[i] {
			shape.Heads = 0
		}
		c := cacheLayout{
			KVShape: shape, group: group, start: pageBytes[group], keyKind: keyKind, valueKind: valueKind,
			keyBytes:        keyKind.Bytes(keyKind.Depth(shape.HeadDim)),
			valueStrips:     ceilDiv(shape.HeadDim, simd.Strip),
			valueStripBytes: valueKind.Bytes(PageTokens),
		}
		c.headBytes = c.keyBytes + c.valueStrips*c.valueStripBytes
		caches = append(caches, c)
		pageBytes[group] += shape.Heads * c.headBytes
	}
	pageBytes[Full] = cmp.Or(pageBytes[Full], leastPageBytes)
	for _, c := range caches {
		pageBytes[c.group] = cmp.Or(pageBytes[c.group], leastPageBytes)
	}
	return caches, pageBytes
}

func (c *cacheLayout) keys(page Page, head int) []byte {
	return page.host[c.start+head*c.headBytes:][:c.keyBytes]
}

func (c *cacheLayout) values(page Page, head, strip int) []byte {
	return page.host[c.start+head*c.headBytes+c.keyBytes+strip*c.valueStripBytes:][:c.valueStripBytes]
}

// store writes one head's key, which it may change, and value at a slot of a page.
func (c *cacheLayout) store(set *simd.Set, w *worker, page Page, head, slot int, key, value []float32) {
	c.spread(key)
	set.SetColumn(w.Workspace, c.keyKind, c.keys(page, head), slot, key)
	for strip := range c.valueStrips {
		part := value[strip*simd.Strip : min((strip+1)*simd.Strip, len(value))]
		set.SetRow(w.Workspace, c.valueKind, c.values(page, head, strip), slot, part)
	}
}

// spread prepares a key or a query for quantised keys. A few channels of a key are far larger than the rest, and would
// set their block's scale. A Hadamard transform shares them out, and being a rotation of both sides changes no score.
func (c *cacheLayout) spread(head []float32) {
	if !c.keyKind.Quantized() {
		return
	}
	size := len(head) & -len(head)
	for gap := 1; gap < size; gap *= 2 {
		for rest := head; len(rest) > 0; rest = rest[2*gap:] {
			a, b := rest[:gap], rest[gap:][:gap]
			for i := range a {
				a[i], b[i] = (a[i]+b[i])*(math.Sqrt2/2), (a[i]-b[i])*(math.Sqrt2/2)
			}
		}
	}
}
