package policy

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

const (
	longestRequest = 400 * time.Millisecond
	longestLoad    = 50 * time.Millisecond
	patience       = 300 * time.Millisecond
	page           = 10
)

// A request waits until it is granted, and then runs until its end.
type request struct {
	name       int
	model      *Model
	since, end time.Duration
	kv         int64
}

// A world plays the pool, the engine and the clients, and keeps books of its own to check the policy by.
type world struct {
	State
	rng              *rand.Rand
	current          []*Model // by name
	waiting, running []*request
	loading          map[*Model]time.Duration
	everPinned       map[*Model]bool
	files            int
	wake             time.Duration

	served, loads int
	longestWait   time.Duration
	err           error
}

func newWorld(seed uint64) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), loading: map[*Model]time.Duration{}, everPinned: map[*Model]bool{}}
	w.Limits = Limits{Budget: 1000 + w.rng.Int64N(1500), ModelsMax: w.rng.IntN(5), Patience: patience, IdleTimeout: time.Second}
	for name := range 2 + w.rng.IntN(7) {
		w.current = append(w.current, w.newModel(name == 0 && seed%3 == 0 && w.ModelsMax != 1))
	}
	return w
}

// moveToDevice puts all weights and KV on a device with the host's budget, and lifts the host's.
func (w *world) moveToDevice() {
	w.Devices, w.Budget = []Device{{Name: "card", Budget: w.Budget}}, 1<<40
	for _, m := range w.Models {
		w.place(m)
	}
}

func (w *world) place(m *Model) {
	for _, d := range w.Devices {
		m.Devices = []DeviceCost{{Name: d.Name, Fixed: m.Weights + m.Scratch, Context: m.Context}}
	}
}

// state is what the policy is shown, with so much KV that is yet to be granted.
func (w *world) state(wanted int64) *State {
	for i := range w.Devices {
		w.Devices[i].KV, w.Devices[i].Trimmed = w.ActiveKV+w.IdleKV+wanted, w.IdleKV == 0
	}
	return &w.State
}

func (w *world) makeRoom(bytes int64) Step {
	if w.Devices != nil {
		return MakeRoomOn(w.state(bytes), "card")
	}
	return MakeRoom(&w.State, bytes)
}

func (w *world) newModel(pinned bool) *Model {
	w.files++
	m := &Model{Pinned: pinned, Cost: Cost{
		File: w.files, Weights: 100 + w.rng.Int64N(500), Scratch: w.rng.Int64N(50), Derived: w.rng.Int64N(50),
		Context: page * (1 + w.rng.Int64N(30)), Alone: !pinned && w.rng.IntN(12) == 0,
	}}
	if len(w.current) > 0 && w.rng.IntN(4) == 0 {
		twin := w.current[w.rng.IntN(len(w.current))]
		m.File, m.Weights = twin.File, twin.Weights
	}
	w.Models, w.everPinned[m] = append(w.Models, m), pinned
	w.place(m)
	return m
}

func (w *world) require(ok bool, format string, args ...any) {
	if !ok && w.err == nil {
		w.err = fmt.Errorf("at %v: %s", w.Now, fmt.Sprintf(format, args...))
	}
}

func (w *world) upTo(d time.Duration) time.Duration { return time.Duration(w.rng.Int64N(int64(d))) }

// run sends traffic for a while, in which two models never go idle of their own accord, and then lets all go quiet.
func (w *world) run(traffic time.Duration) {
	for w.err == nil && (w.Now < traffic || w.wake != Never || len(w.running)+len(w.loading) > 0) {
		next := w.wake
		for _, r := range w.running {
			next = min(next, r.end)
		}
		for _, end := range w.loading {
			next = min(next, end)
		}
		if arrival := w.Now + w.upTo(20*time.Millisecond); w.Now < traffic && arrival < next {
			w.Now = arrival
			w.disturb()
		} else {
			w.Now = next
			w.finish()
		}
		w.settle()
		w.audit()
	}
	w.require(len(w.waiting) == 0, "%d requests wait with nothing to wake them", len(w.waiting))
	for _, m := range w.Models {
		w.require(m.Phase == Absent || m.Pinned || m.Irreplaceable, "an idle model never expired")
	}
}

