package kvcache

// An Import brings pages that were computed elsewhere into the index. It is a sequence that sees only the pages of full
// attention, and so can go on from anywhere. Others can use what it brings once it is released.
type Import struct{ *Sequence }

// OpenImport returns an empty import.
func (c *Cache) OpenImport(scope Scope) Import {
	s := c.Open(scope)
	s.importing = true
	return Import{s}
}

// AddWindow hangs a new window page, for the caller to back with one that holds so many tokens, on an entry of the
// table. It reports false if the entry has one already or needs more tokens.
func (im Import) AddWindow(i, tokens int, now int64) (Page, bool) {
	if i >= len(im.table) || im.table[i].window != nil || tokens < len(im.table[i].tokens) {
		return 0, false
	}
	w := im.cache.allocate(im.scope, im.scope.WindowBytes)
	w.valued = true
	w.hang(im.table[i])
	im.cache.release(w, now)
	return w.page, true
}

// AddState adds a snapshot of the import's length, for the caller to back with memory and then to reclaim if it turns
// out to repeat another.
func (im Import) AddState(now int64) Page {
	state := im.cache.allocate(im.scope, im.scope.StateBytes)
	im.publish(state, im.length, now)
	return state.page
}
