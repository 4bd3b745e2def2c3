// Package pool serves many models from a memory budget that holds a few of them.
//
// A [Pool] keeps a catalog of files and folders, loads a model when a request names it, and evicts the least recently
// used ones to make room. A [Lease] keeps a model loaded for the length of a request. Files may be added, removed
// and replaced at any time: requests in flight finish on the old weights and new ones get the new.
//
// The pool does not poll. It looks at a model's file on each request for it, and at the folders when it is asked
// for a listing or an unknown name.
package pool

import (
	"context"
	"errors"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool/internal/policy"
	"github.com/hotseat/hotseat/pool/internal/system"
)

// A Pool is a catalog of models and the memory that they share. Its methods are safe for concurrent use.
type Pool struct {
	config  Config // with the defaults filled in
	strict  bool   // the user set the budget, so a model over it is refused
	holds   bool   // the user set no idle timeout, so models locked in RAM stay
	log     *slog.Logger
	runtime *engine.Runtime
	epoch   time.Time

	kv         atomic.Int64 // bytes that the engine has reserved; it grows only under mu
	background sync.WaitGroup

	// scanning is held while a new catalog is built, and guards these two.
	scanning sync.Mutex
	scanned  time.Time // when the last scan began
	origins  []*origin

	// reaping is held while evicted models are closed.
	reaping sync.Mutex

	// mu owns all the rest, and the mutable part of every entry and version. No file is read or unmapped under it.
	mu               sync.Mutex
	closed           bool
	catalog          *catalog
	live             *simplelru.LRU[*policy.Model, *version] // the versions that hold memory or have waiters
	mappings         map[fileKey]*mapping
	evicted          []eviction // off the books, but not closed yet
	evictedBytes     int64
	reapAt           time.Duration // until then, evicted models are left mapped if another is busy
	timer            *time.Timer
	lastRelease      time.Duration
	kvExpiry         time.Duration
	peak             int64
	loads, evictions int64
}

// New makes a pool, and returns once its pinned and preloaded models are loaded. It fails if a file that a source
// names cannot be served; a bad file in a folder is only listed with its error.
func New(c Config) (*Pool, error) { return newPool(c, system.Memory) }

func newPool(c Config, machineMemory func() (int64, error)) (*Pool, error) {
	config, err := c.withDefaults(machineMemory)
	if err != nil {
		return nil, err
	}
	p := &Pool{
		config: config, strict: c.Memory > 0, holds: c.IdleTimeout == 0, log: config.Logger, epoch: time.Now(),
		catalog: &catalog{}, mappings: map[fileKey]*mapping{},
	}
	if p.live, err = simplelru.NewLRU[*policy.Model, *version](math.MaxInt, nil); err != nil {
		return nil, err
	}
	p.runtime, err = engine.NewRuntime(engine.RuntimeOptions{
		Threads: c.Threads, BatchThreads: c.BatchThreads, Memory: (*kvMemory)(p), IdleKV: config.CacheRAM, Logger: p.log,
		CacheDir: c.CacheDir, CacheDirSize: c.CacheDirSize, Hardware: c.Hardware, DeviceMemory: c.DeviceMemory, MakeRoom: p.makeRoomOn,
	})
	if err != nil {
		return nil, err
	}
	p.timer = time.AfterFunc(policy.Never, p.tick)
	if err := p.start(c.Sources); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

func (p *Pool) start(sources []Source) error {
	preload, err := p.configure(sources)
	if err != nil {
		return err
	}
	for _, e := range preload {
		err := p.Load(context.Background(), e.ID)
		if err != nil && e.named {
			return err
		}
		p.logPreload(err)
	}
	return nil
}

// Reload replaces the sources. Models whose settings are unchanged stay loaded; the others finish their requests
// and go. If the new sources cannot be served, it says why and changes nothing.
func (p *Pool) Reload(sources []Source) error {
	preload, err := p.configure(sources)
	p.preloadLater(preload...)
	return err
}

// Load loads a model, as a request for it would.
func (p *Pool) Load(ctx context.Context, name string) error {
	lease, err := p.Acquire(ctx, name)
	if err == nil {
		lease.Release()
	}
	return err
}

// Unload unloads a model, pinned or not, once its running requests have ended. The next request loads it again.
// If ctx ends first, so does the wait, but the model still goes.
func (p *Pool) Unload(ctx context.Context, name string) error {
	e, err := p.lookup(name)
	if err != nil {
		return err
	}
	gone := make(chan struct{})
	p.mu.Lock()
	v := e.version
	if v == nil || !v.Resident() {
		p.mu.Unlock()
		p.reap()
		return nil
	}
	v.Leaving = true
	v.watchers = append(v.watchers, gone)
	p.settleAndUnlock()
	select {
	case <-gone:
		p.giveBack()
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Close ends the requests that run or wait, and unloads every model. One that is leased goes when it is released.
func (p *Pool) Close() {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return
	}
	p.closed = true
	for _, v := range p.live.Values() {
		p.retire(v)
	}
	p.settleAndUnlock()
	p.background.Wait()
	p.runtime.Close()
	p.reap()
}

// preloadLater loads entries in the background, where a failure is only logged.
func (p *Pool) preloadLater(entries ...*entry) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	for _, e := range entries {
		p.background.Go(func() { p.logPreload(p.Load(context.Background(), e.ID)) })
	}
}

func (p *Pool) logPreload(err error) {
	if err != nil && !errors.Is(err, ErrClosed) {
		p.log.Warn("cannot preload a model", "error", err)
	}
}

// now is the policy's clock.
func (p *Pool) now() time.Duration { return time.Since(p.epoch) }
