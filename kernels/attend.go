package kernels

import (
	"math"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// Attention cuts the context into segments at fixed positions. Each segment gets a softmax of its own, and the results
// are merged in order. So the bits are the same whether one worker walks all segments or many share them.
const (
	segmentPages  = 8
	segmentTokens = segmentPages * PageTokens

	// maxSplitSegments sizes the room for sharing: one row's segments, up to a context of 64k.
	maxSplitSegments = 256
)

// A queryTile is a few queries of one sequence that share a KV head, and so read its pages together. Queries are
// numbered row*group + the head's place in its group.
type queryTile struct{ first, count int }

// A queryTiling cuts a step's queries into tiles. Layers of the same shape share it.
type queryTiling struct {
	group    int // query heads for each KV head; 0 if the tiles are stale
	tiles    []queryTile
	segments int // of the longest context
}

func (t *queryTiling) forget() { t.group = 0 }

func (t *queryTiling) cut(rows []Row, group, size int) {
	if t.group == group {
		return
	}
	t.group, t.tiles, t.segments = group, t.tiles[:0], 0
	for start, end := 0, 0; start < len(rows); start = end {
		for end < len(rows) && rows[end].Seq == rows[start].Seq {
			end++
		}
		for first := start * group; first < end*group; first += size {
			t.tiles = append(t.tiles, queryTile{first, min(size, end*group-first)})
		}
		t.segments = max(t.segments, int(rows[end-1].Pos)/segmentTokens+1)
	}
}

// attentionScratch has a row for each query of a tile.
type attentionScratch struct {
	queries, scores, mixed, totals table
	halves                         []uint16
}

func (s *attentionScratch) layOut(a *arena) {
	for _, t := range []*table{&s.queries, &s.scores, &s.mixed, &s.totals} {
		*t = table{a.floats(simd.MaxQueryTile * simd.QueryStride), simd.QueryStride, simd.QueryStride}
	}
	s.halves = simd.View[uint16](a.bytes(2 * simd.MaxHeadDim))
}

// A partial is attention over part of the context: the values weighted by exp(score - peak), then the peak, and then
// the sum of those weights.
type partial []float32

func (p partial) split() (values []float32, peak, sum *float32) {
	n := len(p) - 2
	return p[:n], &p[n], &p[n+1]
}

// merge extends p by the segment that follows it.
func (p partial) merge(set *simd.Set, next partial) {
	values, peak, sum := p.split()
	nextValues, nextPeak, nextSum := next.split()
	keep, take := float32(1), float32(math.Exp(-math.Abs(float64(*peak-*nextPeak))))
	if *nextPeak > *peak {
		keep, take, *peak = take, keep, *nextPeak
	}
	set.Blend(values, nextValues, keep, take)
	*sum = *sum*keep + *nextSum*take
}

func (p partial) finish(set *simd.Set, out []float32) {
	values, _, sum := p.split()
	set.Scale(out, values, 1 / *sum)
}

type attendStage struct {
	e      *Executor
	q, out *table
	cache  *cacheLayout
	scale  float32
	group  int
	// The number of tasks that share a tile's context, which is 1 or all of the step's segments.
	splits int
}

func (op Attend) compile(e *Executor) stage {
	c, shared := &e.caches[op.Cache], &e.shared
	heads := e.program.Widths[op.Q] / c.HeadDim
	shared.partialFloats = max(shared.partialFloats, heads*maxSplitSegments*(c.HeadDim+2))
	if tiles := e.config.MaxRows * ceilDiv(heads/c.Heads, simd.MinQueryTile); tiles > cap(shared.tiling.tiles) {
		shared.tiling.tiles = make([]queryTile, 0, tiles)
	}
	return &attendStage{e: e, q: e.buffer(op.Q), out: e.buffer(op.Out), cache: c, scale: op.Scale, group: heads / c.Heads}
}

func (s *attendStage) run() {
	e, tiling := s.e, &s.e.shared.tiling
	tiling.cut(e.rows, s.group, e.cpu.set.QueryTile)
	tasks := len(tiling.tiles) * s.cache.Heads
	s.splits = 1
	if fits := len(e.rows)*s.heads()*tiling.segments*(s.cache.HeadDim+2) <= len(e.shared.partials); fits && tasks < 8*e.threads {
		s.splits = tiling.segments
	}
	e.parallel(s, tasks*s.splits)
	if s.splits > 1 {
		e.parallel((*mergeJob)(s), len(e.rows)*s.cache.Heads)
	}
}

func (s *attendStage) heads() int { return s.cache.Heads * s.group }

// locate returns the row and head of a KV head's query.
func (s *attendStage) locate(kvHead, query int) (row, head int) {
	return query / s.group, kvHead*s.group + query%s.group
}

func (s *attendStage) head(t *table, row, head int) []float32 {
	return t.row(row)[head*s.cache.HeadDim:][:s.cache.HeadDim]
}

// stored returns the place of a segment's result while the context is shared.
func (s *attendStage) stored(row, head, segment int) partial {
	size := s.cache.HeadDim + 2
	return s.e.shared.partials[((row*s.heads()+head)*s.splits+segment)*size:][:size]
}

func (s *attendStage) Do(worker, task int) {
	set, w, tiles, dim := s.e.cpu.set, &s.e.cpu.workers[worker], s.e.shared.tiling.tiles, s.cache.HeadDim
	scratch, tile, kvHead := &w.attention, tiles[task/s.splits%len(tiles)], task/s.splits/len(tiles)

	var seen [simd.MaxQueryTile]int // how many positions each query sees
	for i := range tile.count {
		row, head := s.locate(kvHead, tile.first+i)
		seen[i] = int(s.e.rows[row].Pos) + 1
		set.Scale(scratch.queries.row(i)[:dim], s.head(s.q, row, head), s.scale)
	}
	pages := s.e.pages[s.e.rows[tile.first/s.group].Seq]

	for segment := task % s.splits; segment*segmentTokens < seen[tile.count-1]; segment += s.splits {
		s.attendSegment(w, pages, kvHead, segment, seen[:tile.count])
		for i := range tile.count {
			mixed, total := partial(scratch.mixed.row(i)[:dim+2]), partial(scratch.totals.row(i)[:dim+2])
			switch row, head := s.locate(kvHead, tile.first+i); {
			case s.splits > 1:
				copy(s.stored(row, head, segment), mixed)
			case segment == 0:
				copy(total, mixed)
			case segment*segmentTokens < seen[i]:
				total.merge(set, mixed)
			}
		}
	}
	for i := 0; i < tile.count && s.splits == 1; i++ {
		row, head := s.locate(kvHead, tile.first+i)
		partial(scratch.totals.row(i)[:dim+2]).finish(set, s.head(s.out, row, head))
	}
}

// attendSegment leaves each query's partial over one segment in the worker's mixed table.
func (s *attendStage) attendSegment(w *worker, pages []Page, kvHead, segment int, seen []int) {
	set, c, scratch := s.e.cpu.set, s.cache, &w.attention
	start := segment * segmentTokens
	tokens := min(seen[len(seen)-1]-start, segmentTokens)
	pages = pages[segment*segmentPages:]
	count := ceilDiv(tokens, PageTokens)

	m := simd.Mixture{Queries: len(seen), Factors: scratch.queries.data, Half: c.keyHalf, Depth: c.HeadDim}
	for i, page := range pages[:count] {
		m.Out, m.Strip, m.Next = scratch.scores.data[i*PageTokens:], c.keys(page, kvHead), c.values(pages[0], kvHead, 0)
		if i+1 < count {
			m.Next = c.keys(pages[i+1], kvHead)
		}
		set.Mix(w.Workspace, &m)
	}

	var peaks, sums [simd.MaxQueryTile]float32
	for i := range seen {
		scores := scratch.scores.row(i)[:count*PageTokens]
		// A query that ends before this segment keeps one score, so that its unused result is harmless.
		for j := max(seen[i]-start, 1); j < len(scores); j++ {
			scores[j] = float32(math.Inf(-1))
		}
		peaks[i], sums[i] = set.Softmax(scores)
	}

	m.Half = c.valueHalf
	for i, page := range pages[:count] {
		// Slots past the last token hold stale bytes, which even a weight of zero must not meet.
		m.Factors, m.Depth, m.Keep = scratch.scores.data[i*PageTokens:], min(tokens-i*PageTokens, PageTokens), i > 0
		for strip := range c.valueStrips {
			m.Out, m.Strip = scratch.mixed.data[strip*simd.Strip:], c.values(page, kvHead, strip)
			if i+1 < count {
				m.Next = c.values(pages[i+1], kvHead, strip)
			} else {
				m.Next = c.keys(pages[min(count, len(pages)-1)], kvHead)[min(strip*c.valueStripBytes, c.keyBytes):]
			}
			set.Mix(w.Workspace, &m)
		}
	}
	for i := range seen {
		_, peak, sum := partial(scratch.mixed.row(i)[:c.HeadDim+2]).split()
		*peak, *sum = peaks[i], sums[i]
	}
}

// mergeJob joins the segments that several tasks computed.
type mergeJob attendStage

func (j *mergeJob) Do(_, task int) {
	s := (*attendStage)(j)
	row, kvHead := task/s.cache.Heads, task%s.cache.Heads
	for head := kvHead * s.group; head < (kvHead+1)*s.group; head++ {
		total := s.stored(row, head, 0)
		for segment := 1; segment*segmentTokens <= int(s.e.rows[row].Pos); segment++ {
			total.merge(s.e.cpu.set, s.stored(row, head, segment))
		}
		total.finish(s.e.cpu.set, s.head(s.out, row, head))
	}
}
