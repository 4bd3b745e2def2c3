package kernels

import "math"

// An inPlaceStage changes each row of one buffer by itself.
type inPlaceStage struct {
	e      *Executor
	rows   *table
	change func(row []float32)
}

func (op Normalize) compile(e *Executor) stage {
	return &inPlaceStage{e, e.buffer(op.Buffer), func(row []float32) { op.Norm.apply(e.cpu.set, row, row) }}
}

// Tanh meets one row of each sequence, so it needs no vector routine.
func (op Tanh) compile(e *Executor) stage {
	return &inPlaceStage{e, e.buffer(op.Buffer), func(row []float32) {
		for i, x := range row {
			row[i] = float32(math.Tanh(float64(x)))
		}
	}}
}

func (s *inPlaceStage) run() { s.e.parallelRows(s) }

func (s *inPlaceStage) Do(_, task int) {
	for i, end := s.e.taskRows(task); i < end; i++ {
		s.change(s.rows.row(i))
	}
}
