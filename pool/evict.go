package pool

import (
	"cmp"
	"errors"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

// An eviction is what remains to be closed of an unloaded version.
type eviction struct {
	id       string
	model    *engine.Model // nil if the load failed
	mapping  *mapping      // nil if others still use it
	bytes    int64
	watchers []chan struct{}
	urgent   bool // someone waits for it, or the system cannot take its pages back by itself
}

// unload takes v's weights and scratch off the books, and leaves closing them to reap.
func (p *Pool) unload(v *version) {
	e := eviction{id: v.entry.ID, model: v.model, bytes: v.Scratch, watchers: v.watchers}
	e.urgent = len(v.watchers) > 0 || v.entry.NoMmap || v.entry.Mlock || len(v.Devices) > 0
	if v.mapping.users--; v.mapping.users == 0 {
		delete(p.mappings, v.File.(fileKey))
		e.mapping, e.bytes = v.mapping, e.bytes+v.Weights
	}
	p.evicted = append(p.evicted, e)
	p.evictedBytes += e.bytes
	p.reapAt = 0
	v.Phase, v.Leaving, v.model, v.mapping, v.watchers = policy.Kept, v.Retired, nil, nil, nil
	if v.Irreplaceable {
		p.retire(v)
	}
}

// unmapDelay is the longest that an evicted model stays mapped while its successor starts.
const unmapDelay = 500 * time.Millisecond

// postponeReap reports whether a load may go ahead of closing the model that it evicted, as it may when only
// ModelsMax was in the way. Unmapping a gigabyte takes some 15 ms, which would delay the first token.
func (p *Pool) postponeReap(used int64) bool {
	if len(p.evicted) != 1 || p.evicted[0].urgent || used+p.evictedBytes > p.config.Memory {
		return false
	}
	p.reapAt = cmp.Or(p.reapAt, p.now()+unmapDelay)
	return true
}

// reap closes the evicted models, in order. When it returns, all that were evicted before the call are closed.
func (p *Pool) reap() {
	p.reaping.Lock()
	defer p.reaping.Unlock()
	p.mu.Lock()
	evicted := p.evicted
	p.evicted = nil
	p.mu.Unlock()
	for _, e := range evicted {
		var err error
		if e.model != nil {
			err = e.model.Close()
			p.log.Info("unloaded a model", "model", e.id)
		}
		if e.mapping != nil && e.mapping.file != nil {
			err = errors.Join(err, e.mapping.file.Close())
		}
		if err != nil {
			p.log.Error("cannot close a model", "model", e.id, "error", err)
		}
		p.mu.Lock()
		p.evictedBytes -= e.bytes
		p.mu.Unlock()
		for _, watcher := range e.watchers {
			close(watcher)
		}
	}
}
