package kernels

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels/internal/simd"
	"github.com/hotseat/hotseat/kernels/internal/team"
)

// Config sets the limits of an [Executor].
type Config struct {
	MaxRows            int       // in a batch
	MaxLogits          int       // rows of a batch that may ask for logits
	KeyType, ValueType gguf.Type // F16, F32, Q8_0 or Q4_0
	// Place returns the device for an op, or nil for the CPU. It may itself be nil. An op that its device lacks runs on
	// the CPU, and all ops on one cache run where the first of them does.
	Place func(op int) Device
}

// A Footprint is the memory that a program needs.
type Footprint struct {
	Weights int64         // the matrices that the CPU reads
	Scratch int64         // an executor's buffers
	Pages   [Groups]int64 // the host's part of one page of each group
	Window  int           // the most positions that a layer sees of the Windowed ones

	Devices   []DeviceUse
	Placement string   // the same only where ops run in the same places, and empty if that is the CPU alone
	Refusals  []string // why ops run on the CPU that were placed elsewhere
}

// ErrFault is the error of a step that could not read its weights.
var ErrFault = errors.New("the model's file was truncated or became unreadable while in use")

// An Executor runs one program on a [CPU], and on any devices that have parts of it.
type Executor struct {
	placement
	cpu     *CPU
	program *Program
	config  Config
	stages  []stage // by op; nil for most of a device's
	caches  []cacheLayout

	pageBytes [Groups]int
	tokens    int // in the vocabulary
	positions int // that have an embedding, or 0 if any will do
	types     int // of token that have an embedding

	memory      []byte
	buffers     []table
	shared      sharedScratch
	recurrences recurrences
	profile     []time.Duration // of each stage, if asked for

	// The step in progress.
	rows    []Row
	batch   *Batch
	lengths []int32 // of each sequence, if the program is Whole
	threads int
	copying copyJob
	err     error
}

// A stage is an op bound to an executor.
type stage interface{ run() }

// sharedScratch is what stages use while they run and leave to the next. Each states its needs as it is compiled.
type sharedScratch struct {
	bufferRows  []int // of each buffer
	liveRows    int   // the most rows that reach the op being compiled
	lastProduct *productStage

	normalWidth int
	normal      table // a product's normalised input

	blockBytes [simd.Encodings]int
	inputs     [simd.Encodings]simd.Input

	angles map[*Rope]*angles

	updates updateScratch

	partialFloats int
	partials      []float32 // attention's results by segment
	tiling        queryTiling

	experts expertScratch
}

// Measure checks a program and returns what it needs, without allocating that.
func Measure(p *Program, cfg Config) (Footprint, error) {
	e, err := plan(p, cfg)
	if err != nil {
		return Footprint{}, err
	}
	var dry arena
	e.layOut(&dry)
	footprint := Footprint{Window: e.program.Reach, Scratch: int64(dry.used)}
	for g, bytes := range e.pageBytes {
		footprint.Pages[g] = int64(bytes)
	}
	return footprint, e.measureGuests(&footprint)
}

// Compile checks a program, gives it its buffers and uploads its weights. It may be called while another executor steps.
func (c *CPU) Compile(p *Program, cfg Config) (*Executor, error) {
	e, err := plan(p, cfg)
	if err != nil {
		return nil, err
	}
	e.cpu, e.rows = c, make([]Row, 0, cfg.MaxRows)
	if p.Whole {
		e.lengths = make([]int32, 0, cfg.MaxRows)
	}
	if e.memory, err = allocateArena(e.layOut); err != nil {
		return nil, err
	}
	if err := e.compileGuests(); err != nil {
		e.Close()
		return nil, err
	}
	return e, nil
}

func plan(p *Program, cfg Config) (*Executor, error) {
	if err := validate(p, cfg); err != nil {
		return nil, err
	}
	e := &Executor{placement: place(p, cfg), program: p, config: cfg, buffers: make([]table, len(p.Widths))}
	e.recurrences.expect(p, cfg)
	e.caches, e.pageBytes = layOutPages(p, cfg, e.awayCaches(p))
	e.shared = sharedScratch{bufferRows: make([]int, len(p.Widths)), liveRows: cfg.MaxRows, angles: map[*Rope]*angles{}}
	e.stages = make([]stage, len(p.Ops))
	for _, s := range e.segments {
		for i := s.first; i < s.end; i++ {
			if embed, ok := p.Ops[i].(Embed); ok {
				e.noteRanges(embed)
			}
			if s.guest == nil {
				e.stages[i] = p.Ops[i].compile(e)
			} else if _, keeps := p.Ops[i].(KeepOutputs); keeps {
				e.stages[i] = KeepOutputs{}.compile(e) // the CPU must still know which rows remain
			}
		}
	}
	if e.recurrences.sequences != nil && len(e.recurrences.stages) == 0 {
		e.pageBytes[Recurrent], e.pageBytes[Journal] = leastPageBytes, leastPageBytes
	}
	return e, nil
}

// buffer returns the table of a buffer that the op being compiled uses.
func (e *Executor) buffer(b Buffer) *table {
	e.shared.bufferRows[b] = max(e.shared.bufferRows[b], e.shared.liveRows)
	return &e.buffers[b]
}