// disturb does one thing that a client, an operator or the engine might.
func (w *world) disturb() {
	name := w.rng.IntN(len(w.current))
	switch m, dice := w.current[name], w.rng.IntN(400); {
	case dice < 200:
		w.waiting = append(w.waiting, &request{name: name % 2, model: w.current[name%2], since: w.Now})
	case dice < 215:
		w.waiting = append(w.waiting, &request{name: name, model: m, since: w.Now})
	case dice < 220 && len(w.waiting) > 0: // a client gives up
		at := w.rng.IntN(len(w.waiting))
		w.waiting = slices.Delete(w.waiting, at, at+1)
	case dice == 220: // a file is replaced
		w.current[name] = w.newModel(m.Pinned)
		m.Leaving, m.Retired, m.Pinned = true, true, false
		for _, r := range w.waiting {
			r.model = w.current[r.name]
		}
	case dice == 221:
		m.Leaving = m.Resident()
	case dice == 222:
		m.Irreplaceable = m.Phase == Loaded
	case len(w.running) > 0:
		w.grow(w.running[w.rng.IntN(len(w.running))])
		w.grow(w.running[0])
	}
}

// grow gives a request more KV as the engine would: the oldest may preempt the others, and must then succeed.
func (w *world) grow(r *request) {
	want := min(5*page, r.model.Context-r.kv)
	for want > 0 && w.err == nil {
		switch step := w.makeRoom(want); step.Verb {
		case Grant:
			r.kv += want
			w.ActiveKV += want
			return
		case Refuse:
			if r != w.running[0] {
				return
			}
			w.require(w.ActiveKV > r.kv, "deadlock: the oldest request has all the KV and cannot grow")
			for _, other := range w.running[1:] {
				w.ActiveKV, other.kv = w.ActiveKV-other.kv, 0
			}
		default:
			w.take(step)
		}
	}
}

// finish ends the requests and loads that are due.
func (w *world) finish() {
	w.running = slices.DeleteFunc(w.running, func(r *request) bool {
		if r.end > w.Now {
			return false
		}
		r.model.Leases--
		w.ActiveKV, w.IdleKV = w.ActiveKV-r.kv, min(w.IdleKV+r.kv, w.Budget/8)
		w.touch(r.model)
		return true
	})
	for _, m := range slices.Clone(w.Models) {
		if end, ok := w.loading[m]; ok && end <= w.Now {
			delete(w.loading, m)
			m.Phase = Loaded
			w.touch(m)
			w.grant(m)
		}
	}
}

func (w *world) touch(m *Model) {
	m.IdleSince = w.Now
	w.Models = append(slices.DeleteFunc(w.Models, func(other *Model) bool { return other == m }), m)
}

func (w *world) grant(m *Model) {
	w.require(m.Phase == Loaded, "leased a model that is not loaded")
	w.waiting = slices.DeleteFunc(w.waiting, func(r *request) bool {
		if r.model != m {
			return false
		}
		m.Leases++
		w.served++
		r.end = w.Now + w.upTo(longestRequest)
		w.running = append(w.running, r)
		return true
	})
}

func (w *world) settle() {
	for steps := 0; w.err == nil; steps++ {
		w.require(steps < 1000, "the policy does not settle")
		w.Models = slices.DeleteFunc(w.Models, func(m *Model) bool { return m.Retired && m.Phase == Absent })
		for _, m := range w.Models {
			m.Waiters = 0
		}
		for _, r := range slices.Backward(w.waiting) {
			r.model.Waiters++
			r.model.WaitingSince = r.since
		}
		step := Next(w.state(0))
		if w.wake = step.Until; step.Verb == Wait {
			w.require(step.Until > w.Now, "asked to be woken in the past")
			return
		}
		w.take(step)
	}
}

