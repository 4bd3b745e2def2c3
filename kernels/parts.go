package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// Extract fills each row of Out with runs of Run values from In. The first begins at Offset, and they are Stride apart.
type Extract struct {
	In, Out             Buffer
	Offset, Run, Stride int
}

// Activate replaces each value x of Buffer by Activation(x) times the value in its place in By.
type Activate struct {
	Buffer, By Buffer
	Activation Activation
}

func (op Extract) validate(v *validator) {
	in, out := v.width(op.In), v.width(op.Out)
	v.require(op.In != op.Out, "it writes the buffer that it reads")
	v.require(op.Run > 0 && out%op.Run == 0 && min(op.Offset, op.Stride) >= 0 && op.Offset+(out/op.Run-1)*op.Stride+op.Run <= in,
		"runs of %d, %d apart from %d on, cannot take %d values from %d", op.Run, op.Stride, op.Offset, out, in)
}

func (op Activate) validate(v *validator) {
	v.require(v.width(op.Buffer) == v.width(op.By), "its factors must be equally wide")
	v.require(op.Activation >= SiLU && op.Activation <= ErfGELU, "it cannot apply activation %d", op.Activation)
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
