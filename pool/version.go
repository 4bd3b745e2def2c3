package pool

import (
	"errors"
	"sync"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

// A version is an entry's model for one state of its file and one context length.
type version struct {
	policy.Model
	entry   *entry
	facts   *facts
	context int

	blueprint *engine.Blueprint // from the first load until it is forgotten
	mapping   *mapping          // while resident
	model     *engine.Model     // while loaded
	waiters   []*Lease          // oldest first
	tenants   policy.Queue      // of its waiters and leases
	watchers  []chan struct{}   // closed once it has been unloaded
}

// A fileKey is equal for versions that can share their weights.
type fileKey struct {
	gguf.Identity
	private bool
}

// A mapping is an open file, shared by the resident versions that use it.
type mapping struct {
	users int // under Pool.mu

	opening sync.Mutex
	file    *gguf.File
}

// current returns the version of e that a new request gets.
func (p *Pool) current(e *entry) (*version, error) {
	switch {
	case p.closed:
		return nil, ErrClosed
	case !p.catalog.has(e):
		return nil, errStale
	}
	f, err := p.servable(e, p.catalog)
	if err != nil {
		return nil, e.refusal(err)
	}
	if v := e.version; v != nil && v.Cost == f.cost && v.context == f.context {
		return v, nil
	}
	p.retire(e.version)
	e.reserved = true
	e.version = &version{
		Model: policy.Model{Cost: f.cost, Devices: deviceCosts(e.facts.info, f.context), Pinned: e.Pinned, Stays: e.Mlock && p.holds},
		entry: e, facts: e.facts, context: f.context,
	}
	return e.version, nil
}

// retire lets v, which may be nil, finish its requests and go. Its waiters look for their model again.
func (p *Pool) retire(v *version) {
	if v == nil {
		return
	}
	if v.entry.version == v {
		v.entry.version = nil
	}
	v.Leaving, v.Retired, v.Pinned = true, true, false
	v.answer(errStale)
	p.prune(v)
}

// beginLoad charges v and loads it in the background, so that it does not depend on any one request.
func (p *Pool) beginLoad(v *version, s *policy.State) {
	key := v.File.(fileKey)
	if p.mappings[key] == nil {
		p.mappings[key] = &mapping{}
	}
	v.mapping = p.mappings[key]
	v.mapping.users++
	v.Phase, v.BusySince = policy.Loading, p.now()
	used := s.Usage().Bytes() + p.kv.Load()
	p.peak = max(p.peak, used)
	start, kept, postponed := v.BusySince, v.blueprint, p.postponeReap(used)
	p.background.Go(func() {
		if !postponed {
			p.reap() // the memory that v was promised may still be mapped
		}
		blueprint, model, err := p.load(v, kept)
		p.logLoad(v, p.now()-start, err)
		p.mu.Lock()
		v.Phase, v.blueprint, v.model = policy.Loaded, blueprint, model
		p.touch(v)
		if err == nil {
			p.loads++
			v.entry.loadErr = nil
			p.grant(v, start)
		} else {
			if !errors.Is(err, errStale) {
				v.answer(v.entry.refusal(err))
				if !transient(err) {
					v.entry.loadErr = err
				}
			}
			p.retire(v)
			p.unload(v)
		}
		p.settleAndUnlock()
		p.runtime.Wake()
	})
}

// load runs with no lock held. b is what was kept of the last load, or nil.
func (p *Pool) load(v *version, b *engine.Blueprint) (*engine.Blueprint, *engine.Model, error) {
	if b == nil {
		b = v.facts.blueprint.Value()
	}
	f, err := p.open(v, b)
	if err == nil && b == nil {
		b, err = p.runtime.Plan(f, v.entry.Options, v.facts.taken)
	}
	if err == nil && b.Info().Placement.Key != v.facts.info.Placement.Key {
		err = errStale
	}
	var model *engine.Model
	if err == nil {
		if b.Info().Context != v.context {
			b = b.WithContext(v.context)
		}
		model, err = p.runtime.LoadWith(b, f, engine.LoadOptions{OnDemand: v.Alone || f.Size() > p.config.Memory})
	}
	if err != nil {
		if now, _ := gguf.Identify(v.entry.Path); errors.Is(err, engine.ErrDevice) || now != v.facts.identity || v.entry.companions() != v.facts.companions {
			err = errStale
		}
		return nil, nil, err
	}
	if v.entry.Mlock && !v.Alone {
		if err := f.Lock(); err != nil {
			p.log.Warn("serving a model without mlock", "model", v.entry.ID, "error", err)
		}
	}
	return b, model, nil
}

// open maps v's file, unless another version has.
func (p *Pool) open(v *version, b *engine.Blueprint) (*gguf.File, error) {
	m, key := v.mapping, v.File.(fileKey)
	m.opening.Lock()
	defer m.opening.Unlock()
	if m.file != nil {
		return m.file, nil
	}
	options := gguf.OpenOptions{NoMmap: key.private}
	if b != nil {
		options.Known = b.Header()
	}
	f, err := gguf.OpenWith(v.entry.Path, options)
	if err != nil {
		return nil, err
	}
	if f.Identity() != key.Identity {
		f.Close()
		return nil, errStale
	}
	m.file = f
	return f, nil
}

func (p *Pool) logLoad(v *version, took time.Duration, err error) {
	id, info := v.entry.ID, v.facts.info
	if err != nil {
		if !errors.Is(err, errStale) {
			p.log.Error("cannot load a model", "model", id, "error", err)
		}
		return
	}
	p.log.Info("loaded a model", "model", id, "context", v.context, "on", info.Placement.String(), "took", took.Round(10*time.Microsecond))
	if v.context < info.Context {
		p.log.Warn("cut the context to what memory allows", "model", id, "from", info.Context, "to", v.context, "memory", size(p.config.Memory))
	}
	if v.Alone {
		p.log.Warn("the model is over the memory budget: it runs alone, paged from its file", "model", id, "memory", size(p.config.Memory))
	}
}
