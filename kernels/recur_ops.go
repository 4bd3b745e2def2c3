package kernels

import "github.com/hotseat/hotseat/kernels/internal/simd"

// The largest shapes of a [DeltaRule], which size each worker's scratch space.
const (
	maxDeltaDim = 256
	maxTaps     = 8
)

// DeltaRule is the mixer of a Gated DeltaNet layer. It is a recurrence, so its place is before KeepOutputs, and a batch
// needs a [State] for each sequence.
//
// QKV holds the heads of queries, then of keys, then of values. Each of its channels goes through a causal convolution
// and SiLU. Value head h works with key head h mod KeyHeads, whose query and key are scaled to length one, and keeps a
// matrix S. With a and b the head's entries in Alpha and Beta, each position does this:
//
//	S   = S·exp(Rate[h]·softplus(a + Bias[h]))
//	S   = S + keyᵀ·sigmoid(b)·(value - key·S)
//	out = Norm(query·S/√KeyDim) * SiLU(Gate)
type DeltaRule struct {
	QKV, Alpha, Beta, Gate, Out Buffer
	KeyHeads, ValueHeads        int
	KeyDim, ValueDim            int
	Filters                     []float32 // the taps of each channel in turn; the last is for the row's own position
	Rate, Bias                  []float32
	Norm                        *Norm // one value head long
}

func (op DeltaRule) channels() int { return 2*op.KeyHeads*op.KeyDim + op.ValueHeads*op.ValueDim }

func (op DeltaRule) validate(v *validator) {
	for _, dim := range []int{op.KeyDim, op.ValueDim} {
		v.require(dim > 0 && dim%simd.Strip == 0 && dim <= maxDeltaDim,
			"recurrent heads of size %d are not supported: the size must be a multiple of %d, up to %d", dim, simd.Strip, maxDeltaDim)
	}
	v.require(op.KeyHeads > 0 && op.ValueHeads > 0 && op.ValueHeads%op.KeyHeads == 0,
		"%d value heads do not divide among %d key heads", op.ValueHeads, op.KeyHeads)
	if v.err != nil {
		return
	}
	heads, values, taps := op.ValueHeads, op.ValueHeads*op.ValueDim, len(op.Filters)/op.channels()
	v.require(v.width(op.QKV) == op.channels(), "queries, keys and values must be %d wide", op.channels())
	v.require(v.width(op.Gate) == values && v.width(op.Out) == values && op.Out != op.Gate, "the gate and the result must each be %d wide", values)
	v.require(v.width(op.Alpha) == heads && v.width(op.Beta) == heads && len(op.Rate) == heads && len(op.Bias) == heads,
		"each of %d heads must have one decay and one strength", heads)
	v.require(taps > 0 && taps <= maxTaps && len(op.Filters) == taps*op.channels(), "the convolution must have from 1 to %d taps", maxTaps)
	v.require(op.Norm != nil, "it has no norm")
	v.norm(op.Norm, op.ValueDim)
	v.require(!v.Whole, "a recurrence cannot see later positions")
}
