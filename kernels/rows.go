package kernels

// This file has the stages that bring rows into a step and take them out.

type embedStage struct {
	Embed
	e   *Executor
	out *table
}

// noteRanges keeps what a batch's rows are checked against.
func (e *Executor) noteRanges(op Embed) {
	e.tokens = op.Tokens.Rows
	if op.Positions != nil {
		e.positions = op.Positions.Rows
	}
	if op.Types != nil {
		e.types = op.Types.Rows
	}
}

func (op Embed) compile(e *Executor) stage {
	e.shared.normalWidth = max(e.shared.normalWidth, op.Tokens.Cols)
	return &embedStage{op, e, e.buffer(op.Out)}
}

func (s *embedStage) run() { s.e.parallelRows(s) }

func (s *embedStage) Do(worker, task int) {
	for i, end := s.e.taskRows(task); i < end; i++ {
		out, row := s.out.row(i), s.e.rows[i]
		s.Tokens.decodeRow(out, int(row.Token))
		s.e.updateEmbedding(worker, s.Updates, i, out)
		if s.Scale != 0 {
			s.e.cpu.set.Scale(out, out, s.Scale)
		}
		s.add(i, s.Types, int(row.Type))
		s.add(i, s.Positions, int(row.Pos))
	}
}

// add adds a row of m, which may be nil, to row i of the step.
func (s *embedStage) add(i int, m *Matrix, row int) {
	if m != nil {
		term := s.e.shared.normal.row(i)[:m.Cols]
		m.decodeRow(term, row)
		s.e.cpu.set.Add(s.out.row(i), term)
	}
}

func (m *Matrix) decodeRow(dst []float32, row int) {
	m.Type.Decode(dst, m.from(row)[:m.Type.RowBytes(m.Cols)])
}

type keepStage struct {
	e      *Executor
	tables []*table
}

func (op KeepOutputs) compile(e *Executor) stage {
	s := &keepStage{e: e}
	for _, b := range op.Buffers {
		s.tables = append(s.tables, e.buffer(b))
	}
	for _, angles := range e.shared.angles {
		angles.filled = false
	}
	e.shared.liveRows = min(e.config.MaxLogits, e.config.MaxRows)
	return s
}

func (s *keepStage) run() {
	kept := s.e.rows[:0]
	for i, row := range s.e.rows {
		if !row.Logits {
			continue
		}
		for _, t := range s.tables {
			copy(t.row(len(kept)), t.row(i))
		}
		kept = append(kept, row)
	}
	s.e.rows = kept
	s.e.shared.tiling.forget()
}