func (w *world) take(step Step) {
	switch m := step.Model; step.Verb {
	case Grant:
		w.require(!m.Leaving, "leased a model that is leaving")
		if !m.Busy() {
			m.BusySince = w.Now
		}
		w.grant(m)
	case Load:
		w.require(!m.Resident(), "loaded a model twice")
		m.Phase, m.BusySince = Loading, w.Now
		w.loading[m] = w.Now + w.upTo(longestLoad)
		w.loads++
	case Refuse:
		w.require(slices.ContainsFunc(w.current, func(m *Model) bool { return m.Pinned }), "refused a model that fits")
		w.waiting = slices.DeleteFunc(w.waiting, func(r *request) bool { return r.model == m })
	case Unload:
		w.require(m.Phase == Loaded, "unloaded a model that is not loaded")
		w.require(!slices.ContainsFunc(w.running, func(r *request) bool { return r.model == m }), "unmapped under a lease")
		w.require(!m.Pinned || m.Leaving, "evicted a pinned model")
		m.Phase, m.Leaving, m.Irreplaceable = Kept, m.Retired, false
	case Forget:
		w.require(m.Phase == Kept, "forgot a model that is resident")
		m.Phase = Absent
	case Trim:
		w.IdleKV -= min(w.IdleKV, step.Bytes)
	}
}

// audit checks the limits, with none of the policy's own arithmetic.
func (w *world) audit() {
	used, mapped := w.ActiveKV+w.IdleKV, map[any]bool{}
	onDevice := used
	var seats, unpinned, alone int
	for _, m := range w.Models {
		if m.Phase != Absent {
			used += m.Derived
		}
		if m.Phase != Loading && m.Phase != Loaded {
			continue
		}
		used, onDevice = used+m.Scratch, onDevice+m.Weights+m.Scratch
		if !mapped[m.File] {
			mapped[m.File] = true
			used += m.Weights
		}
		if !m.Retired {
			seats++
		}
		if !w.everPinned[m] {
			unpinned++
		}
		if m.Alone {
			alone++
		}
	}
	w.require(used <= w.Budget, "%d bytes are used of %d", used, w.Budget)
	for _, d := range w.Devices {
		w.require(onDevice <= d.Budget, "%d bytes of the device are used of %d", onDevice, d.Budget)
	}
	w.require(w.ModelsMax == 0 || seats <= w.ModelsMax, "%d models are loaded of %d", seats, w.ModelsMax)
	w.require(alone == 0 || unpinned == 1, "a model that must run alone has company")

	// Each model ahead in the queue, and the request's own, may have to wait for one load and one drain.
	bound := patience + time.Duration(len(w.current)+1)*(longestLoad+longestRequest+recheckKV)
	if len(w.waiting) > 0 {
		wait := w.Now - w.waiting[0].since
		w.longestWait = max(w.longestWait, wait)
		w.require(wait <= bound, "a request has waited %v, past the bound of %v", wait, bound)
	}
}

func TestSimulationHoldsTheInvariants(t *testing.T) {
	var served, loads int
	var longest time.Duration
	for seed := range uint64(150) {
		w := newWorld(seed)
		if seed%4 == 1 {
			w.moveToDevice()
		}
		w.run(30 * time.Second)
		if w.err != nil {
			t.Fatalf("seed %d: %v", seed, w.err)
		}
		served, loads, longest = served+w.served, loads+w.loads, max(longest, w.longestWait)
	}
	t.Logf("%d requests, %d loads, longest wait %v", served, loads, longest)
	if served < 100_000 || loads < 1000 || served < 10*loads {
		t.Errorf("%d requests took %d loads: want many of each, and requests in groups", served, loads)
	}
}

// The bound on waits comes from draining, and not from traffic too gentle to starve anyone.
func TestSimulationStarvesWithoutDraining(t *testing.T) {
	w := newWorld(1)
	w.ModelsMax, w.Patience = 1, time.Hour
	w.run(30 * time.Second)
	if w.err == nil || w.longestWait < 3*longestRequest {
		t.Errorf("the longest wait was %v, and the error %v: want a starved request", w.longestWait, w.err)
	}
}
