package kernels

import (
	"fmt"
	"unsafe"

	"golang.org/x/sync/errgroup"
)

// This file has an executor's dealings with devices.

// A DeviceError is a failure of one device.
type DeviceError struct {
	Device Device
	Err    error
}

func (e *DeviceError) Error() string { return fmt.Sprintf("%s: %v", e.Device.Name(), e.Err) }
func (e *DeviceError) Unwrap() error { return e.Err }

func blame(d Device, err error) error {
	if err == nil {
		return nil
	}
	return &DeviceError{d, err}
}

// A DeviceUse is what a program takes of one device.
type DeviceUse struct {
	Device Device
	DeviceFootprint
}

// measureGuests adds to a footprint what depends on the placement.
func (e *Executor) measureGuests(f *Footprint) error {
	f.Placement, f.Refusals = e.key(), e.refusals
	for _, g := range e.guests {
		use, err := g.device.Measure(g.assignment)
		if err != nil {
			return blame(g.device, err)
		}
		f.Devices = append(f.Devices, DeviceUse{g.device, use})
	}
	counted := map[*byte]bool{}
	for _, op := range e.onCPU(e.program) {
		for _, m := range op.flow().weights {
			if first := unsafe.SliceData(m.Data); !counted[first] {
				counted[first] = true
				f.Weights += int64(len(m.Data))
			}
		}
	}
	return nil
}

// compileGuests uploads to all devices at once.
func (e *Executor) compileGuests() error {
	var group errgroup.Group
	for _, g := range e.guests {
		group.Go(func() (err error) {
			if fault := guard(func() { err = g.compile() }); fault != nil {
				return fault
			}
			return blame(g.device, err)
		})
	}
	return group.Wait()
}

func (g *guest) compile() error {
	program, err := g.device.Compile(g.assignment)
	if err != nil {
		return err
	}
	widths := g.assignment.Program.Widths
	g.program, g.crossings = program, make([]table, len(widths))
	for _, leg := range g.assignment.Legs {
		for _, buffers := range [][]Buffer{leg.In, leg.Out} {
			for _, b := range buffers {
				rows, stride := program.Crossing(b)
				g.crossings[b] = table{rows, widths[b], stride}
			}
		}
	}
	return nil
}

// tableAt returns the host's memory in which a place takes and leaves a buffer.
func (e *Executor) tableAt(g *guest, b Buffer) *table {
	if g == nil {
		return &e.buffers[b]
	}
	return &g.crossings[b]
}

// bringInputs makes a segment's fetches.
func (e *Executor) bringInputs(s *segment) {
	for _, f := range s.fetches {
		e.copying = copyJob{e, e.tableAt(s.guest, f.buffer), e.tableAt(f.from, f.buffer)}
		e.parallelRows(&e.copying)
	}
}

type copyJob struct {
	e        *Executor
	to, from *table
}

func (j *copyJob) Do(_, task int) {
	for i, end := j.e.taskRows(task); i < end; i++ {
		copy(j.to.row(i), j.from.row(i))
	}
}

func (e *Executor) closeGuests() {
	for _, g := range e.guests {
		if g.program != nil {
			g.program.Close()
		}
	}
}
