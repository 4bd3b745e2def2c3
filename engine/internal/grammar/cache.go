package grammar

import (
	"crypto/sha256"
	"strconv"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	cachedGrammars = 256
	cachedBytes    = 32 << 20
)

// A Cache keeps the grammars that were used last. The zero value is ready, and it is safe for concurrent use.
type Cache struct {
	mu    sync.Mutex
	kept  *simplelru.LRU[[sha256.Size]byte, *Grammar]
	bytes int
}

// Get returns the grammar of a source text in a notation, and calls compile if it is not kept. Errors are not kept.
func (c *Cache) Get(notation, source string, compile func() (*Grammar, error)) (*Grammar, error) {
	key := sha256.Sum256([]byte(notation + "\x00" + source))
	c.mu.Lock()
	if c.kept == nil {
		c.kept, _ = simplelru.NewLRU(cachedGrammars, func(_ [sha256.Size]byte, g *Grammar) { c.bytes -= g.bytes })
	}
	g, ok := c.kept.Get(key)
	c.mu.Unlock()
	if ok {
		return g, nil
	}

	g, err := compile()
	if err != nil || g.bytes > cachedBytes {
		return g, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.kept.Contains(key) {
		c.kept.Add(key, g)
		for c.bytes += g.bytes; c.bytes > cachedBytes; {
			c.kept.RemoveOldest()
		}
	}
	return g, nil
}

// A Store is a [Cache], or one tenant's part of it.
type Store interface {
	Get(notation, source string, compile func() (*Grammar, error)) (*Grammar, error)
}

// For returns a tenant's part of the cache. Were it shared, a quick reply would tell that another had sent the same schema.
func (c *Cache) For(tenant string) Store { return part{c, strconv.Quote(tenant)} }

type part struct {
	cache  *Cache
	prefix string
}

func (p part) Get(notation, source string, compile func() (*Grammar, error)) (*Grammar, error) {
	return p.cache.Get(p.prefix+notation, source, compile)
}
