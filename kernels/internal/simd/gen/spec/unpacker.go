package spec

import "github.com/hotseat/hotseat/gguf"

// A Format describes a quantised type to the kernel builders.
//
// Its unpacker reads one block of several rows through a [Reader], which puts each row in its own 32-bit lane, and hands
// the pieces to a [Sink]. One sink multiplies them at once; another stores them in a panel for many tokens.
type Format struct {
	Name   string
	Type   gguf.Type
	Bits   int // of a weight
	Group  int // weights that share a scale
	Unpack func(r Reader, s Sink)
}

// Wide says whether a block is 256 weights in groups with integer scales, rather than 32 weights.
func (f *Format) Wide() bool { return f.Type.BlockLen() == 256 }

// A Vector is a register or a place in memory, as the assembler spells it.
type Vector = string

// A Reader emits the instructions that take a block apart. Methods that return a vector leave their inputs alone.
type Reader interface {
	// Span is the number of bytes that Words reads most cheaply: 16 or 32.
	Span() int
	// Words returns a vector for each four bytes of a run of 16 or 32 in the block.
	Words(offset, bytes int) []Vector
	// Half returns the 16-bit float at an offset in the block, as a float.
	Half(offset int) Vector
	// HalfIn returns the 16-bit float that starts at a byte of each lane, as a float.
	HalfIn(words Vector, first int) Vector

	// Field returns each byte shifted left, or right if shift is negative, and masked.
	Field(words Vector, shift int, mask byte) Vector
	// Insert ors a field into a vector that Field returned, and returns that vector.
	Insert(into, words Vector, shift int, mask byte) Vector

	// SignedBytes consumes a narrow block's signed weights, and returns them as the sink takes them.
	SignedBytes(words Vector) Vector
	// Nibbles returns the low or high nibbles, which are a narrow block's weights plus 8, as the sink takes them.
	Nibbles(words Vector, high bool) Vector
	// NibbleScale consumes the scale of such a block, and returns it as the sink takes it.
	NibbleScale(scale Vector) Vector

	// GroupScale returns a byte of each lane as the scale of a group.
	GroupScale(words Vector, b int, signed bool) Vector
	// Offsets returns bytes b and b+1 of each lane as 16-bit numbers, times 2 to the shift.
	Offsets(words Vector, b int, signed bool, shift int) Vector
	// Centres says whether the sink itself takes the 32 from 6-bit weights, and so wants no offsets for that.
	Centres() bool

	// Hold takes vectors that will be needed now and then throughout the block, and returns where they are now.
	Hold(vectors ...Vector) []Vector
	// Free ends the use of vectors.
	Free(vectors ...Vector)
}

// A Sink takes the pieces of a block in the order below, and frees them.
type Sink interface {
	// Quad takes weights 4i to 4i+3. A wide block's are unsigned bytes.
	Quad(i int, weights Vector)
	// EndGroup takes the integer scale of the quads since the last group, in a wide block.
	EndGroup(scale Vector)
	// Offsets takes the factors for a pair of the activations' negated sums, which are each of 16 or of 32. Those of 32
	// have a scale of their own; those of 16 are in the units of the weights.
	Offsets(pair, of int, factors Vector)
	// EndBlock takes the block's scale as a float, and then that of the offsets if they have one.
	EndBlock(scales ...Vector)
}
