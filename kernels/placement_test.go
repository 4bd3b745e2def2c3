package kernels

import (
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

// An emulator is a device made of a second executor on the CPU, so any placement must give the CPU's very bits.
// It spoils its buffers before each leg, as a device that keeps nothing may.
type emulator struct {
	name    string
	cpu     *CPU
	lacks   func(Op) bool
	failure error
}

func newEmulator(t *testing.T, name string) *emulator {
	cpu, err := NewCPU(CPUOptions{Threads: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cpu.Close)
	return &emulator{name: name, cpu: cpu}
}

func (d *emulator) Name() string { return d.name }

func (d *emulator) Lacks(_ *Program, _ Config, op Op) error {
	if d.lacks != nil && d.lacks(op) {
		return errors.New("it is not emulated")
	}
	return nil
}

func (d *emulator) Measure(Assignment) (DeviceFootprint, error) { return DeviceFootprint{}, nil }

func (d *emulator) Compile(a Assignment) (DeviceProgram, error) {
	a.Config.Place = nil
	e, err := d.cpu.Compile(a.Program, a.Config)
	return &emulated{Executor: e, device: d, legs: a.Legs, crossings: map[Buffer]*table{}}, err
}

type emulated struct {
	*Executor
	device    *emulator
	legs      []Leg
	crossings map[Buffer]*table
	step      Batch
}

func (p *emulated) Crossing(b Buffer) ([]float32, int) {
	if width := p.program.Widths[b]; p.crossings[b] == nil {
		p.crossings[b] = &table{make([]float32, p.config.MaxRows*(width+3)), width, width + 3}
	}
	return p.crossings[b].data, p.crossings[b].stride
}

func (p *emulated) Begin(b *Batch) error {
	translate := func(tables [][]Page) (own [][]Page) {
		for _, table := range tables {
			pages := make([]Page, len(table))
			for i, page := range table {
				if part, ok := page.On(p.device).(emulatedPage); ok {
					pages[i] = part.Page
				}
			}
			own = append(own, pages)
		}
		return own
	}
	p.step = Batch{Rows: b.Rows, Pages: translate(b.Pages), Windows: translate(b.Windows), Shifts: b.Shifts}
	return nil
}

func (p *emulated) Run(index int) error {
	leg := p.legs[index]
	if err := p.begin(&p.step); err != nil {
		return err
	}
	if slices.ContainsFunc(p.program.Ops[:leg.First], func(op Op) bool { return opName(op) == "KeepOutputs" }) {
		(&keepStage{e: p.Executor}).run()
	}
	for b := range p.buffers {
		for row := range min(len(p.rows), p.shared.bufferRows[b]) {
			if values := p.buffers[b].row(row); slices.Contains(leg.In, Buffer(b)) {
				copy(values, p.crossings[Buffer(b)].row(row))
			} else {
				copy(values, slices.Repeat([]float32{float32(math.NaN())}, len(values)))
			}
		}
	}
	for _, s := range p.stages {
		if rope, ok := s.(*ropeStage); ok {
			rope.firstUse = rope.angles != nil // the op that would have computed them may run elsewhere
		}
	}
	p.runStages(leg.First, leg.End)
	for _, b := range leg.Out {
		for row := range p.rows {
			copy(p.crossings[b].row(row), p.buffers[b].row(row))
		}
	}
	return p.device.failure
}

func (p *emulated) Profile([]time.Duration) {}

func (p *emulated) Pages(group int) DevicePageKind {
	if kind := p.PageKind(Group(group)); kind != nil {
		return emulatedKind{kind}
	}
	return nil
}

type emulatedKind struct{ kind *PageKind }

func (k emulatedKind) Bytes() int { return k.kind.bytes }

func (k emulatedKind) Allocate() (DevicePage, error) {
	page, err := k.kind.Allocate()
	return emulatedPage{page}, err
}

type emulatedPage struct{ Page }

func (p emulatedPage) Address() uint64 { return 0 }
func (p emulatedPage) CopyFrom(from DevicePage) error {
	return p.Page.CopyFrom(from.(emulatedPage).Page)
}

func newPages(t *testing.T, e *Executor, count int) (pages []Page) {
	for range count {
		page, err := e.PageKind(Full).Allocate()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(page.Free)
		pages = append(pages, page)
	}
	return pages
}

func TestBitsDoNotDependOnPlacement(t *testing.T) {
	first, second := newEmulator(t, "first"), newEmulator(t, "second")
	first.lacks = func(op Op) bool { return opName(op) == "DeltaRule" }
	second.lacks = func(op Op) bool { a, ok := op.(Attend); return ok && a.Cache == 1 || first.lacks(op) }
	for _, bp := range blueprints {
		t.Run(bp.name, func(t *testing.T) {
			p, cfg, rng := bp.program(), bp.config(), rand.New(rand.NewPCG(1, 2))
			cfg.MaxRows, cfg.MaxLogits = 40, 4
			rows := randomRows(rng, 0, 50)
			for i := range rows {
				rows[i].Logits = i > 10 && i%9 == 4
			}
			run := func(e *Executor) (logits [][]float32) {
				pages := newPages(t, e, 2)
				for _, part := range [][]Row{rows[:10], rows[10:45], rows[45:]} {
					logits = append(logits, step(t, e, part, pages)...)
					pages = append(throughCopyAndSave(t, e, pages[0], min(int(part[len(part)-1].Pos)+1, PageTokens)), pages[1])
				}
				return logits
			}
			want := run(compile(t, p, cfg, CPUOptions{Threads: 1}))
			for round := range 12 {
				places := make([]Device, len(p.Ops))
				for i := range places {
					if places[i] = []Device{first, second, nil}[rng.IntN(1+min(round, 2))]; i > 0 && rng.IntN(3) < round%3 {
						places[i] = places[i-1]
					}
				}
				cfg.Place = func(op int) Device { return places[op] }
				if got := run(compile(t, p, cfg, CPUOptions{Threads: 2})); !slices.EqualFunc(got, want, slices.Equal) {
					t.Fatalf("the logits differ with the ops on %s", spell(places))
				}
			}
		})
	}
}

// throughCopyAndSave returns a page that was restored from a copy of another.
func throughCopyAndSave(t *testing.T, e *Executor, page Page, positions int) []Page {
	fresh, saved := newPages(t, e, 2), make([]byte, page.Bytes())
	if err := errors.Join(fresh[0].CopyFrom(page), fresh[0].Save(saved, positions), fresh[1].Restore(saved)); err != nil {
		t.Fatal(err)
	}
	return fresh[1:]
}

// spell has the first letter of each device's name, and a dot for the CPU.
func spell(places []Device) (letters string) {
	for _, d := range places {
		if d == nil {
			letters += "."
		} else {
			letters += d.Name()[:1]
		}
	}
	return letters
}

func TestWholeProgramOnADevice(t *testing.T) {
	d, bp := newEmulator(t, "card"), blueprints[0]
	p, cfg := bp.program(), bp.config()
	alone, _ := Measure(p, cfg)
	cfg.Place = func(int) Device { return d }
	f, err := Measure(p, cfg)
	if err != nil || f.Weights != 0 || f.Scratch > alone.Scratch/20 || f.Pages[Full] != leastPageBytes || len(f.Devices) != 1 || f.Placement == "" {
		t.Errorf("Measure() = %+v, %v", f, err)
	}
	e := compile(t, p, cfg, CPUOptions{Threads: 1})
	if legs := e.guests[0].assignment.Legs; len(legs) != 1 || legs[0].In != nil || !slices.Equal(legs[0].Out, []Buffer{p.Logits}) {
		t.Errorf("the legs are %+v", legs)
	}

	d.failure = errors.New("it fell off the bus")
	err = e.Step(&Batch{Rows: []Row{{}}, Pages: [][]Page{newPages(t, e, 1)}})
	if blamed, ok := errors.AsType[*DeviceError](err); !ok || blamed.Device != d || err.Error() != "card: it fell off the bus" {
		t.Errorf("a failed step gave %v", err)
	}

	d.lacks = func(op Op) bool { return opName(op) == "Expand" }
	partial, err := Measure(p, cfg)
	if err != nil || partial.Weights == 0 || partial.Placement == f.Placement ||
		!slices.Equal(partial.Refusals, []string{"card cannot run Expand: it is not emulated"}) {
		t.Errorf("without Expand, Measure() = %+v, %v", partial, err)
	}
}

func TestOffload(t *testing.T) {
	project := func(name string) Op { return Project{To: []Projection{{Linear: Linear{Weights: Matrix{Name: name}}}}} }
	p := &Program{Ops: []Op{Embed{Tokens: Matrix{Name: "token_embd.weight"}}}}
	for layer := range 4 {
		p.Emit(project(fmt.Sprintf("blk.%d.attn_q.weight", layer)), Attend{}, project(fmt.Sprintf("blk.%d.ffn_up_exps.weight", layer)))
	}
	p.Emit(project("token_embd.weight"))
	a, b := &emulator{name: "a"}, &emulator{name: "b"}
	one, two := []Device{a}, []Device{a, b}
	for want, o := range map[string]Offload{
		". ... ... ... ... .": {Devices: one},
		". ... ... ... aaa a": {Devices: one, Layers: 2},
		". aaa aaa aaa aaa a": {Devices: one, Layers: 5},
		"a aaa aaa aaa aaa a": {Devices: one, Layers: 99},
		"a aaa aaa aaa bbb b": {Devices: two, Layers: 99, Shares: []float64{2, 1}},
		". ... ... bbb bbb b": {Devices: two, Layers: 3, Shares: []float64{0, 1}},
		"a bbb aa. aa. aa. a": {Devices: one, Layers: 99, Overrides: []Override{{regexp.MustCompile(`blk\.0\.`), b}, {regexp.MustCompile("exps"), nil}}},
	} {
		var places []Device
		for op := range p.Ops {
			places = append(places, o.Place(p)(op))
		}
		if got := spell(places); got != strings.ReplaceAll(want, " ", "") {
			t.Errorf("got %s, want %s", got, want)
		}
	}
	if CountLayers(p) != 6 {
		t.Errorf("there are %d layers", CountLayers(p))
	}
}
