package x86

import "github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"

// VPMADDUBSW wants one side unsigned, and would overflow on bytes offset by 128. So without VNNI, 8-bit weights become
// magnitudes, and their signs move to the activations.

// quadSigned does that as it goes.
func (m *multiplier) quadSigned(i int, weights []operand) {
	magnitudes := spec.Collect(m.vectors, func(v int) operand { return m.apply("VPABSB", weights[v]) })
	m.multiplySigned(i, "VPSIGNB", weights, magnitudes)
	m.free(magnitudes...)
}

func (m *multiplier) multiplySigned(i int, negate string, signs, magnitudes []operand) {
	if m.ones == "" {
		m.ones = m.load(m.pattern(0x00010001))
	}
	m.across("values", 4*i, func(c *cell, x operand) {
		pairs := m.apply(negate, signs[c.vector], x)
		m.emit("VPMADDUBSW", pairs, magnitudes[c.vector], pairs)
		if m.quads == 0 {
			m.emit("VPMADDWD", m.ones, pairs, c.inner)
		} else {
			m.update(c.inner, "VPADDD", m.update(pairs, "VPMADDWD", m.ones))
		}
		m.free(pairs)
	})
}

// A signSplitter is the sink that stores signs and magnitudes apart, so that tiles can negate with an exclusive or:
// VPSIGNB takes a turn from the multipliers. That gives -x-1 for -x, which leaves a block's sum short by the magnitudes
// of its negative weights.
type signSplitter struct {
	*spec.Panel
	f         *function
	shortfall operand // negated, in 16 bits
}

func (s *signSplitter) Quad(i int, weights operand) {
	f := s.f
	weights = f.inRegister(weights)
	signs := f.vector()
	f.zero(signs)
	f.update(signs, "VPCMPGTB", weights)
	f.emit("VPABSB", weights, weights)
	if short := f.apply("VPMADDUBSW", signs, weights); s.shortfall == "" {
		s.shortfall = short
	} else {
		f.fold(s.shortfall, "VPADDW", short)
	}
	s.Record(func(sink spec.Multiplier, stored [][]operand) {
		m := sink.(*multiplier)
		signs, magnitudes := m.inRegisters(stored[0]), m.inRegisters(stored[1])
		m.multiplySigned(i, "VPXOR", signs, magnitudes)
		m.endQuad(i, append(signs, magnitudes...))
	}, signs, weights)
}

func (s *signSplitter) EndBlock(scales ...operand) {
	s.Record(func(sink spec.Multiplier, stored [][]operand) {
		m := sink.(*multiplier)
		for _, c := range m.cells {
			m.update(c.inner, "VPADDD", stored[0][c.vector])
		}
	}, s.f.update(s.shortfall, "VPMADDWD", s.f.pattern(0xFFFFFFFF)))
	s.Panel.EndBlock(scales...)
}
