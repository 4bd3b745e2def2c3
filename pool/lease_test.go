package pool_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/pool"
)

// acquireLater starts a request that has to queue, and returns a function that waits for its lease.
func acquireLater(t *testing.T, p *pool.Pool, name string) func() *pool.Lease {
	t.Helper()
	queued := p.Status().Queued
	var lease *pool.Lease
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		var err error
		lease, err = p.Acquire(ctx, name)
		done <- err
	}()
	eventually(t, "a request for "+name+" is queued", func() bool { return p.Status().Queued > queued })
	return func() *pool.Lease {
		t.Helper()
		must(t, <-done)
		t.Cleanup(lease.Release)
		return lease
	}
}

func TestConcurrentLoadsJoin(t *testing.T) {
	p := open(t, pool.Config{}, folder(t, "a"))
	var clients sync.WaitGroup
	for range 32 {
		clients.Go(func() {
			if err := p.Load(t.Context(), "a"); err != nil {
				t.Error(err)
			}
		})
	}
	clients.Wait()
	wantEqual(t, "loads", p.Status().Loads, 1)
	wantEqual(t, "load time of a loaded model", acquire(t, p, "a").LoadTime(), 0)
}

func TestRequestsAreGrouped(t *testing.T) {
	p := open(t, pool.Config{ModelsMax: 1, Patience: time.Hour}, folder(t, "a", "b"))
	first := acquire(t, p, "a")
	var queued []func() *pool.Lease
	for range 5 {
		queued = append(queued, acquireLater(t, p, "b"))
		wantAnswer(t, p, "a", "a")
	}
	wantEqual(t, "queued", status(t, p, "b").Queued, 5)
	first.Release()
	for _, wait := range queued {
		if lease := wait(); lease.QueueTime() <= 0 || lease.LoadTime() <= 0 {
			t.Errorf("queued for %v and loaded for %v, want both", lease.QueueTime(), lease.LoadTime())
		}
	}
	wantEqual(t, "loads for eleven alternating requests", p.Status().Loads, 2)
}

func TestBusyModelDrainsForAnOverdueRequest(t *testing.T) {
	p := open(t, pool.Config{ModelsMax: 1, Patience: time.Nanosecond}, folder(t, "a", "b"))
	running := acquire(t, p, "a")
	overdue := acquireLater(t, p, "b")
	behind := acquireLater(t, p, "a")
	wantSays(t, running, "a")
	running.Release()
	b := overdue()
	wantSays(t, b, "b")
	b.Release()
	wantSays(t, behind(), "a")
}

func TestDrainEndsWhenItsRequestLeaves(t *testing.T) {
	p := open(t, pool.Config{ModelsMax: 1, Patience: time.Nanosecond}, folder(t, "a", "b"))
	acquire(t, p, "a")
	ctx, cancel := context.WithCancel(t.Context())
	left := make(chan error)
	go func() { left <- p.Load(ctx, "b") }()
	eventually(t, "b is queued", func() bool { return p.Status().Queued == 1 })
	behind := acquireLater(t, p, "a")
	cancel()
	wantEqual(t, "the error", <-left, context.Canceled)
	wantSays(t, behind(), "a")
	wantEqual(t, "loads", p.Status().Loads, 1)
}

func TestQueuesAreBounded(t *testing.T) {
	dir := folder(t, "a", "b")
	dir.Options.Parallel = 1
	p := open(t, pool.Config{ModelsMax: 1, MaxQueue: 2, Patience: time.Hour}, dir)
	var last *pool.Lease
	for range 3 {
		last = acquire(t, p, "a")
		acquireLater(t, p, "b")
	}
	for _, name := range []string{"a", "b"} {
		wantError[*pool.BusyError](t, p.Load(t.Context(), name), "3 requests", "try again in 1s")
	}
	last.Release()
	last.Release()
	wantEqual(t, "active after releasing one lease twice", p.Status().Active, 2)
	wantAnswer(t, p, "a", "a")
}

func TestWaitIsBounded(t *testing.T) {
	p := open(t, pool.Config{ModelsMax: 1, MaxWait: 5 * time.Millisecond}, folder(t, "a", "b"))
	acquire(t, p, "a")
	wantError[*pool.BusyError](t, p.Load(t.Context(), "b"), "5ms")
	wantEqual(t, "queued", p.Status().Queued, 0)
}

func TestCancelledRequestsLeakNoLease(t *testing.T) {
	p := open(t, pool.Config{ModelsMax: 1}, folder(t, "a", "b"))
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for i := range 100 {
				ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*10*time.Microsecond)
				if err := p.Load(ctx, []string{"a", "b"}[client%2]); err != nil && !errors.Is(err, context.DeadlineExceeded) {
					t.Error(err)
				}
				cancel()
			}
		})
	}
	clients.Wait()
	wantEqual(t, "leases and waiters", p.Status().Active+p.Status().Queued, 0)
	wantAnswer(t, p, "a", "a")
	wantAnswer(t, p, "b", "b")
}

func TestUnloadWaitsForLeases(t *testing.T) {
	m := in(folder(t, "m"), "m")
	m.Pinned = true
	p := open(t, pool.Config{}, m)
	running := acquire(t, p, "m")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	wantEqual(t, "unloading a leased model", p.Unload(ctx, "m"), context.Canceled)
	next := acquireLater(t, p, "m")
	wantSays(t, running, "m")
	running.Release()
	next().Release()
	wantEqual(t, "loads", p.Status().Loads, 2)

	must(t, p.Unload(t.Context(), "m"))
	must(t, p.Unload(t.Context(), "m"))
	wantEqual(t, "state", status(t, p, "m").State, pool.Unloaded)
	wantEqual(t, "mappings", mappings(t, m.Path), 0)
}

func TestCloseEndsRequestsButUnmapsNothingLeased(t *testing.T) {
	dir := folder(t, "a", "b", "c")
	p := open(t, pool.Config{ModelsMax: 1}, dir)
	running := acquire(t, p, "a")
	var refused atomic.Bool
	go func() { refused.Store(errors.Is(p.Load(t.Context(), "b"), pool.ErrClosed)) }()
	eventually(t, "b is queued", func() bool { return p.Status().Queued == 1 })

	p.Close()
	eventually(t, "the waiter is refused", refused.Load)
	wantEqual(t, "a new request", p.Load(t.Context(), "c"), pool.ErrClosed)
	wantEqual(t, "a reload", p.Reload(nil), pool.ErrClosed)
	if _, err := generate(t.Context(), running, engine.Request{Prompt: "Who?"}); !errors.Is(err, engine.ErrClosed) {
		t.Errorf("got %v from a closed pool's model", err)
	}
	wantEqual(t, "mappings under the lease", mappings(t, dir.Path), 1)
	running.Release()
	wantEqual(t, "mappings", mappings(t, dir.Path), 0)
	wantEqual(t, "bytes used", p.Status().Used, 0)
}
