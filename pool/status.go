package pool

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

// The values of [ModelStatus.State].
const (
	Unloaded = "unloaded"
	Loading  = "loading"
	Loaded   = "loaded"
)

// A ModelStatus describes one model of the catalog.
type ModelStatus struct {
	ID      string
	Aliases []string
	Path    string
	State   string // Unloaded, Loading or Loaded
	Pinned  bool

	Adapters []engine.Adapter
	// Base, if set, is the id of a model that this one differs from only in its adapters. The two are loaded together
	// and have the same Slots. The memory and the requests of both are counted under Base alone.
	Base string

	Info     engine.Info // zero if the file cannot be served
	Context  int         // as served
	Size     int64       // of the file
	Modified time.Time   // of the file
	Memory   int64       // what it takes of the budget when loaded, without KV
	LastUsed time.Time   // zero if it holds no memory

	Active int           // requests that hold a lease
	Queued int           // requests that wait for it to be loaded
	Slots  []engine.Slot // of a loaded model

	// Err says why the file at Path cannot be served. If State is Loaded, its last good version still is.
	Err error
}

// A Status describes a pool's memory and work. Sizes are in bytes.
type Status struct {
	Budget, Used, Peak            int64
	Weights, Scratch, Derived, KV int64 // the parts of Used; Derived is headers, tokenizers and templates
	IdleKV                        int64 // the part of KV that only the prefix cache holds

	engine.Totals

	Loaded, ModelsMax int
	Active, Queued    int
	Loads, Evictions  int64 // since the start; every unloading counts as an eviction

	ISA     string
	Threads int
	Devices []DeviceStatus
}

// Models lists the catalog, by id. It reads the header of each file that it has not seen before, and loads nothing.
func (p *Pool) Models() []ModelStatus {
	entries := p.rescan().entries
	for _, e := range entries {
		p.refresh(e)
	}
	models := make([]ModelStatus, 0, len(entries))
	for _, e := range entries {
		s := p.describe(e)
		for _, id := range e.ids() {
			models = append(models, p.describeVariant(e, s, id))
		}
	}
	slices.SortFunc(models, func(a, b ModelStatus) int { return cmp.Compare(a.ID, b.ID) })
	return models
}

// Resolve describes the model that [Pool.Acquire] would lease for a name, and loads nothing.
func (p *Pool) Resolve(name string) (ModelStatus, error) {
	e, err := p.lookup(name)
	if err != nil {
		return ModelStatus{}, err
	}
	return p.describeVariant(e, p.describe(e), name), nil
}

func (p *Pool) describe(e *entry) ModelStatus {
	var models []*engine.Model
	p.mu.Lock()
	s := ModelStatus{
		ID: e.ID, Aliases: slices.Clone(p.catalog.aliases[e]), Path: e.Path, State: Unloaded, Pinned: e.Pinned, Size: e.seen.Size,
	}
	if e.seen.Modified != 0 {
		s.Modified = time.Unix(0, e.seen.Modified)
	}
	f, err := p.servable(e, p.catalog)
	if s.Err = cmp.Or(e.err, err, e.loadErr); err == nil {
		s.Info, s.Context, s.Memory = e.facts.info, f.context, f.cost.Weights+f.cost.Scratch+f.cost.Derived
		s.Info.Context = f.context
	}
	for _, v := range p.live.Values() { // older versions that are still finishing count too
		if v.entry.ID != e.ID {
			continue
		}
		s.Active += v.Leases
		s.Queued += v.Waiters
		s.LastUsed = p.epoch.Add(v.IdleSince)
		if v.model != nil {
			models = append(models, v.model)
		}
	}
	if e.loaded() {
		s.State = Loaded
	} else if e.version != nil && e.version.Phase == policy.Loading {
		s.State = Loading
	}
	p.mu.Unlock()
	for _, m := range models {
		s.Slots = append(s.Slots, m.Slots()...)
	}
	return s
}

// Status describes the pool's memory and work. It looks at no file.
func (p *Pool) Status() Status {
	p.mu.Lock()
	defer p.mu.Unlock()
	state := p.state()
	u, kv := state.Usage(), state.ActiveKV+state.IdleKV
	s := Status{
		Budget: p.config.Memory, Used: u.Bytes() + kv, Peak: p.peak,
		Weights: u.Weights, Scratch: u.Scratch, Derived: u.Derived, KV: kv, IdleKV: state.IdleKV, Totals: p.runtime.Totals(),
		ModelsMax: p.config.ModelsMax, Loads: p.loads, Evictions: p.evictions,
		ISA: p.runtime.ISA(), Threads: p.runtime.Threads(), Devices: p.deviceStatuses(),
	}
	for _, m := range state.Models {
		s.Active += m.Leases
		s.Queued += m.Waiters
		if m.Phase == policy.Loaded {
			s.Loaded++
		}
	}
	return s
}

// Health returns nil if some model can answer a request. The error names no model or path, so anyone may see it.
func (p *Pool) Health() error {
	p.mu.Lock()
	closed, c := p.closed, p.catalog
	p.mu.Unlock()
	if closed {
		return ErrClosed
	}
	if slices.ContainsFunc(c.entries, p.answers) {
		return nil
	}
	switch c = p.rescan(); {
	case len(c.entries) == 0:
		return &NotFoundError{}
	case !slices.ContainsFunc(c.entries, p.answers):
		return errors.New("no model can be served: the model list and the log say why")
	}
	return nil
}

// answers reports whether a request for e would be served.
func (p *Pool) answers(e *entry) bool {
	p.refresh(e)
	p.mu.Lock()
	defer p.mu.Unlock()
	_, err := p.servable(e, p.catalog)
	return err == nil && e.loadErr == nil
}
