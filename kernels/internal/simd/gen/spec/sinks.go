package spec

// A Multiplier emits the arithmetic of a product. It is a [Sink] for several vectors of rows at once.
type Multiplier interface {
	Quad(i int, weights []Vector)
	EndGroup(scales []Vector)
	Offsets(pair, of int, factors []Vector)
	EndBlock(scales [][]Vector)
}

// Direct is the sink that multiplies each piece as it comes.
type Direct struct{ M Multiplier }

// Quad implements [Sink].
func (d Direct) Quad(i int, weights Vector) { d.M.Quad(i, []Vector{weights}) }

// EndGroup implements [Sink].
func (d Direct) EndGroup(scale Vector) { d.M.EndGroup([]Vector{scale}) }

// Offsets implements [Sink].
func (d Direct) Offsets(pair, of int, factors Vector) { d.M.Offsets(pair, of, []Vector{factors}) }

// EndBlock implements [Sink].
func (d Direct) EndBlock(scales ...Vector) { d.M.EndBlock([][]Vector{scales}) }

// Panel is the sink that stores a block's pieces one after another, and remembers how to play them back.
type Panel struct {
	Store  func(v Vector, piece int) // emits the store, and frees v
	Pieces int

	script []func(m Multiplier, find func(piece int) []Vector)
}

// Replay gives a multiplier the stored block. find returns where a piece lies for each vector of rows.
func (p *Panel) Replay(m Multiplier, find func(piece int) []Vector) {
	for _, line := range p.script {
		line(m, find)
	}
}

// Reserve sets aside pieces for the caller to store, and remembers to call play. Its find counts from the first of them.
func (p *Panel) Reserve(pieces int, play func(m Multiplier, find func(piece int) []Vector)) (first int) {
	first, p.Pieces = p.Pieces, p.Pieces+pieces
	p.script = append(p.script, func(m Multiplier, find func(int) []Vector) {
		play(m, func(piece int) []Vector { return find(first + piece) })
	})
	return first
}

// Record stores vectors, and remembers to hand them to play: for each of them, where it lies for each vector of rows.
func (p *Panel) Record(play func(m Multiplier, stored [][]Vector), vectors ...Vector) {
	first := p.Reserve(len(vectors), func(m Multiplier, find func(int) []Vector) { play(m, Collect(len(vectors), find)) })
	for i, v := range vectors {
		p.Store(v, first+i)
	}
}

// Quad implements [Sink].
func (p *Panel) Quad(i int, weights Vector) {
	p.Record(func(m Multiplier, stored [][]Vector) { m.Quad(i, stored[0]) }, weights)
}

// EndGroup implements [Sink].
func (p *Panel) EndGroup(scale Vector) {
	p.Record(func(m Multiplier, stored [][]Vector) { m.EndGroup(stored[0]) }, scale)
}

// Offsets implements [Sink].
func (p *Panel) Offsets(pair, of int, factors Vector) {
	p.Record(func(m Multiplier, stored [][]Vector) { m.Offsets(pair, of, stored[0]) }, factors)
}

// EndBlock implements [Sink].
func (p *Panel) EndBlock(scales ...Vector) {
	p.Record(func(m Multiplier, stored [][]Vector) {
		m.EndBlock(Collect(len(stored[0]), func(vector int) []Vector {
			return Collect(len(stored), func(i int) Vector { return stored[i][vector] })
		}))
	}, scales...)
}
