package kernels

import (
	"math"
	"slices"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// A task of a matrix product covers a patch of the result, no larger than this.
const (
	maxTaskRows   = 128
	maxTaskTokens = 540 // every size of tile divides it
)

// An operand is a product's input: one buffer, normalised and quantised once for all the matrices that read it.
type operand struct {
	e         *Executor
	in        *table
	norm      *Norm
	encodings []simd.Encoding // other than Float
}

func newOperand(e *Executor, in Buffer, norm *Norm) operand {
	if norm != nil {
		e.shared.normalWidth = max(e.shared.normalWidth, len(norm.Weight))
	}
	return operand{e: e, in: e.buffer(in), norm: norm}
}

// A factor is a linear map that knows its input.
type factor struct {
	Linear
	input *simd.Input
}

func (o *operand) feed(l Linear) factor {
	s := &o.e.shared
	encoding, _ := simd.EncodingFor(l.Weights.Type)
	if encoding != simd.Float && !slices.Contains(o.encodings, encoding) {
		o.encodings = append(o.encodings, encoding)
		s.blockBytes[encoding] = max(s.blockBytes[encoding], encoding.Bytes(s.liveRows, l.Weights.Cols))
	}
	return factor{l, &s.inputs[encoding]}
}

func (o *operand) prepare() {
	floats, tile := o.in, o.e.cpu.set.Tile(len(o.e.rows))
	if o.norm != nil {
		floats = &o.e.shared.normal
	}
	for i := range o.e.shared.inputs {
		in := &o.e.shared.inputs[i]
		in.Cols, in.Tile, in.Floats, in.Stride = o.in.width, tile, floats.data, floats.stride
	}
	o.e.parallelRows(o)
}

func (o *operand) Do(_, task int) {
	set := o.e.cpu.set
	for i, end := o.e.taskRows(task); i < end; i++ {
		x := o.in.row(i)
		if o.norm != nil {
			normal := o.e.shared.normal.row(i)[:len(x)]
			o.norm.apply(set, normal, x)
			x = normal
		}
		for _, encoding := range o.encodings {
			set.Quantize(&o.e.shared.inputs[encoding], i, x)
		}
	}
}

func (n *Norm) apply(set *simd.Set, dst, src []float32) {
	set.Normalize(dst, src, n.Weight, n.Epsilon, n.Center)
	if n.Bias != nil {
		set.Add(dst, n.Bias)
	}
}

// A grid cuts a product's result into patches.
type grid struct {
	rows, tokens int // of a patch
	across       int // patches that cover the tokens
}

// A patch is some rows of weights times some tokens.
type patch struct{ row, rows, token, tokens int }

// newGrid returns patches small enough that the workers finish together, and no smaller. Tokens are split last, since
// each split unpacks the same weights again.
func (e *Executor) newGrid(rows int) grid {
	const tasksPerThread = 16
	tokens, tile := len(e.rows), e.shared.inputs[0].Tile
	g := grid{rows: min(max(rows/(tasksPerThread*e.threads)/simd.RowAlign, 1)*simd.RowAlign, maxTaskRows)}
	splits := min(ceilDiv(4*e.threads, ceilDiv(rows, g.rows)), ceilDiv(tokens, 64))
	g.tokens = min(roundUp(ceilDiv(tokens, splits), tile), maxTaskTokens/tile*tile)
	g.across = ceilDiv(tokens, g.tokens)
	return g
}

func (g grid) tasks(rows int) int { return ceilDiv(rows, g.rows) * g.across }

func (g grid) patch(task, rows, tokens int) patch {
	row, token := task/g.across*g.rows, task%g.across*g.tokens
	return patch{row, min(g.rows, rows-row), token, min(g.tokens, tokens-token)}
}

// multiply computes a patch into memory, with a row for each token.
func (f *factor) multiply(set *simd.Set, w *worker, p patch, memory []float32) table {
	m := &f.Weights
	result := table{memory, p.rows, simd.OutStride(p.rows)}
	set.Multiply(w.Workspace, &simd.Product{
		Type: m.Type, Weights: m.Data[p.row*m.Type.RowBytes(m.Cols):], Rows: p.rows,
		In: f.input, First: p.token, Tokens: p.tokens,
		Out: memory, OutStride: result.stride,
	})
	for t := 0; t < p.tokens && f.Bias != nil; t++ {
		set.Add(result.row(t), f.Bias[p.row:])
	}
	return result
}

// in returns the part of a table's row that the patch's t-th token fills.
func (p patch) in(out *table, t int) []float32 { return out.row(p.token + t)[p.row:][:p.rows] }

type projectStage struct {
	operand operand
	targets []target
	rows    int // of all targets
	grid    grid
}

type target struct {
	factor
	out      *table
	residual bool
}

func (op Project) compile(e *Executor) stage {
	s := &projectStage{operand: newOperand(e, op.In, op.Norm)}
	for _, to := range op.To {
		s.targets = append(s.targets, target{s.operand.feed(to.Linear), e.buffer(to.Out), to.Residual})
		s.rows += to.Weights.Rows
	}
	return s
}

func (s *projectStage) run() {
	s.operand.prepare()
	s.grid = s.operand.e.newGrid(s.rows)
	tasks := 0
	for i := range s.targets {
		tasks += s.grid.tasks(s.targets[i].out.width)
	}
	s.operand.e.parallel(s, tasks)
}

func (s *projectStage) Do(worker, task int) {
	e := s.operand.e
	to := &s.targets[0]
	for i := 1; task >= s.grid.tasks(to.out.width); i++ {
		task -= s.grid.tasks(to.out.width)
		to = &s.targets[i]
	}
	set, w, p := e.cpu.set, &e.cpu.workers[worker], s.grid.patch(task, to.out.width, len(e.rows))
	result := to.multiply(set, w, p, w.results[0])
	for t := range p.tokens {
		if to.residual {
			set.Add(p.in(to.out, t), result.row(t))
		} else {
			copy(p.in(to.out, t), result.row(t))
		}
	}
}

// GELU's tanh form is x·sigmoid(2z), since 1 + tanh z = 2·sigmoid(2z).
var sigmoids = [...]simd.Sigmoid{
	SiLU: {Linear: 1},
	GELU: {Linear: 2 * math.Sqrt2 / math.SqrtPi, Cubic: 2 * math.Sqrt2 / math.SqrtPi * 0.044715},
}

type expandStage struct {
	operand   operand
	activated factor
	linear    *factor   // multiplies the activated one, in a gated layer
	ones      []float32 // stands in for it otherwise
	sigmoid   simd.Sigmoid
	out       *table
	grid      grid
}

func (op Expand) compile(e *Executor) stage {
	s := &expandStage{operand: newOperand(e, op.In, op.Norm), sigmoid: sigmoids[op.Activation], out: e.buffer(op.Out)}
	if up := s.operand.feed(op.Up); op.Gate != nil {
		s.activated, s.linear = s.operand.feed(*op.Gate), &up
	} else {
		s.activated, s.ones = up, slices.Repeat([]float32{1}, maxTaskRows)
	}
	return s
}

func (s *expandStage) run() {
	s.operand.prepare()
	s.grid = s.operand.e.newGrid(s.out.width)
	s.operand.e.parallel(s, s.grid.tasks(s.out.width))
}

func (s *expandStage) Do(worker, task int) {
	e := s.operand.e
	set, w, p := e.cpu.set, &e.cpu.workers[worker], s.grid.patch(task, s.out.width, len(e.rows))
	activated := s.activated.multiply(set, w, p, w.results[0])
	linear := table{data: s.ones, width: p.rows}
	if s.linear != nil {
		linear = s.linear.multiply(set, w, p, w.results[1])
	}
	for t := range p.tokens {
		set.Gate(p.in(s.out, t), activated.row(t), linear.row(t), s.sigmoid)
	}
}
