package kernels

// A flow is what an op touches. It is all that placement needs to know of one.
type flow struct {
	reads, writes []Buffer // a buffer that it changes in place is among both
	weights       []Matrix
	cache         *Cache
}

// writing adds a result, which is also read if the op adds to it.
func (f flow) writing(out Buffer, residual bool) flow {
	if f.writes = append(f.writes, out); residual {
		f.reads = append(f.reads, out)
	}
	return f
}

func (f flow) multiplying(maps ...*Linear) flow {
	for _, l := range maps {
		if l != nil {
			f.weights = append(f.weights, l.Weights)
		}
	}
	return f
}

func reading(buffers ...Buffer) flow  { return flow{reads: buffers} }
func changing(buffers ...Buffer) flow { return flow{reads: buffers, writes: buffers} }

func (op Embed) flow() flow {
	f := flow{weights: []Matrix{op.Tokens}}
	for _, m := range []*Matrix{op.Positions, op.Types} {
		if m != nil {
			f.weights = append(f.weights, *m)
		}
	}
	return f.writing(op.Out, false)
}

func (op Project) flow() flow {
	f := reading(op.In)
	for _, to := range op.To {
		f = f.multiplying(&to.Linear).writing(to.Out, to.Residual)
	}
	return f
}

func (op Expand) flow() flow {
	return reading(op.In).multiplying(op.Gate, &op.Up).writing(op.Out, false)
}

func (op Experts) flow() flow {
	return reading(op.In, op.Routes).multiplying(op.Gate, &op.Up, &op.Down).writing(op.Out, op.Residual)
}

func (op RopeStore) flow() flow {
	f := changing(op.Q, op.K, op.V)
	if op.QueriesOnly {
		f = changing(op.Q)
	}
	f.cache = &op.Cache
	return f
}

func (op Attend) flow() flow {
	return flow{reads: []Buffer{op.Q}, writes: []Buffer{op.Out}, cache: &op.Cache}
}

func (op Normalize) flow() flow   { return reading(op.In).writing(op.Out, op.Residual) }
func (op Scale) flow() flow       { return changing(op.Buffer) }
func (op Gate) flow() flow        { return reading(op.By).writing(op.Buffer, true) }
func (op Route) flow() flow       { return reading(op.Scores).writing(op.Out, false) }
func (op KeepOutputs) flow() flow { return changing(op.Buffers...) }
func (op Extract) flow() flow     { return reading(op.In).writing(op.Out, false) }
func (op Activate) flow() flow    { return reading(op.By).writing(op.Buffer, true) }

func (op DeltaRule) flow() flow {
	return reading(op.QKV, op.Alpha, op.Beta, op.Gate).writing(op.Out, false)
}
