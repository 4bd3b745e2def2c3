package disk

import (
	"os"
	"time"
)

// A Trail is one run of tokens in a store. It is saved as it grows, and remembers how far that has got.
type Trail struct {
	store     *Store
	root      Key
	pageBytes int64

	first int // the page that it begins with
	saved int // the end of the full pages
	next  Key // that follows them
	began time.Time
}

// Trail returns an empty trail within a scope.
func (s *Store) Trail(root Key, pageBytes int64) *Trail {
	return &Trail{store: s, root: root, pageBytes: pageBytes}
}

// Find returns the entries of the longest prefix of tokens, in order. All but the last have a full page of them.
// It may run beside the trail's other methods.
func (t *Trail) Find(tokens []int32) (entries []Entry) {
	for _, p := range paginate(t.root, tokens) {
		e := t.store.lookUp(p, t.pageBytes)
		if e.Tokens > 0 {
			entries = append(entries, e)
		}
		if e.Tokens < pageTokens {
			break
		}
	}
	return entries
}

// A Fetch returns the contents of a trail's i-th page, which need last only until the next call, and how many of that
// page's tokens they hold.
type Fetch func(i int) (contents []byte, tokens int)

// Rewind makes the next Save start from the first page, and so renew them all.
func (t *Trail) Rewind() { t.saved = 0 }

// Save goes on from where the last one ended: it stores the pages of tokens that are missing, and marks the rest as
// used. It ends where fetch falls short, and returns the number of files that it wrote.
func (t *Trail) Save(tokens []int32, fetch Fetch) (written int, err error) {
	if t.saved == 0 {
		t.next, t.began = t.root, time.Now()
	}
	return t.save(tokens, fetch)
}

// fit returns how many of the trail's pages the store has room for. More would only evict its own.
func (t *Trail) fit() int64 {
	return (t.store.limit - t.store.limit/sweepShare) / (int64(headerBytes) + t.pageBytes)
}

func (t *Trail) save(tokens []int32, fetch Fetch) (written int, err error) {
	s := t.store
	for _, p := range paginate(t.next, tokens[t.saved*pageTokens:]) {
		if int64(t.saved-t.first) >= t.fit() {
			break
		}
		// A page is of no use without those before it, so it counts as a little older than they are.
		used := t.began.Add(-time.Duration(t.saved) * time.Microsecond)
		if old := s.lookUp(p, t.pageBytes); old.Tokens < len(p.tokens) || os.Chtimes(old.path, used, used) != nil {
			contents, held := fetch(t.saved)
			if held < len(p.tokens) && held <= old.Tokens {
				break
			}
			p = p.cut(held)
			if err := s.write(p, contents, used); err != nil {
				return written, err
			}
			written++
			if old.Tokens < held && old.path == s.path(p.cut(old.Tokens).name()) {
				os.Remove(old.path) // a partial page that this one outgrew
			}
		}
		if len(p.tokens) < pageTokens {
			break
		}
		t.saved, t.next = t.saved+1, p.after
	}
	return written, nil
}
