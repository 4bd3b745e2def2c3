package kernels

import "time"

// A Device runs ops in memory of its own. Package gpu has the implementation.
type Device interface {
	Name() string
	// Lacks returns why the device cannot run an op of a valid program, or nil if it can.
	Lacks(p *Program, cfg Config, op Op) error
	// Measure returns what [Device.Compile] would take of the device's memory. It reads no weights.
	Measure(Assignment) (DeviceFootprint, error)
	// Compile uploads the weights. Other programs may run meanwhile.
	Compile(Assignment) (DeviceProgram, error)
}

// An Assignment is the part of a program that one device runs. A cache lives where its RopeStore and Attend ops run.
type Assignment struct {
	Program *Program
	Config  Config
	Legs    []Leg
}

// A Leg is ops First to End-1 of a program, which a device runs in one submission. The device keeps no activations from
// one leg to the next: In are the buffers that a leg needs from earlier ops, and Out those that it leaves for later
// ones, or as the result.
type Leg struct {
	First, End int
	In, Out    []Buffer
}

// A DeviceFootprint is the memory that an assignment takes.
type DeviceFootprint struct {
	Weights, Scratch int64
	Pinned           int64   // of the host's memory
	Pages            []int64 // its part of one page of each cache group
}

// A DeviceProgram is a compiled [Assignment].
type DeviceProgram interface {
	// Crossing returns the host's side of a buffer that is among some leg's In or Out, and the distance between its rows.
	Crossing(Buffer) (rows []float32, stride int)
	// Begin starts a step, whose batch has been checked.
	Begin(*Batch) error
	// Run runs a leg: over all rows of the batch, and past KeepOutputs over those that it keeps.
	Run(leg int) error
	// Pages returns the maker of the device's part of a cache group's pages, or nil if it holds none of the group.
	Pages(group int) DevicePageKind
	// Profile makes the steps that follow add each op's time to its element of times. Nil stops that.
	Profile(times []time.Duration)
	Limits() (Limits, error)
	Close()
}

// A DevicePageKind makes a device's part of pages. It and its pages outlive their program, and are safe to use while a
// step runs on other pages.
type DevicePageKind interface {
	Bytes() int
	Allocate() (DevicePage, error)
}

// A DevicePage is the part of a [Page] that lies in a device's memory.
type DevicePage interface {
	// Address is where the device's kernels find it.
	Address() uint64
	CopyFrom(DevicePage) error
	// Save writes the keys and values of the first positions to dst, and zeros for the rest.
	Save(dst []byte, positions int) error
	Restore(src []byte) error
	Free()
}
