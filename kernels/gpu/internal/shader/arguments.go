package shader

// The generator declares these structures to the kernels, with the names in lower camel case.

// An Address is a byte in a device's memory.
type Address uint64

// A Place is a 32-bit word of a program's scratch memory. Place 0 stands for none.
type Place uint32

// A Flag is a boolean that kernels can read.
type Flag uint32

// When returns the flag for a condition.
func When(condition bool) Flag {
	if condition {
		return 1
	}
	return 0
}

// An Activation is what a product does to its sums.
type Activation uint32

// The activations.
const (
	Identity Activation = iota
	SiLU
	GELU
	ErfGELU
	ClampedSiLU
)

// A Delivery is how a product's sums reach its output.
type Delivery uint32

// The deliveries.
const (
	Write        Delivery = iota // activated
	Add                          // to what the output holds
	GateByFirst                  // Second's sums, times First's activated
	GateByOutput                 // times what the output holds, activated
)

// A Target is a matrix and the buffer that its product goes to.
type Target struct {
	Weights  Address
	Bias, To Place
	Rows     uint32 // of one expert
	Stack    uint32 // rows from one expert to the next
}

// Product is for [Vector], [Tile] and [Gather]: up to three matrices of one type that share an input.
type Product struct {
	Scratch              Address
	First, Second, Third Target
	From                 Place // floats for Vector; for Tile, what Prepare wrote
	Columns, Tokens      uint32
	Norm                 Place // an RMS norm's weights for Vector; for the others, Prepare's scales
	Epsilon              float32
	Delivery             Delivery
	Activation           Activation
	Experts              Place  // the routes for Vector; for Tile, Sort's tiles
	Used                 uint32 // experts that a token meets
	Sharing              uint32 // visits that read one row of From
	Splits               uint32 // of the columns
	Partials             Place
}

// Preparation is for [Prepare].
type Preparation struct {
	Scratch          Address
	From, To, Scales Place
	Sources          Place // which row of From each row is, if not its own
	Columns          uint32
	Norm             Place
	Epsilon          float32
}

// Embedding is for [Embed].
type Embedding struct {
	Scratch, Weights Address
	Indices          Address // a field of the first Row
	To               Place
	Columns          uint32
	Scale            float32
	Residual         Flag
}

// A Norm is absent if it has no weights.
type Norm struct {
	Weights, Bias Place
	Epsilon       float32
	Flags         uint32
}

// The flags of a [Norm].
const (
	Centred = 1 << iota
	ForEachHead
)

// Normalization is for [Normalize].
type Normalization struct {
	Scratch        Address
	From, To, Gate Place
	Width          uint32 // of what one norm covers
	Norm           Norm
	Residual       Flag
}

// Change is for [Elements].
type Change struct {
	Scratch                   Address
	Sources                   Address // if set, the Source of the first Row
	From, To, By              Place
	Width, FromWidth, ByWidth uint32
	Run, Stride               uint32 // of the values that are taken from a row
	Factor, SoftCap           float32
	Activation                Activation // of the values, which By then multiplies; with Identity, By's sigmoid does
}

// Routing is for [Route], [Sort] and [Combine]. A visit is a token and one of its experts.
type Routing struct {
	Scratch             Address
	From, To, Routes    Place
	Scales              Place
	Tokens, Count, Used uint32
	Order               Place // where sorting put each visit
	Sources             Place // the token of each sorted visit
	Tiles               Place // four words for each: its expert, its first sorted visit, and how many it has
	TileTokens, Width   uint32
	Residual            Flag
}

// A Cache is one layer's part of a page.
type Cache struct {
	Start              uint32
	Width, Stored      uint32 // of a head, and of it with its padding
	KeyBits, ValueBits uint32 // 32 and 16 are floats; 8 and 4 are quantised
}

// A Rope rotates nothing if it has no pairs.
type Rope struct {
	Frequencies Place // each a 64-bit fraction of a turn
	Pairs       uint32
	Gap         uint32 // between the two of a pair
}

// Storing is for [Store].
type Storing struct {
	Scratch, Rows                 Address
	Pages                         Address // of each row
	Queries, Keys, Values         Place
	QueryHeads, KeyHeads          uint32
	QueryNorm, KeyNorm, ValueNorm Norm
	Rope                          Rope
	Magnitude                     float32
	Cache                         Cache
}

// Attention is for [Attend] and [Merge].
type Attention struct {
	Scratch, Rows, Jobs, Pages Address
	From, To, Sinks, Partials  Place
	Sharing                    uint32 // query heads to a KV head
	Window                     uint32
	Scale, SoftCap             float32
	Rope                       Rope
	Cache                      Cache
}

// Recurrence is for [Convolve], [Remember] and [Recur].
type Recurrence struct {
	Scratch, Courses, Keeps                          Address
	Entries                                          Address // the sequence of each
	From, Alpha, Beta, Mixed, To                     Place
	Filters, Rates, Biases                           Place
	Epsilon                                          float32
	KeyHeads, ValueHeads, KeyWidth, ValueWidth, Taps uint32
	StateStart, JournalStart                         uint32 // of the layer's part of a page
}

// Probe is for [Read] and [Peak].
type Probe struct {
	Scratch, From Address
	To            Place
	Count         uint32 // of quads to read, or of stages to multiply
}

// A Row is what kernels know of a token in a step.
type Row struct {
	Token, Type, Position uint32
	Turn                  uint32 // the position that it is rotated for
	Seen                  uint32 // how many positions it attends to
	Source                uint32 // its row before KeepOutputs
}

// A Job is a workgroup's share of attention: see attend_results.glsl.
type Job struct {
	FirstQuery, Queries uint32
	From, To            uint32 // positions; From begins a page
	FirstPage           uint32 // in the step's list of pages
	Turn                int32  // for its queries
	Partial             uint32 // of its first query
	Parts               uint32 // in the first of the jobs that have these queries, how many they are; otherwise 0
}

// A Course is what a step does with one sequence's recurrences: see recurrence.glsl.
type Course struct {
	From, Journal                          Address
	Start, FirstRowAt, End, Sure           uint32 // positions
	FirstRow, FirstEntry, FirstKeep, Keeps uint32
}

// A Keep is a page that is to hold a state as it is before a position.
type Keep struct {
	Page        Address
	Position, _ uint32
}
