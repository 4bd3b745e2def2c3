package kernels

import (
	"cmp"
	"fmt"
	"os"

	"github.com/hotseat/hotseat/kernels/internal/simd"
	"github.com/hotseat/hotseat/kernels/internal/team"
)

// maxThreads bounds the workers' scratch space.
const maxThreads = 1024

// CPUOptions configure a [CPU].
type CPUOptions struct {
	Threads      int    // for steps that only decode; 0 means [DefaultThreads]
	BatchThreads int    // for steps that read a prompt; 0 means Threads
	ISA          string // the best instruction set to use; if empty, the HOTSEAT_ISA variable, and then no limit
}

// A CPU is the back end that runs on the processor: a team of workers and the kernels that suit the machine.
// Its executors share the team, so only one of them may step at a time.
type CPU struct {
	set                   *simd.Set
	team                  *team.Team
	threads, batchThreads int
	workers               []worker
	memory                []byte
}

// A worker is the scratch space of one member of the team.
type worker struct {
	*simd.Workspace
	results   [2][]float32 // of a task's products
	narrowed  simd.Input   // what an adapter's B multiplies
	attention attentionScratch
	delta     deltaScratch
}

// NewCPU starts the workers. They use no processor time until there is a step to run.
func NewCPU(o CPUOptions) (*CPU, error) {
	if min(o.Threads, o.BatchThreads) < 0 || max(o.Threads, o.BatchThreads) > maxThreads {
		return nil, fmt.Errorf("the number of threads must be from 1 to %d, or 0 for the default", maxThreads)
	}
	set, err := simd.Select(cmp.Or(o.ISA, os.Getenv("HOTSEAT_ISA")))
	if err != nil {
		return nil, fmt.Errorf("HOTSEAT_ISA: %w", err)
	}
	c := &CPU{set: set, threads: o.Threads}
	if c.threads == 0 {
		c.threads = DefaultThreads()
	}
	c.batchThreads = cmp.Or(o.BatchThreads, c.threads)
	c.workers = make([]worker, max(c.threads, c.batchThreads))
	if c.memory, err = allocateArena(c.layOut); err != nil {
		return nil, err
	}
	c.team = team.New(len(c.workers))
	return c, nil
}

func (c *CPU) layOut(a *arena) {
	for i := range c.workers {
		w := &c.workers[i]
		w.Workspace = simd.NewWorkspace(a.bytes(simd.PanelBytes))
		for r := range w.results {
			w.results[r] = a.floats(simd.OutLen(maxTaskRows+1, maxTaskTokens))
		}
		w.attention.layOut(a)
		w.delta.layOut(a)
	}
}

// ISA names the instruction set in use. "generic" is plain Go, many times slower than the others.
func (c *CPU) ISA() string { return c.set.Name }

// Threads returns the size of the team.
func (c *CPU) Threads() int { return len(c.workers) }

// A Job is a number of independent tasks. worker is below [CPU.Threads], and no two tasks run at once with the same.
type Job = team.Job

// Run does a job on the team, between steps.
func (c *CPU) Run(tasks int, job Job) { c.team.Run(job, tasks, c.threads) }

// Close stops the workers. The CPU's executors must not step afterwards.
func (c *CPU) Close() {
	if c.memory != nil {
		c.team.Close()
		Free(c.memory)
		c.memory, c.workers = nil, nil
	}
}
