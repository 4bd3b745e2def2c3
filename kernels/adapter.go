package kernels

import (
	"slices"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// An Update is what one LoRA adapter adds to a linear map: Scale·B·A. The zero value adds nothing. For an embedding, A
// has a row for each token, and Scale·B times that row is added to the token's.
type Update struct {
	A, B  Matrix // of floats. The rank is the length of B's rows
	Scale float32
}

// MaxRank is the largest rank of an [Update].
const MaxRank = 1024

// A Mix is the adapters that apply to a sequence. Their updates are added in this order.
type Mix []Ingredient

// An Ingredient is an index into the Updates of a program's maps, and a factor for those.
type Ingredient struct {
	Adapter int
	Scale   float32
}

// Adapt gives the program's dense maps and its token embedding the updates that find returns for their weights: nil,
// or one for each adapter. Other weights, such as experts', are not offered.
func (p *Program) Adapt(find func(weights Matrix, embedding bool) []Update) {
	for i, op := range p.Ops {
		switch op := op.(type) {
		case Embed:
			op.Updates = find(op.Tokens, true)
			p.Ops[i] = op
		case Project:
			for j := range op.To {
				op.To[j].Updates = find(op.To[j].Weights, false)
			}
		case Expand:
			if op.Gate != nil {
				op.Gate.Updates = find(op.Gate.Weights, false)
			}
			op.Up.Updates = find(op.Up.Weights, false)
			p.Ops[i] = op
		}
	}
}

// updates checks that each update leads from so many values, or from a token of so many, to so many rows.
func (v *validator) updates(updates []Update, from, rows int, embedding bool) {
	for _, u := range updates {
		rank := u.B.Cols
		if rank == 0 {
			continue
		}
		aRows, aCols := rank, from
		if embedding {
			aRows, aCols = from, rank
		}
		v.matrix(u.A, aCols)
		v.matrix(u.B, rank)
		v.require(u.A.Rows == aRows && u.B.Rows == rows && rank <= MaxRank, "an update of rank %d does not fit %d rows", rank, rows)
		v.require(u.A.Type.BlockLen() == 1 && u.B.Type.BlockLen() == 1, "an update is quantised")
	}
}

// updateScratch holds what adapters add to the results of the product in progress. Working that out beforehand, as a
// bias for each token, leaves the product itself to run as it does without them.
type updateScratch struct {
	floats int
	sums   []float32
	spans  []span
}

// A span is some adjacent rows of a step that have one mix.
type span struct {
	first, end int
	mix        Mix
}

// spanRows bounds a span, so that a long prompt makes many tasks and a task's results fit a worker's scratch.
const spanRows = 24

func (s *updateScratch) layOut(a *arena, rows int) {
	if s.sums = a.floats(s.floats); s.sums != nil && s.floats > 0 {
		s.spans = make([]span, 0, rows)
	}
}

// mix returns the adapters of a row of the step.
func (e *Executor) mix(row int) Mix {
	if seq := int(e.rows[row].Seq); seq < len(e.batch.Mixes) {
		return e.batch.Mixes[seq]
	}
	return nil
}

// findSpans lists the step's rows that have adapters.
func (e *Executor) findSpans() []span {
	spans := e.shared.updates.spans[:0]
	for row := range e.rows {
		mix, last := e.mix(row), len(spans)-1
		switch {
		case len(mix) == 0:
		case last >= 0 && spans[last].end == row && row-spans[last].first < spanRows && slices.Equal(spans[last].mix, mix):
			spans[last].end++
		default:
			spans = append(spans, span{row, row + 1, mix})
		}
	}
	return spans
}

// An updater computes the updates of the maps that read one operand.
type updater struct {
	e      *Executor
	maps   []*updatedMap
	floats int // of the scratch, for all the maps

	// For the step in progress.
	spans  []span
	pieces int // into which each map's rows are cut
}

// An updatedMap is a linear map that has updates, and its place in the scratch.
type updatedMap struct {
	e       *Executor
	updates []Update
	rows    int
	offset  int
}

// add returns nil for a map that no adapter touches.
func (u *updater) add(l Linear) *updatedMap {
	if l.Updates == nil {
		return nil
	}
	s, m := &u.e.shared, &updatedMap{e: u.e, updates: l.Updates, rows: l.Weights.Rows, offset: u.floats}
	u.maps, u.floats = append(u.maps, m), u.floats+s.liveRows*m.rows
	s.updates.floats = max(s.updates.floats, u.floats)
	return m
}

// run needs the operand to have been prepared.
func (u *updater) run() {
	if len(u.maps) == 0 {
		return
	}
	if u.spans = u.e.findSpans(); len(u.spans) > 0 {
		// Each piece repeats the product with A, which saves waiting for it, so there are only enough to keep workers busy.
		const mostPieces = 4
		u.pieces = min(ceilDiv(u.e.threads, len(u.spans)*len(u.maps)), mostPieces)
		u.e.parallel(u, len(u.spans)*len(u.maps)*u.pieces)
	}
}

func (u *updater) Do(worker, task int) {
	set, w := u.e.cpu.set, &u.e.cpu.workers[worker]
	piece, m, s := task%u.pieces, u.maps[task/u.pieces%len(u.maps)], u.spans[task/u.pieces/len(u.maps)]
	length := roundUp(ceilDiv(m.rows, u.pieces), maxTaskRows)
	from, to := piece*length, min((piece+1)*length, m.rows)
	if from >= to || !m.touches(s.mix) {
		return
	}
	for row := s.first; row < s.end; row++ {
		clear(m.sums(row)[from:to])
	}
	for _, ingredient := range s.mix {
		update := ingredient.of(m.updates)
		if update == nil {
			continue
		}
		narrow := simd.Product{
			Type: update.A.Type, Weights: update.A.Data, Rows: update.A.Rows,
			In: &u.e.shared.inputs[simd.Float], First: s.first, Tokens: s.end - s.first,
			Out: w.results[1], OutStride: simd.OutStride(update.A.Rows),
		}
		set.Multiply(w.Workspace, &narrow)
		update.widen(set, w, ingredient.Scale, narrow.Tokens, m.sums(s.first), m.rows, from, to)
	}
}

// of returns an ingredient's update among a map's, or nil if it has none there.
func (i Ingredient) of(updates []Update) *Update {
	if i.Adapter >= len(updates) || updates[i.Adapter].B.Cols == 0 {
		return nil
	}
	return &updates[i.Adapter]
}

func (m *updatedMap) touches(mix Mix) bool {
	return slices.ContainsFunc(mix, func(i Ingredient) bool { return i.of(m.updates) != nil })
}

// sums returns the scratch from that of a row of the step on.
func (m *updatedMap) sums(row int) []float32 { return m.e.shared.updates.sums[m.offset+row*m.rows:] }

// widen multiplies rows from..to of B by each token's product with A, which the worker's second results hold, and adds
// that to the same part of the token's row of dst.
func (u *Update) widen(set *simd.Set, w *worker, scale float32, tokens int, dst []float32, stride, from, to int) {
	in := &w.narrowed
	*in = simd.Input{Cols: u.B.Cols, Floats: w.results[1], Stride: simd.OutStride(u.B.Cols)}
	for t := range tokens {
		x := in.Floats[t*in.Stride:][:in.Stride]
		set.Scale(x[:in.Cols], x[:in.Cols], scale*u.Scale)
		clear(x[in.Cols:])
	}
	for row := from; row < to; row += maxTaskRows {
		wide := simd.Product{
			Type: u.B.Type, Weights: u.B.from(row), Rows: min(maxTaskRows, to-row), In: in, Tokens: tokens,
			Out: w.results[0], OutStride: simd.OutStride(maxTaskRows + 1),
		}
		set.MultiplyShort(w.Workspace, &wide)
		set.Deliver(dst[row:], stride, &wide, true)
	}
}

// addTo adds the updates to a product whose weights start at a row of the map.
func (m *updatedMap) addTo(set *simd.Set, p *simd.Product, row int) {
	token := *p
	token.Tokens = 1
	for t := range p.Tokens {
		if m.touches(m.e.mix(p.First + t)) {
			token.Out = p.Out[t*p.OutStride:]
			set.AddBias(&token, m.sums(p.First + t)[row:])
		}
	}
}

// updateEmbedding adds its adapters' updates to the embedding of a row of the step.
func (e *Executor) updateEmbedding(worker int, updates []Update, row int, embedding []float32) {
	w := &e.cpu.workers[worker]
	for _, ingredient := range e.mix(row) {
		if u := ingredient.of(updates); u != nil {
			u.A.decodeRow(w.results[1][:u.A.Cols], int(e.rows[row].Token))
			u.widen(e.cpu.set, w, ingredient.Scale, 1, embedding, 0, 0, len(embedding))
		}
	}
}
