package pool

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

// A Lease keeps one version of a model loaded until it is released.
type Lease struct {
	pool     *Pool
	version  *version
	variant  variant
	released sync.Once

	tenant  string
	arrived time.Duration
	ready   chan struct{} // closed once the fields below are set
	err     error

	model               *engine.Model
	queueTime, loadTime time.Duration
}

// Model returns the model, which must not be closed, nor used after Release.
func (l *Lease) Model() *engine.Model { return l.model }

// ID returns the model's id, whichever of its names was asked for.
func (l *Lease) ID() string { return l.variant.names[0] }

// QueueTime returns how long the request waited for room.
func (l *Lease) QueueTime() time.Duration { return l.queueTime }

// LoadTime returns how long the request waited for the model to load.
func (l *Lease) LoadTime() time.Duration { return l.loadTime }

// Deadline returns when the request will have waited for [Config.MaxWait], for [engine.Stream.AwaitSlot] and the like.
func (l *Lease) Deadline() time.Time {
	return time.Now().Add(l.arrived + l.loadTime + l.pool.config.MaxWait - l.pool.now())
}

// Explain makes a [BusyError] of the [engine.ErrBusy] of a request that met its deadline. It returns other errors as they are.
func (l *Lease) Explain(err error) error {
	if !errors.Is(err, engine.ErrBusy) {
		return err
	}
	return l.overdue("its slots")
}

func (l *Lease) overdue(held string) error {
	wait := l.pool.config.MaxWait
	reason := fmt.Sprintf("other requests have held %s for the --queue-timeout of %v", held, wait)
	return &BusyError{ID: l.ID(), Reason: reason, RetryAfter: min(max(wait, retryAfter), 10*retryAfter)}
}

// Release gives the lease back. Calling it again does nothing.
func (l *Lease) Release() {
	l.released.Do(func() {
		p, v := l.pool, l.version
		p.mu.Lock()
		v.Leases--
		v.tenants.Leave(l.tenant)
		p.lastRelease = p.now()
		p.touch(v)
		idle := !v.Busy()
		p.settleAndUnlock()
		if idle {
			p.runtime.Wake() // a sequence that waits for KV can now have this model's memory
		}
	})
}

// errStale sends a request back to look its name up again: its file or its settings changed while it waited.
var errStale = errors.New("the model changed")

const (
	maxAttempts = 100 // of one request, at a model that keeps changing
	retryAfter  = time.Second
)

// Acquire leases the model with an id or alias, loading it if need be. With one model in the catalog, any name will do.
// The error is a [*NotFoundError], a [*BusyError], a [*LoadError], [ErrClosed] or that of ctx.
func (p *Pool) Acquire(ctx context.Context, name string) (*Lease, error) {
	return p.AcquireFor(ctx, name, "", 1)
}

// AcquireFor is [Pool.Acquire] for a tenant, with the weight that its [engine.Request] has.
func (p *Pool) AcquireFor(ctx context.Context, name, tenant string, weight float64) (*Lease, error) {
	arrived := p.now()
	for range maxAttempts {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		e, err := p.lookup(name)
		if err != nil {
			return nil, err
		}
		l, err := p.enqueue(e, arrived, tenant, weight)
		if err == nil {
			l.variant = e.variant(name)
			err = l.await(ctx)
		}
		if err == nil {
			return l, nil
		} else if !errors.Is(err, errStale) {
			return nil, err
		}
	}
	return nil, &BusyError{ID: name, Reason: "its file keeps changing", RetryAfter: retryAfter}
}

// enqueue adds a waiter to the current version of e.
func (p *Pool) enqueue(e *entry, arrived time.Duration, tenant string, weight float64) (*Lease, error) {
	p.mu.Lock()
	defer p.settleAndUnlock()
	v, err := p.current(e)
	if err != nil {
		return nil, err
	}
	// Leases beyond the slots wait inside the engine, so they count as queued too.
	places := v.facts.info.Parallel + min(p.config.MaxQueue, math.MaxInt32)
	if !v.tenants.Enter(tenant, weight, places) {
		reason := fmt.Sprintf("its queue is full, at the limit of %d, and you have %d requests running or queued", p.config.MaxQueue, v.tenants.Held(tenant))
		return nil, &BusyError{ID: e.ID, Reason: reason, RetryAfter: retryAfter}
	}
	l := &Lease{pool: p, version: v, tenant: tenant, arrived: arrived, ready: make(chan struct{})}
	at := len(v.waiters)
	for at > 0 && v.waiters[at-1].arrived > arrived { // a request that was sent back keeps its place
		at--
	}
	v.setWaiters(slices.Insert(v.waiters, at, l))
	p.touch(v)
	return l, nil
}

// await waits until the lease is granted.
func (l *Lease) await(ctx context.Context) error {
	p := l.pool
	limit := time.NewTimer(l.arrived + p.config.MaxWait - p.now())
	defer limit.Stop()
	for {
		select {
		case <-l.ready:
			if l.err != nil {
				return l.err
			}
			if err := l.adapt(); err != nil {
				return err
			}
			return l.verify()
		case <-ctx.Done():
			if !l.withdraw(false) && l.err == nil {
				l.Release()
			}
			return ctx.Err()
		case <-limit.C:
			if l.withdraw(true) {
				return l.overdue("the memory")
			}
		}
	}
}

// withdraw takes l out of its queue, and reports whether it did.
func (l *Lease) withdraw(unlessLoading bool) bool {
	p, v := l.pool, l.version
	p.mu.Lock()
	defer p.settleAndUnlock()
	at := slices.Index(v.waiters, l)
	if at < 0 || unlessLoading && v.Phase == policy.Loading {
		return false
	}
	v.setWaiters(slices.Delete(v.waiters, at, at+1))
	v.tenants.Leave(l.tenant)
	p.prune(v)
	return true
}

// verify drops a model that was damaged in a way that a look at its path does not show.
func (l *Lease) verify() error {
	p, v := l.pool, l.version
	if l.model.Err() == nil {
		return nil
	}
	p.mu.Lock()
	p.retire(v)
	p.mu.Unlock()
	l.Release()
	return errStale
}

// grant leases v to all its waiters. If it has just been loaded, that began at loadStart.
func (p *Pool) grant(v *version, loadStart time.Duration) {
	now := p.now()
	if !v.Busy() && loadStart == policy.Never {
		v.BusySince = now
	}
	for _, l := range v.waiters {
		l.model = v.model
		l.loadTime = max(0, now-max(loadStart, l.arrived))
		l.queueTime = now - l.arrived - l.loadTime
	}
	v.Leases += v.Waiters
	v.answer(nil)
}

// answer ends the wait of all of v's waiters.
func (v *version) answer(err error) {
	for _, l := range v.waiters {
		if l.err = err; err != nil {
			v.tenants.Leave(l.tenant)
		}
		close(l.ready)
	}
	v.setWaiters(nil)
}

func (v *version) setWaiters(waiters []*Lease) {
	v.waiters, v.Waiters = waiters, len(waiters)
	if len(waiters) > 0 {
		v.WaitingSince = waiters[0].arrived
	}
}
