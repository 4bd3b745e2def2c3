package kernels

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// Limits are the most that a machine can do in a second. Decoding is bound by the first, and prefill by the second.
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
func (e *Executor) Cost() Cost { return e.costWhere(func(*guest) bool { return true }) }

// costAt returns the work of one place.
func (e *Executor) costAt(g *guest) Cost {
	return e.costWhere(func(other *guest) bool { return other == g })
}

func (e *Executor) costWhere(counts func(*guest) bool) (cost Cost) {
	quiet := true
	for _, s := range e.segments {
		for _, op := range e.program.Ops[s.first:s.end] {
			_, keeps := op.(KeepOutputs)
			if quiet = quiet && !keeps; !counts(s.guest) {
				continue
			}
			for _, m := range e.program.factors(op) {
				cost.ReadBytes += int64(len(m.Data))
				if cost.MultiplyAdds += int64(m.Rows) * int64(m.Cols); quiet {
					cost.QuietMultiplyAdds = cost.MultiplyAdds
				}
			}
		}
	}
	return cost
}

// Limits measures the machine, between steps, in well under a second for a small model. Places that share a program
// work in turn, so the limits are those of the whole work in the sum of their times.
func (e *Executor) Limits() (Limits, error) {
	var reading, multiplying float64 // seconds
	add := func(cost Cost, limits Limits, err error) error {
		reading += float64(cost.ReadBytes) / limits.ReadBytes
		multiplying += float64(cost.MultiplyAdds) / limits.MultiplyAdds
		return err
	}
	var err error
	if cost := e.costAt(nil); cost.ReadBytes > 0 {
		limits, failure := e.cpuLimits()
		err = add(cost, limits, failure)
	}
	for _, g := range e.guests {
		if cost := e.costAt(g); cost.ReadBytes > 0 {
			limits, failure := g.program.Limits()
			err = cmp.Or(err, add(cost, limits, blame(g.device, failure)))
		}
	}
	total := e.Cost()
	return Limits{float64(total.ReadBytes) / reading, float64(total.MultiplyAdds) / multiplying}, err
}

// cpuLimits reads the program's own weights, since how they are mapped and whether they fit the caches both matter.
func (e *Executor) cpuLimits() (limits Limits, err error) {
	var read readJob
	for _, op := range e.onCPU(e.program) {
		for _, m := range e.program.factors(op) {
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

// factors returns the weights that an op multiplies a row by. Of experts, the first few stand for those chosen.
func (p *Program) factors(op Op) []Matrix {
	weights := op.flow().weights
	switch op := op.(type) {
	case Embed:
		return nil
	case Experts:
		for i := range weights {
			m := &weights[i]
			m.Rows = m.Rows / op.Count * (p.Widths[op.Routes] / 2)
			m.Data = m.Data[:m.Rows*m.Type.RowBytes(m.Cols)]
		}
	}
	return weights
}
