package engine

import (
	"fmt"
	"time"

	"github.com/hotseat/hotseat/engine/internal/schedule"
	"github.com/hotseat/hotseat/kernels"
	"github.com/hotseat/hotseat/kvcache"
)

// KV returns the bytes of the pages that requests hold, and of those that idle in the prefix cache.
func (rt *Runtime) KV() (active, idle int64) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.cache.Bytes()
}

// Trim frees idle pages, the least recently used first, until it has freed the given bytes or there are none. It
// releases them to the runtime's [Memory], and returns their size.
func (rt *Runtime) Trim(bytes int64) int64 {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.evictWhile(func(freed int64) bool { return freed < bytes })
}

// Expire frees the pages that have been idle for the given time.
func (rt *Runtime) Expire(olderThan time.Duration) {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	cutoff := int64(rt.now() - olderThan)
	rt.evictWhile(func(int64) bool {
		since, _ := rt.cache.IdleSince()
		return since <= cutoff
	})
}

func (rt *Runtime) idleBytes() int64 {
	_, idle := rt.cache.Bytes()
	return idle
}

// evictWhile frees the pages that the cache has dropped, and idle ones for as long as more says so. It returns their
// size, and lets go of the lock if there were any.
func (rt *Runtime) evictWhile(more func(freed int64) bool) (freed int64) {
	var pages []kernels.Page
	for {
		if page := rt.reclaim(); page != nil {
			pages, freed = append(pages, page), freed+int64(len(page))
		} else if !more(freed) || !rt.cache.Evict() {
			break
		}
	}
	if freed > 0 {
		rt.free(pages...)
	}
	return freed
}

// reclaim returns the memory of a page that the cache has dropped, or nil.
func (rt *Runtime) reclaim() kernels.Page {
	name, ok := rt.cache.Reclaim()
	if !ok {
		return nil
	}
	page := rt.pages[name]
	rt.pages[name] = nil
	return page
}

func (rt *Runtime) free(pages ...kernels.Page) {
	rt.unlocked(func() {
		bytes := int64(0)
		for _, page := range pages {
			bytes += int64(len(page))
			kernels.Free(page)
		}
		rt.memory.Release(bytes)
	})
}

// catchUp advances a sequence over the tokens that the cache has: whole pages by sharing, and the rest by a copy.
func (rt *Runtime) catchUp(s *sequence) {
	tokens := s.reusable()
	s.kv.Share(tokens)
	if _, gain := s.kv.Match(tokens); gain > 0 && rt.provide(s, s.kv.Len()+1) > s.kv.Len() {
		// Finding a page may have evicted the match.
		if source, gain := s.kv.Match(tokens); gain > 0 {
			copy(rt.pages[s.kv.Page(s.kv.Len()/kernels.PageTokens)], rt.pages[source])
			s.kv.Commit(tokens[:s.kv.Len()+gain])
		}
	}
	if gained := s.kv.Len() - s.reached; gained > 0 {
		s.cached, s.reached = s.cached+gained, s.kv.Len()
	}
}

// provide grows a sequence's page table to cover the positions before end, and returns how far it got. A sequence that
// gets nowhere is left to wait for memory.
func (rt *Runtime) provide(s *sequence, end int) int {
	for s.kv.Cap() < end {
		page, err := rt.obtain(s)
		if err != nil {
			rt.abandon(s, err)
			return 0
		}
		if page == nil {
			end = s.kv.Cap()
			s.starved = end == s.kv.Len()
			break
		}
		rt.back(s.kv.Grow(), page)
	}
	return end
}

// back gives a new page its memory.
func (rt *Runtime) back(name kvcache.Page, page kernels.Page) {
	if int(name) < len(rt.pages) {
		rt.pages[name] = page
	} else {
		rt.pages = append(rt.pages, page)
	}
}

// obtain finds memory for one more page: from the budget, else from an idle page, else by pausing another sequence.
// It returns nil if the sequence has to wait.
func (rt *Runtime) obtain(s *sequence) (kernels.Page, error) {
	size := s.scope.PageBytes
	if rt.idleBytes()+size > rt.idleLimit() {
		rt.cache.Evict() // it would go when the new page fell idle, and its memory is ready for use
	}
	for {
		if page := rt.reclaim(); int64(len(page)) == size {
			return page, nil
		} else if page != nil {
			rt.free(page)
			continue
		}
		page, err := rt.allocate(size)
		if page != nil || !rt.cache.Evict() && !rt.pauseFor(s) {
			return page, err
		}
	}
}

// allocate returns a new page, or nil if the budget has no room for it.
func (rt *Runtime) allocate(size int64) (page kernels.Page, err error) {
	rt.unlocked(func() {
		if !rt.memory.Reserve(size) {
			return
		}
		if page, err = kernels.Allocate(int(size)); err != nil {
			page, err = nil, fmt.Errorf("allocate a KV page: %w; lower --memory to what the system can give", err)
			rt.memory.Release(size)
		}
	})
	return page, err
}

// pauseFor makes another sequence, of any model, give up its pages, and reports whether there was one that must.
// They become idle, so it will find again those that are not taken. Draft models give theirs up first.
func (rt *Runtime) pauseFor(s *sequence) bool {
	if s.optional {
		return false
	}
	var others []*sequence
	var holders []schedule.Holder
	for _, m := range rt.models {
		for _, other := range m.slots() {
			if rt.dropShadow(other) {
				return true
			}
			if other.kv.Pages() > 0 {
				others = append(others, other)
				holders = append(holders, schedule.Holder{Arrival: other.arrival, Stalled: other.stalled})
			}
		}
	}
	i := schedule.Victim(holders, s.arrival)
	if i < 0 {
		return false
	}
	victim := others[i]
	rt.log.Debug("paused a request for lack of KV memory", "request", victim.arrival, "tokens", victim.kv.Len())
	victim.kv.Release(int64(rt.now()))
	victim.paused, victim.starved = true, true
	return true
}
