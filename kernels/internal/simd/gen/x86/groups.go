package x86

import "github.com/hotseat/hotseat/kernels/internal/simd/gen/spec"

// A groupSorter is the sink that lays a wide block's groups out in order, so that tiles can loop over them. Unrolled,
// AVX2's tiles outgrow the cache of decoded instructions, and lose a third of their speed on a core that is shared.
type groupSorter struct {
	*spec.Panel
	quads       int // of a group
	first, last int // pieces
}

// A round of the loop is so many quads, and prefetches once.
const (
	roundQuads = 8
	rounds     = 64 / roundQuads
)

func newGroupSorter(p *spec.Panel, q *spec.Format) *groupSorter {
	s := &groupSorter{Panel: p, quads: q.Group / 4}
	s.first = p.Reserve(s.place(64), func(m spec.Multiplier, find func(int) []operand) { s.play(m.(*multiplier), find) })
	return s
}

// place returns the piece that holds a quad. A group's scale follows its quads.
func (s *groupSorter) place(quad int) int { return quad + quad/s.quads }

func (s *groupSorter) Quad(i int, weights operand) {
	s.last = s.first + s.place(i)
	s.Store(weights, s.last)
}

func (s *groupSorter) EndGroup(scale operand) { s.Store(scale, s.last+1) }

func (s *groupSorter) play(m *multiplier, find func(piece int) []operand) {
	const roundsReg = "R10"
	step := func(count int) {
		m.emit("ADDQ", imm(count*s.place(roundQuads)*m.vectorBytes()), panelReg)
		m.emit("ADDQ", imm(count*4*roundQuads), inputReg)
		if m.centring() {
			m.emit("ADDQ", imm(count*roundQuads), m.centresReg)
		}
	}
	if m.centring() {
		m.centresReg = "R9"
		m.emit("MOVQ", inputReg, m.centresReg)
	}
	for _, c := range m.cells {
		m.zero(c.inner)
		m.move(c.inner, c.outer)
	}
	m.hasBlock = true
	m.emit("MOVQ", imm(rounds), roundsReg)
	m.repeat(roundsReg, func() {
		for i := range roundQuads {
			if m.Quad(i, find(s.place(i))); (i+1)%s.quads == 0 {
				m.EndGroup(find(s.place(i) + 1))
			}
		}
		step(1)
	})
	step(-rounds)
}
