package kernels

import (
	"math"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// angles holds a rotation's cosines and sines for each row of the step.
type angles struct {
	*Rope
	cos, sin table
}

func (a *angles) layOut(mem *arena, rows int) {
	a.cos, a.sin = mem.table(rows, 2*len(a.Frequencies)), mem.table(rows, 2*len(a.Frequencies))
}

// fill computes the cosines and sines for a position, moved on by a shift.
func (r *Rope) fill(cos, sin []float32, pos int32, shift int) {
	for i, frequency := range r.Frequencies {
		// The position's angle is rounded to a float32, as it was in training. A shift can grow too large for that.
		s, c := math.Sincos(float64(float32(pos)*frequency) + float64(shift)*float64(frequency))
		if r.Halves {
			cos[i], sin[i] = float32(c), float32(s)
		} else {
			cos[2*i], cos[2*i+1], sin[2*i], sin[2*i+1] = float32(c), float32(c), float32(-s), float32(s)
		}
	}
}

func (r *Rope) turn(set *simd.Set, head, cos, sin []float32) {
	if n := len(r.Frequencies); r.Halves {
		set.Rotate(head[:n], head[n:2*n], cos, sin)
	} else {
		set.Twist(head[:2*n], cos, sin)
	}
}

type ropeStage struct {
	e            *Executor
	q, k, v      *table
	qNorm, kNorm *Norm
	angles       *angles
	firstUse     bool // of the angles in a step, so this stage computes them
	cache        *cacheLayout
}

func (op RopeStore) compile(e *Executor) stage {
	s := &ropeStage{
		e: e, q: e.buffer(op.Q), k: e.buffer(op.K), v: e.buffer(op.V),
		qNorm: op.QNorm, kNorm: op.KNorm, cache: &e.caches[op.Cache],
	}
	if op.Rope != nil {
		if s.firstUse = e.shared.angles[op.Rope] == nil; s.firstUse {
			e.shared.angles[op.Rope] = &angles{Rope: op.Rope}
		}
		s.angles = e.shared.angles[op.Rope]
		s.cache.rope = op.Rope
	}
	return s
}

func (s *ropeStage) run() { s.e.parallelRows(s) }

func (s *ropeStage) Do(worker, task int) {
	w, dim := &s.e.cpu.workers[worker], s.cache.HeadDim
	for i, end := s.e.taskRows(task); i < end; i++ {
		row := s.e.rows[i]
		if s.firstUse {
			s.angles.fill(s.angles.cos.row(i), s.angles.sin.row(i), row.Pos, s.e.shift(row).Dropped)
		}
		q, k, v := s.q.row(i), s.k.row(i), s.v.row(i)
		s.position(i, q, s.qNorm)
		s.position(i, k, s.kNorm)
		page := s.e.batch.Tables(s.cache.group)[row.Seq][row.Pos/PageTokens]
		for head := range s.cache.Heads {
			s.cache.store(s.e.cpu.set, w, page, head, int(row.Pos%PageTokens), k[head*dim:][:dim], v[head*dim:][:dim])
		}
	}
}

// position normalises and rotates each head of a row.
func (s *ropeStage) position(row int, heads []float32, norm *Norm) {
	for dim := s.cache.HeadDim; len(heads) > 0; heads = heads[dim:] {
		if norm != nil {
			norm.apply(s.e.cpu.set, heads[:dim], heads[:dim])
		}
		if s.angles != nil {
			s.angles.turn(s.e.cpu.set, heads[:dim], s.angles.cos.row(row), s.angles.sin.row(row))
		}
	}
}
