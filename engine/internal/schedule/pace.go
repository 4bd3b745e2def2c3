package schedule

const (
	// stretch is how many decoding steps a chunk of prompt may take. A stream's gaps grow by that factor, and the
	// prompt loses about one part in that many to the streams.
	stretch = 6
	// tile is the unit of chunks. Fewer rows than this take no less time.
	tile = 8
	// untimedChunk serves until both kinds of step have been timed.
	untimedChunk = 4 * tile
)

// Pace is a model's recent speed, in any unit of time. Zero is not yet known.
type Pace struct {
	Decode int64 // of a step that only decodes
	Row    int64 // of each row of a step that reads a prompt
}

// Observe accounts for a step.
func (p *Pace) Observe(decodeRows, promptRows int, took int64) {
	switch {
	case promptRows == 0:
		p.Decode = blend(p.Decode, took)
	case promptRows >= tile:
		p.Row = blend(p.Row, took/int64(decodeRows+promptRows))
	}
}

// Chunk returns how many prompt rows to add to a step while a stream is used to a token every gap.
func (p *Pace) Chunk(gap int64) int {
	if gap == 0 || p.Row == 0 {
		return untimedChunk
	}
	return max(int(stretch*gap/p.Row)/tile*tile, tile)
}

// blend moves an estimate halfway to a sample. A sample counts as at most twice the estimate, since a step that was
// held up says little about the next.
func blend(estimate, sample int64) int64 {
	if estimate == 0 {
		return max(sample, 1)
	}
	return (estimate + min(sample, 2*estimate) + 1) / 2
}
