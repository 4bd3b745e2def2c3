package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// An inPlaceStage changes each row of the step by itself.
type inPlaceStage struct {
	e      *Executor
	change func(set *simd.Set, w *worker, row int)
}

func (op Normalize) compile(e *Executor) stage {
	in, out := e.buffer(op.In), e.buffer(op.Out)
	if !op.Residual {
		return &inPlaceStage{e, func(set *simd.Set, _ *worker, i int) { op.Norm.apply(set, out.row(i), in.row(i)) }}
	}
	e.shared.normalWidth = max(e.shared.normalWidth, len(op.Norm.Weight))
	return &inPlaceStage{e, func(set *simd.Set, _ *worker, i int) {
		normal := e.shared.normal.row(i)[:in.width]
		op.Norm.apply(set, normal, in.row(i))
		set.Add(out.row(i), normal)
	}}
}

func (op Scale) compile(e *Executor) stage {
	rows := e.buffer(op.Buffer)
	return &inPlaceStage{e, func(set *simd.Set, _ *worker, i int) {
		x := rows.row(i)
		if op.Factor != 1 {
			set.Scale(x, x, op.Factor)
		}
		if op.SoftCap != 0 {
			spoilInfinities(set, x)
			set.SoftCap(x, op.SoftCap)
		}
	}}
}

func (op Gate) compile(e *Executor) stage {
	rows, by := e.buffer(op.Buffer), e.buffer(op.By)
	return &inPlaceStage{e, func(set *simd.Set, w *worker, i int) {
		x, gates := rows.row(i), by.row(i)
		spoilInfinities(set, gates)
		for at := 0; at < len(gates); at += len(w.results[0]) {
			factors := w.results[0][:min(len(gates)-at, len(w.results[0]))]
			if set.Logistic(factors, gates[at:], 1, 1, 0); len(gates) == 1 {
				set.Scale(x, x, factors[0])
			} else {
				set.Weigh(x[at:][:len(factors)], factors)
			}
		}
	}}
}

func (op Extract) compile(e *Executor) stage {
	in, out := e.buffer(op.In), e.buffer(op.Out)
	return &inPlaceStage{e, func(_ *simd.Set, _ *worker, i int) {
		for run := range out.width / op.Run {
			copy(out.row(i)[run*op.Run:][:op.Run], in.row(i)[op.Offset+run*op.Stride:])
		}
	}}
}

func (op Activate) compile(e *Executor) stage {
	rows, by := e.buffer(op.Buffer), e.buffer(op.By)
	return &inPlaceStage{e, func(set *simd.Set, _ *worker, i int) {
		set.Gate(rows.row(i), rows.row(i), by.row(i), activations[op.Activation].Sigmoid)
	}}
}

func (s *inPlaceStage) run() { s.e.parallelRows(s) }

func (s *inPlaceStage) Do(worker, task int) {
	for i, end := s.e.taskRows(task); i < end; i++ {
		s.change(s.e.cpu.set, &s.e.cpu.workers[worker], i)
	}
}
