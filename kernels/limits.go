package kernels

import (
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// Limits are the most that the team can do in a second. Decoding is bound by the first, and prefill by the second.
type Limits struct {
	ReadBytes    float64
	MultiplyAdds float64 // of 8-bit integers; 0 where the instruction set has no such measure
}

// A Cost is the least work that one token takes, leaving attention aside.
type Cost struct {
	ReadBytes         int64 // of weights, in a step that wants logits
	MultiplyAdds      int64 // for a row that wants logits
	QuietMultiplyAdds int64 // for one that does not
}

// Cost returns the work in the program's matrix products.
func (e *Executor) Cost() (cost Cost) {
	quiet := true
	for _, s := range e.stages {
		_, keeps := s.(*keepStage)
		quiet = quiet && !keeps
		for m := range matrices(s) {
			cost.ReadBytes += int64(len(m.Data))
			if cost.MultiplyAdds += int64(m.Rows) * int64(m.Cols); quiet {
				cost.QuietMultiplyAdds = cost.MultiplyAdds
			}
		}
	}
	return cost
}

// Limits measures the machine, between steps, in well under a second for a small model. It reads the program's own
// weights, since how they are mapped and whether they fit the caches both matter.
func (e *Executor) Limits() (limits Limits, err error) {
	var read readJob
	for _, s := range e.stages {
		for m := range matrices(s) {
			read.pieces = slices.AppendSeq(read.pieces, slices.Chunk(m.Data, 1<<20))
		}
	}
	spin := spinJob{set: e.cpu.set}
	err = guard(func() {
		for range 5 {
			limits.ReadBytes = max(limits.ReadBytes, e.rate(&read, len(read.pieces), &read.done))
			limits.MultiplyAdds = max(limits.MultiplyAdds, e.rate(&spin, 200*e.cpu.threads, &spin.done))
		}
	})
	return limits, err
}

func (e *Executor) rate(job Job, tasks int, done *atomic.Int64) float64 {
	start := time.Now()
	e.cpu.Run(tasks, job)
	return float64(done.Swap(0)) / max(time.Since(start), 1).Seconds()
}

type readJob struct {
	pieces   [][]byte
	done     atomic.Int64
	checksum atomic.Int32 // keeps the compiler from dropping the reads
}

// Do touches each cache line, in two streams, which is as fast as reading gets.
func (j *readJob) Do(_, task int) {
	piece := j.pieces[task]
	var sum byte
	for i, half := 0, len(piece)/2; i < half; i += cacheLine {
		sum += piece[i] + piece[half+i]
	}
	j.checksum.Store(int32(sum))
	j.done.Add(int64(len(piece)))
}

type spinJob struct {
	set  *simd.Set
	done atomic.Int64
}

func (j *spinJob) Do(_, _ int) { j.done.Add(int64(j.set.Spin())) }

// matrices yields the weights that a stage multiplies a row by. Of experts, the first few stand for those chosen.
func matrices(s stage) iter.Seq[Matrix] {
	return func(yield func(Matrix) bool) {
		if experts, ok := s.(*expertsStage); ok {
			for _, l := range []*Linear{experts.Gate, &experts.Up, &experts.Down} {
				if l != nil && !yield(l.part(0, l.Weights.Rows/experts.Count*experts.used).Weights) {
					return
				}
			}
		}
		if product, ok := s.(*productStage); ok {
			for _, to := range product.targets {
				for _, f := range to.factors {
					if !yield(f.Weights) {
						return
					}
				}
			}
		}
	}
}
