// Package kvcache keeps track of which tokens sit in which KV pages. It deals in integers only: its caller owns the
// pages' memory, computes their contents, and provides the locking.
//
// Pages form a tree for each [Scope], in which the path to a page spells the tokens before it. A full page is immutable
// and shared by every [Sequence] that begins with its path. A partial page has one holder, and others copy it. A page
// that nobody holds is idle: it can be found again until it is evicted.
//
// That is all for layers that attend to every position. Those with a sliding window or a recurrence have pages of their
// own, which hang on the tree's: see window.go and state.go. A prefix is reused as far as every group can resume.
package kvcache

import (
	"math"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// A Page names a page. Names are small numbers, and come back into use after [Cache.Reclaim].
type Page int32

// A Scope is the set of sequences that may share pages.
type Scope struct {
	Model     string // everything but the tokens that affects a page's bits
	Tenant    string
	PageBytes int64

	// A model may have sliding windows or recurrences, but not both.
	WindowBytes              int64
	Reach                    int // how many pages before its own a position's window touches; at least one
	StateBytes, JournalBytes int64
}

// A Cache is the pages of all sequences, past and present. It is not safe for concurrent use.
type Cache struct {
	pageTokens int
	pages      []*node // by name
	unnamed    []*node // names that are free
	dropped    []*node // pages whose memory the caller has yet to reclaim
	roots      map[Scope]*node

	// idle maps each idle page to when it became so. A sequence holds all of a path and lets go from its end, so a
	// page is always older than its parent, and the oldest is a leaf.
	idle *simplelru.LRU[*node, int64]
	// spare is the same for window pages that no sequence is expected to need, which are evicted first.
	spare *simplelru.LRU[*node, int64]

	totalBytes, idleBytes int64
}

// New returns an empty cache of pages that hold pageTokens positions.
func New(pageTokens int) *Cache {
	idle, _ := simplelru.NewLRU[*node, int64](math.MaxInt, nil) // only a size below one is an error
	spare, _ := simplelru.NewLRU[*node, int64](math.MaxInt, nil)
	return &Cache{pageTokens: pageTokens, roots: map[Scope]*node{}, idle: idle, spare: spare}
}

// Bytes returns the size of the pages that sequences hold, and of the idle ones.
func (c *Cache) Bytes() (held, idle int64) { return c.totalBytes - c.idleBytes, c.idleBytes }

// Find returns the page that begins with the most of the last page of tokens, after all that comes before it, and how
// many tokens that is. It changes nothing, and finds no private page.
func (c *Cache) Find(scope Scope, tokens []int32) (page Page, common int) {
	for n := c.roots[scope]; ; tokens = tokens[c.pageTokens:] {
		n, common = n.closest(tokens[:min(len(tokens), c.pageTokens)])
		switch {
		case common > 0 && len(tokens) <= c.pageTokens:
			return n.page, common
		case common < c.pageTokens:
			return 0, 0
		}
	}
}

// Evict drops a spare page or else the one that has been idle longest, with those that hang on it, and reports whether
// there was one.
func (c *Cache) Evict() bool { return c.Expire(math.MaxInt64) }

// Expire is [Cache.Evict] for the pages that became idle no later than the given time.
func (c *Cache) Expire(cutoff int64) bool {
	for _, queue := range [...]*simplelru.LRU[*node, int64]{c.spare, c.idle} {
		if n, since, ok := queue.GetOldest(); ok && since <= cutoff {
			c.hold(n)
			c.drop(n)
			return true
		}
	}
	return false
}

// Reclaim returns a page that has left the cache, so that the caller can free or reuse its memory. Pages leave when
// they are evicted or discarded, and when they turn out to repeat another.
func (c *Cache) Reclaim() (Page, bool) {
	if len(c.dropped) == 0 {
		return 0, false
	}
	n := pop(&c.dropped)
	c.unnamed = append(c.unnamed, n)
	return n.page, true
}

// allocate returns an empty page with one holder.
func (c *Cache) allocate(scope Scope, bytes int64) *node {
	if len(c.unnamed) == 0 {
		n := &node{page: Page(len(c.pages)), tokens: make([]int32, 0, c.pageTokens)}
		c.pages = append(c.pages, n)
		c.unnamed = append(c.unnamed, n)
	}
	n := pop(&c.unnamed)
	n.scope, n.bytes, n.holders = scope, bytes, 1
	c.totalBytes += bytes
	return n
}

func (c *Cache) hold(n *node) {
	if n.holders == 0 {
		c.queue(n).Remove(n)
		c.idleBytes -= n.bytes
	}
	n.holders++
}

func (c *Cache) release(n *node, now int64) {
	if n.holders--; n.holders == 0 {
		c.queue(n).Add(n, now)
		c.idleBytes += n.bytes
	}
}

// queue returns where a page waits while it is idle.
func (c *Cache) queue(n *node) *simplelru.LRU[*node, int64] {
	if n.host != nil && n.host.window == n && !n.valued {
		return c.spare
	}
	return c.idle
}

// drop removes a page that has one holder and no children.
func (c *Cache) drop(n *node) {
	c.strip(n)
	n.unhang()
	if parent := n.parent; parent != nil {
		n.detach()
		if len(parent.children) == 0 && parent == c.roots[n.scope] {
			c.strip(parent)
			delete(c.roots, n.scope)
		}
	}
	c.totalBytes -= n.bytes
	n.scope, n.holders, n.tokens, n.valued = Scope{}, 0, n.tokens[:0], false
	c.dropped = append(c.dropped, n)
}

// strip drops the idle pages that hang on a node. A window page that is held stays with its holders.
func (c *Cache) strip(n *node) {
	if w := n.window; w != nil && w.holders > 0 {
		w.unhang()
	} else if w != nil {
		c.hold(w)
		c.drop(w)
	}
	c.dropSnapshots(n)
}

// dropSnapshots drops the idle snapshots that hang on a node.
func (c *Cache) dropSnapshots(n *node) {
	for _, state := range slices.Backward(n.snapshots) {
		if state.holders == 0 {
			c.hold(state)
			c.drop(state)
		}
	}
}

func pop(stack *[]*node) *node {
	last := len(*stack) - 1
	n := (*stack)[last]
	*stack = (*stack)[:last]
	return n
}
