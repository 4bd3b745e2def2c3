package kernels

import (
	"math"
	"slices"
)

// A textbook runs a program one token at a time in float64, as the papers write it: the oracle for every back end.
type textbook struct {
	program      *Program
	buffers      [][]float64
	keys, values [][][]float64 // by cache and position
	decoded      map[*byte][]float32
}

func newTextbook(p *Program) *textbook {
	return &textbook{
		program: p, buffers: make([][]float64, len(p.Widths)), decoded: map[*byte][]float32{},
		keys: make([][][]float64, len(p.Caches)), values: make([][][]float64, len(p.Caches)),
	}
}

func (b *textbook) logits(row Row) []float64 {
	for _, op := range b.program.Ops {
		b.run(op, row)
	}
	return b.buffers[b.program.Logits]
}

func (b *textbook) run(op Op, row Row) {
	switch op := op.(type) {
	case Embed:
		b.buffers[op.Out] = plus(make([]float64, op.Tokens.Cols), b.row(op.Tokens, int(row.Token)))
		if op.Positions != nil {
			plus(b.buffers[op.Out], b.row(*op.Positions, int(row.Pos)))
		}
		if op.Types != nil {
			plus(b.buffers[op.Out], b.row(*op.Types, int(row.Type)))
		}
	case Normalize:
		b.deliver(op.Out, normalized(b.buffers[op.In], op.Norm), op.Residual)
	case Scale:
		for i, x := range b.buffers[op.Buffer] {
			b.buffers[op.Buffer][i] = capped(x*float64(op.Factor), op.SoftCap)
		}
	case Gate:
		for i, by := 0, b.buffers[op.By]; i < len(b.buffers[op.Buffer]); i++ {
			b.buffers[op.Buffer][i] /= 1 + math.Exp(-by[i%len(by)])
		}
	case Project:
		x := normalized(b.buffers[op.In], op.Norm)
		for _, to := range op.To {
			b.deliver(to.Out, b.apply(to.Linear, x), to.Residual)
		}
	case Expand:
		b.buffers[op.Out] = b.expand(op)
	case RopeStore:
		dim := b.program.Caches[op.Cache].HeadDim
		b.buffers[op.Q] = positioned(b.buffers[op.Q], dim, op.QNorm, op.Rope, row.Pos)
		b.keys[op.Cache] = append(b.keys[op.Cache], positioned(b.buffers[op.K], dim, op.KNorm, op.Rope, row.Pos))
		b.values[op.Cache] = append(b.values[op.Cache], b.buffers[op.V])
	case Attend:
		b.buffers[op.Out] = b.attend(op)
	}
}

func (b *textbook) deliver(out Buffer, y []float64, residual bool) {
	if residual {
		plus(y, b.buffers[out])
	}
	b.buffers[out] = y
}

func capped(x float64, limit float32) float64 {
	if limit == 0 {
		return x
	}
	return float64(limit) * math.Tanh(x/float64(limit))
}

func (b *textbook) row(m Matrix, i int) []float32 {
	if b.decoded[&m.Data[0]] == nil {
		b.decoded[&m.Data[0]] = make([]float32, m.Rows*m.Cols)
		m.Type.Decode(b.decoded[&m.Data[0]], m.Data)
	}
	return b.decoded[&m.Data[0]][i*m.Cols:][:m.Cols]
}

func (b *textbook) apply(l Linear, x []float64) []float64 {
	y := make([]float64, l.Weights.Rows)
	for i := range y {
		y[i] = dot(x, b.row(l.Weights, i))
	}
	return plus(y, l.Bias)
}

func (b *textbook) expand(op Expand) []float64 {
	activate := func(x float64) float64 { return x / (1 + math.Exp(-x)) }
	switch op.Activation {
	case ErfGELU:
		activate = func(x float64) float64 { return x / 2 * (1 + math.Erf(x/math.Sqrt2)) }
	case GELU:
		activate = func(x float64) float64 { return x / 2 * (1 + math.Tanh(math.Sqrt(2/math.Pi)*(x+0.044715*x*x*x))) }
	}
	x := normalized(b.buffers[op.In], op.Norm)
	y := b.apply(op.Up, x)
	if op.Gate == nil {
		for i := range y {
			y[i] = activate(y[i])
		}
		return y
	}
	for i, g := range b.apply(*op.Gate, x) {
		y[i] *= activate(g)
	}
	return y
}

func (b *textbook) attend(op Attend) []float64 {
	shape, q := b.program.Caches[op.Cache], b.buffers[op.Q]
	dim, heads := shape.HeadDim, len(q)/shape.HeadDim
	out := make([]float64, len(q))
	for head := range heads {
		from, total := head/(heads/shape.Heads)*dim, 0.0
		for pos, key := range b.keys[op.Cache] {
			weight := math.Exp(float64(op.Scale) * dot(q[head*dim:][:dim], key[from:]))
			total += weight
			for i, v := range b.values[op.Cache][pos][from:][:dim] {
				out[head*dim+i] += weight * v
			}
		}
		for i := range dim {
			out[head*dim+i] /= total
		}
	}
	return out
}

func positioned(x []float64, dim int, norm *Norm, rope *Rope, pos int32) (out []float64) {
	for head := range slices.Chunk(x, dim) {
		head = normalized(head, norm)
		for i := 0; rope != nil && i < len(rope.Frequencies); i++ {
			a, b := 2*i, 2*i+1
			if rope.Halves {
				a, b = i, i+len(rope.Frequencies)
			}
			sin, cos := math.Sincos(float64(pos) * float64(rope.Frequencies[i]))
			head[a], head[b] = head[a]*cos-head[b]*sin, head[a]*sin+head[b]*cos
		}
		out = append(out, head...)
	}
	return out
}

func normalized(x []float64, n *Norm) []float64 {
	x = slices.Clone(x)
	if n == nil {
		return x
	}
	if n.Center {
		mean := dot(x, slices.Repeat([]float64{1 / float64(len(x))}, len(x)))
		plus(x, slices.Repeat([]float64{-mean}, len(x)))
	}
	size := math.Sqrt(dot(x, x)/float64(len(x)) + float64(n.Epsilon))
	for i := range x {
		x[i] *= float64(n.Weight[i]) / size
	}
	return plus(x, n.Bias)
}

func dot[T float32 | float64](a []float64, b []T) (sum float64) {
	for i, v := range a {
		sum += v * float64(b[i])
	}
	return sum
}

func plus[T float32 | float64](sum []float64, term []T) []float64 {
	for i, v := range term {
		sum[i] += float64(v)
	}
	return sum
}