func (e *Executor) layOut(a *arena) {
	s := &e.shared
	for b, width := range e.program.Widths {
		e.buffers[b] = a.table(s.bufferRows[b], width)
	}
	s.normal = a.table(e.config.MaxRows, s.normalWidth)
	for encoding, size := range s.blockBytes {
		s.inputs[encoding] = simd.Input{Encoding: simd.Encoding(encoding), Blocks: a.bytes(size)}
	}
	for _, angles := range s.angles {
		angles.layOut(a, e.config.MaxRows)
	}
	s.partials = a.floats(s.partialFloats)
	s.updates.layOut(a, e.config.MaxRows)
	s.experts.layOut(a)
	e.recurrences.layOut(a)
}

// Step runs the program over a batch, storing each row's keys and values in its page.
func (e *Executor) Step(b *Batch) error {
	if err := e.begin(b); err != nil {
		return err
	}
	err := guard(func() { e.err = e.runSegments() })
	e.batch = nil
	return cmp.Or(err, e.err)
}

func (e *Executor) runSegments() error {
	for i := 0; i < len(e.segments) && len(e.rows) > 0; i++ {
		s := &e.segments[i]
		e.bringInputs(s)
		if g := s.guest; g != nil {
			if s.leg == 0 {
				if err := g.program.Begin(e.batch); err != nil {
					return blame(g.device, err)
				}
			}
			if err := g.program.Run(s.leg); err != nil {
				return blame(g.device, err)
			}
		}
		e.runStages(s.first, s.end)
	}
	return nil
}

func (e *Executor) runStages(first, end int) {
	for i := first; i < end && len(e.rows) > 0; i++ {
		switch {
		case e.stages[i] == nil:
		case e.profile == nil:
			e.stages[i].run()
		default:
			start := time.Now()
			e.stages[i].run()
			e.profile[i] += time.Since(start)
		}
	}
}

// guard turns a panic or a memory fault into an error.
func guard(work func()) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if value := recover(); value != nil {
			err = stepError(value)
		}
	}()
	work()
	return nil
}

func (e *Executor) begin(b *Batch) error {
	if len(b.Rows) > e.config.MaxRows {
		return fmt.Errorf("step: %d rows, where %d fit", len(b.Rows), e.config.MaxRows)
	}
	if e.positions > 0 && b.shifted() {
		return errors.New("step: a model with learned positions cannot shift its context")
	}
	logits := 0
	e.threads = e.cpu.threads
	for i, row := range b.Rows {
		switch {
		case row.Token < 0 || int(row.Token) >= e.tokens:
			return fmt.Errorf("step: token %d is outside a vocabulary of %d", row.Token, e.tokens)
		case row.Pos < 0 || e.positions > 0 && int(row.Pos) >= e.positions:
			return fmt.Errorf("step: the model has no position %d", row.Pos)
		case e.types > 0 && int(row.Type) >= e.types:
			return fmt.Errorf("step: the model has no token type %d", row.Type)
		case row.Seq < 0 || int(row.Seq) >= len(b.Pages) || int(row.Pos)/PageTokens >= len(b.Pages[row.Seq]):
			return fmt.Errorf("step: sequence %d has no page for position %d", row.Seq, row.Pos)
		case i > 0 && row.Seq == b.Rows[i-1].Seq && row.Pos <= b.Rows[i-1].Pos:
			return fmt.Errorf("step: the rows of sequence %d are out of order", row.Seq)
		case row.Logits:
			logits++
		default:
			e.threads = e.cpu.batchThreads
		}
	}
	if logits > e.config.MaxLogits {
		return fmt.Errorf("step: %d rows ask for logits, where %d may", logits, e.config.MaxLogits)
	}
	e.rows, e.batch = append(e.rows[:0], b.Rows...), b
	e.shared.tiling.forget()
	if e.program.Whole {
		return e.measureWhole(b)
	}
	return e.recurrences.begin(b)
}

func (e *Executor) shift(row Row) Shift {
	if int(row.Seq) < len(e.batch.Shifts) {
		return e.batch.Shifts[row.Seq]
	}
	return Shift{}
}

func stepError(panicked any) error {
	cause := panicked
	if p, ok := panicked.(*team.Panic); ok {
		cause = p.Value
	} else {
		panicked = &team.Panic{Value: cause, Stack: debug.Stack()}
	}
	if _, ok := cause.(interface{ Addr() uintptr }); ok {
		return ErrFault
	}
	return fmt.Errorf("step: %v", panicked)
}

func (e *Executor) parallel(job team.Job, tasks int) { e.cpu.team.Run(job, tasks, e.threads) }

// rowsPerTask is how many rows make a task of the ops that treat each row alone. Waking a worker for fewer does not pay.
const rowsPerTask = 4

func (e *Executor) parallelRows(job team.Job) { e.parallel(job, ceilDiv(len(e.rows), rowsPerTask)) }

// taskRows returns the rows of a task that parallelRows started.
func (e *Executor) taskRows(task int) (first, end int) {
	return task * rowsPerTask, min((task+1)*rowsPerTask, len(e.rows))
}

// Logits returns the logits of the i-th row that asked for them. The caller may change them; the next step does.
func (e *Executor) Logits(i int) []float32 { return e.tableAt(e.result, e.program.Logits).row(i) }

// Close frees the executor's buffers.
func (e *Executor) Close() {
	if e.memory != nil {
		e.closeGuests()
		Free(e.memory)
		*e = Executor{}
	}
}
