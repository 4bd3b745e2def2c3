package gpu

import (
	"fmt"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
	"github.com/hotseat/hotseat/kernels/gpu/internal/shader"
)

var cacheBits = map[gguf.Type]uint32{gguf.F32: 32, gguf.F16: 16, gguf.Q8_0: 8, gguf.Q4_0: 4}

// cacheOf describes a layer's part of a page, but for where it starts. head.glsl has the layout.
func cacheOf(shape kernels.KVShape, cfg kernels.Config) shader.Cache {
	padding := max(cfg.KeyType.BlockLen(), cfg.ValueType.BlockLen(), 8)
	return shader.Cache{
		Width: uint32(shape.HeadDim), Stored: uint32(roundUp(shape.HeadDim, padding)),
		KeyBits: cacheBits[cfg.KeyType], ValueBits: cacheBits[cfg.ValueType],
	}
}

// A pageKind lays out a device's part of the pages of one cache group.
type pageKind struct {
	device *Device
	// A page of keys and values is arrays with an element for each position, end to end. These are their elements' sizes.
	elements []int
	bytes    int
}

// add appends a layer to the page.
func (k *pageKind) add(shape kernels.KVShape, cfg kernels.Config) shader.Cache {
	c := cacheOf(shape, cfg)
	c.Start = uint32(k.bytes)
	array := func(element uint32) {
		k.elements = append(k.elements, int(element))
		k.bytes += int(element) * kernels.PageTokens
	}
	for range shape.Heads {
		for _, bits := range []uint32{c.KeyBits, c.ValueBits} {
			if array(c.Stored * bits / 8); bits <= 8 {
				array(c.Stored / 32 * 2) // the scales
			}
		}
	}
	return c
}

func (k *pageKind) Bytes() int { return k.bytes }

func (k *pageKind) Allocate() (kernels.DevicePage, error) {
	from, offset, err := k.device.slabs.take(k.bytes)
	if err != nil {
		return nil, fmt.Errorf("allocate a KV page: %w", err)
	}
	return &page{kind: k, slab: from, offset: offset, address: from.memory.Address() + uint64(offset)}, nil
}

type page struct {
	kind    *pageKind
	slab    *slab
	offset  int
	address uint64
}

func (p *page) Address() uint64 { return p.address }

func (p *page) CopyFrom(source kernels.DevicePage) error {
	from := source.(*page)
	return p.kind.device.card.Copy(driver.Copy{To: p.slab.memory, ToOffset: p.offset, From: from.slab.memory, FromOffset: from.offset, Bytes: p.kind.bytes})
}

func (p *page) Save(dst []byte, positions int) error {
	err := p.kind.device.staging.download(dst[:p.kind.bytes], p.slab.memory, p.offset)
	for _, element := range p.kind.elements {
		clear(dst[positions*element : kernels.PageTokens*element])
		dst = dst[kernels.PageTokens*element:]
	}
	return err
}

func (p *page) Restore(src []byte) error {
	return p.kind.device.staging.upload(p.slab.memory, p.offset, src[:p.kind.bytes])
}

func (p *page) Free() { p.kind.device.slabs.giveBack(p.slab, p.offset) }
