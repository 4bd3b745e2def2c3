package main

import (
	"fmt"
	"strings"
)

// The general registers of the product kernels.
const (
	argsReg     = "AX"
	counterReg  = "CX"
	inputReg    = "SI"
	outReg      = "DI"
	outBytesReg = "DX"
	panelReg    = "BX"
	aheadReg    = "R14"
)

func arg(field string) operand { return "productArgs_" + field + "(" + argsReg + ")" }

func (u *unit) defineProduct(name string, body func(f *function)) string {
	return u.define(name, "(a *productArgs)", 8, func(f *function) {
		f.emit("MOVQ", "a+0(FP)", argsReg)
		f.emit("MOVQ", arg("blocks"), counterReg)
		f.emit("MOVQ", arg("ahead"), aheadReg)
		body(f)
		f.emit("MOVQ", aheadReg, arg("ahead"))
	})
}

func (f *function) weightRows(count int) rowSet {
	rows := rowSet{bases: []operand{"R8", "R9", "R10", "R11"}[:count/4], stride: "R12", triple: "R13"}
	f.emit("MOVQ", arg("weights"), rows.bases[0])
	f.emit("MOVQ", arg("rowBytes"), rows.stride)
	return rows.setUp(f)
}

func quantizedProducts(u *unit) string {
	var table strings.Builder
	fmt.Fprintf(&table, "directTokens: %d, tiles: %#v,\nquantized: map[gguf.Type]*quantizedKernels{\n", u.directTokens, u.tiles)
	for _, q := range quantFormats {
		direct := byCount("productArgs", upTo(u.directTokens), func(n int) string { return directKernel(u, q, n) })
		unpack, half := unpackKernel(u, q)
		tile := byCount("productArgs", u.tiles, func(n int) string { return tileKernel(u, q, half, n) })
		fmt.Fprintf(&table, "gguf.%v: {\ndirect: %s,\nunpack: %s,\ntile: %s,\nhalfBytes: %d,\n},\n", q.ggml, direct, unpack, tile, half.bytes)
	}
	return table.String() + "},\n"
}

// A prefetcher spreads the prefetches for one block evenly among its quads.
type prefetcher struct {
	f                         *function
	lines, quads, seen, given int
	step                      operand // from one prefetch to the next, or empty for a cache line
}

func newPrefetcher(f *function, q *quantFormat, step operand) *prefetcher {
	return &prefetcher{f: f, lines: (f.lanes*q.ggml.BlockBytes() + 63) / 64, quads: q.ggml.BlockLen() / 4, step: step}
}

func (p *prefetcher) tick() {
	for p.seen++; p.given < p.lines*p.seen/p.quads; p.given++ {
		if p.step == "" {
			p.f.emit(prefetchOp, at(64*p.given, aheadReg))
			continue
		}
		p.f.emit(prefetchOp, at(0, aheadReg))
		p.f.emit("ADDQ", p.step, aheadReg)
	}
}

var prefetchOp = "PREFETCHT0"

// directKernel multiplies a vector's worth of rows by a few tokens, straight from the file's layout.
func directKernel(u *unit, q *quantFormat, tokens int) string {
	return u.defineProduct(fmt.Sprintf("direct%sx%d", q.name, tokens), func(f *function) {
		r := &reader{f, f.weightRows(f.lanes)}
		m := newMultiplier(f, q, 1, tokens)
		m.loop(func() {
			q.unpack(r, &directSink{m, newPrefetcher(f, q, "")})
			r.rows.advance(f, q.ggml.BlockBytes())
			f.emit("ADDQ", imm(f.lanes*q.ggml.BlockBytes()), aheadReg)
		})
	})
}

type directSink struct {
	m *multiplier
	*prefetcher
}

func (s *directSink) quad(i int, weights operand) {
	s.m.quad(i, []operand{weights})
	s.tick()
}
func (s *directSink) endGroup(scale operand)          { s.m.endGroup([]operand{scale}) }
func (s *directSink) offsets(pair, of int, v operand) { s.m.offsets(pair, of, []operand{v}) }
func (s *directSink) endBlock(scales ...operand)      { s.m.endBlock([][]operand{scales}) }

// A panelHalf is a sink that stores a block's pieces one after another, and remembers how to play them back.
type panelHalf struct {
	*prefetcher
	bytes  int
	replay []func(m *multiplier, p *prefetcher)
}

// store saves a piece, and returns what later finds it in both halves of the panel.
func (h *panelHalf) store(v operand) func() []operand {
	offset := h.bytes
	h.bytes += h.f.vectorBytes()
	if inMemory(v) {
		v = h.f.load(v)
	}
	h.f.move(v, at(offset, panelReg))
	h.f.free(v)
	return func() []operand { return []operand{at(offset, panelReg), at(h.bytes+offset, panelReg)} }
}

func (h *panelHalf) quad(i int, weights operand) {
	both := h.store(weights)
	h.tick()
	h.replay = append(h.replay, func(m *multiplier, p *prefetcher) {
		m.quad(i, both())
		p.tick()
	})
}

func (h *panelHalf) endGroup(scale operand) {
	both := h.store(scale)
	h.replay = append(h.replay, func(m *multiplier, _ *prefetcher) { m.endGroup(both()) })
}

func (h *panelHalf) offsets(pair, of int, factors operand) {
	both := h.store(factors)
	h.replay = append(h.replay, func(m *multiplier, _ *prefetcher) { m.offsets(pair, of, both()) })
}

func (h *panelHalf) endBlock(scales ...operand) {
	both := collect(len(scales), func(i int) func() []operand { return h.store(scales[i]) })
	h.replay = append(h.replay, func(m *multiplier, _ *prefetcher) {
		m.endBlock(collect(2, func(half int) []operand {
			return collect(len(both), func(i int) operand { return both[i]()[half] })
		}))
	})
}

// unpackKernel fills one half of a panel. The halves alternate block by block.
func unpackKernel(u *unit, q *quantFormat) (name string, half *panelHalf) {
	name = u.defineProduct("unpack"+q.name, func(f *function) {
		const stepReg = "DX"
		r := &reader{f, f.weightRows(f.lanes)}
		half = &panelHalf{prefetcher: newPrefetcher(f, q, stepReg)}
		half.lines = (half.lines + 1) / 2
		f.emit("MOVQ", arg("panel"), panelReg)
		f.emit("MOVQ", arg("aheadStep"), stepReg)
		f.repeat(counterReg, func() {
			q.unpack(r, half)
			r.rows.advance(f, q.ggml.BlockBytes())
			f.emit("ADDQ", imm(2*half.bytes), panelReg)
		})
	})
	return name, half
}

// tileKernel multiplies a panel by a tile of tokens.
func tileKernel(u *unit, q *quantFormat, half *panelHalf, tokens int) string {
	return u.defineProduct(fmt.Sprintf("tile%sx%d", q.name, tokens), func(f *function) {
		const stepReg = "R8"
		f.emit("MOVQ", arg("panel"), panelReg)
		f.emit("MOVQ", arg("aheadStep"), stepReg)
		m := newMultiplier(f, q, 2, tokens)
		m.loop(func() {
			p := newPrefetcher(f, q, stepReg)
			for _, piece := range half.replay {
				piece(m, p)
			}
			f.emit("ADDQ", imm(2*half.bytes), panelReg)
		})
	})
}
