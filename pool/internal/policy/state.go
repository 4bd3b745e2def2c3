// Package policy decides which models are loaded and which requests go ahead.
//
// It is a pure function of a [State]: no I/O, no clock and no memory of its own. The pool asks for the [Next] step,
// takes it, and asks again; a simulation does the same.
//
// The rule that keeps KV from deadlocking: the busy and pinned models, with a full context of the busy one whose
// context is largest, always fit the budget. Everything else can be reclaimed by [MakeRoom], so the engine can
// always finish its oldest sequence.
package policy

import (
	"math"
	"time"
)

// Never is a time that does not come.
const Never = time.Duration(math.MaxInt64)

// A Phase says how much of a model is in memory.
type Phase uint8

// The phases.
const (
	Absent Phase = iota
	Kept         // only what was derived from the file: header, tokenizer, template
	Loading
	Loaded
)

// A Cost is what a model takes of the budget, in bytes.
type Cost struct {
	File    any // equal for models that share their weights, which are charged once
	Weights int64
	Scratch int64
	Derived int64
	Context int64 // the KV of one request of full length
	Alone   bool  // it shares memory with no model but pinned ones
}

// A Model is one version of one model. Its times are on the clock of [State.Now].
type Model struct {
	Cost
	Devices []DeviceCost
	Phase   Phase

	Pinned        bool // never evicted
	Stays         bool // not unloaded for being idle
	Irreplaceable bool // its file is gone, so it is evicted last and not for being idle
	Leaving       bool // it takes no new lease, and is unloaded after its last
	Retired       bool // leaving for good; it no longer counts towards ModelsMax

	Leases, Waiters int
	WaitingSince    time.Duration // when the oldest waiter came
	BusySince       time.Duration // when it last began to load, or went from no lease to some
	IdleSince       time.Duration
}

// Busy reports whether m is loading or leased.
func (m *Model) Busy() bool { return m.Phase == Loading || m.Leases > 0 }

// Resident reports whether m's weights and scratch are charged.
func (m *Model) Resident() bool { return m.Phase >= Loading }

// Limits are the settings of the policy.
type Limits struct {
	Budget      int64
	ModelsMax   int           // 0 is no limit
	Patience    time.Duration // how long a request waits before the models in its way drain
	IdleTimeout time.Duration // negative is never
}

// A State is all that the policy knows.
type State struct {
	Limits
	Now              time.Duration
	Models           []*Model // least recently used first
	ActiveKV, IdleKV int64
	Devices          []Device
}

// A Usage is the memory of a group of models.
type Usage struct {
	Weights, Scratch, Derived int64

	context  int64 // the largest full context among them
	seats    int   // how many count towards ModelsMax
	unpinned int
	alone    bool
}

// Bytes returns the total, without KV.
func (u Usage) Bytes() int64 { return u.Weights + u.Scratch + u.Derived }

// A group is a set of models.
type group func(*Model) bool

func with(g group, extra *Model) group { return func(m *Model) bool { return m == extra || g(m) } }

func without(g group, gone *Model) group { return func(m *Model) bool { return m != gone && g(m) } }

func nobody(*Model) bool     { return false }
func busy(m *Model) bool     { return m.Busy() }
func resident(m *Model) bool { return m.Resident() }

// Usage returns what the models hold now.
func (s *State) Usage() Usage {
	u := s.usage(resident)
	u.Derived += s.kept(nil)
	return u
}

// usage returns what g would hold, together with the pinned models that are resident.
func (s *State) usage(g group) Usage {
	var u Usage
	files := make(map[any]int64, 8)
	for _, m := range s.Models {
		if g(m) {
			u.context = max(u.context, m.Context)
		} else if !m.Pinned || !m.Resident() {
			continue
		}
		if charged := files[m.File]; m.Weights > charged {
			u.Weights += m.Weights - charged
			files[m.File] = m.Weights
		}
		u.Scratch += m.Scratch
		u.Derived += m.Derived
		u.alone = u.alone || m.Alone
		if !m.Retired {
			u.seats++
		}
		if !m.Pinned {
			u.unpinned++
		}
	}
	return u
}

// kept returns the bytes that unloaded models hold, but for one.
func (s *State) kept(except *Model) (bytes int64) {
	for _, m := range s.Models {
		if m.Phase == Kept && m != except {
			bytes += m.Derived
		}
	}
	return bytes
}

// seated reports whether so many models may be loaded together.
func (s *State) seated(u Usage) bool {
	return (s.ModelsMax == 0 || u.seats <= s.ModelsMax) && (!u.alone || u.unpinned <= 1)
}

// fits reports whether all of g may be busy at once.
func (s *State) fits(g group) bool {
	u := s.usage(g)
	return s.seated(u) && u.Bytes()+u.context <= s.Budget && s.fitsDevices(g)
}
