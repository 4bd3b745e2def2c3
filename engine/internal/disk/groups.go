package disk

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Window pages and recurrent states each have a trail of their own beside that of the full pages. Those trails have
// entries only at the places from which a request is likely to go on.

// SaveWindow stores the pages of tokens from the given one on, like [Trail.Save].
func (t *Trail) SaveWindow(tokens []int32, first int, fetch Fetch) (written int, err error) {
	t.first, t.saved, t.began = first, first, time.Now()
	t.next = paginate(t.root, tokens[:first*pageTokens+1])[first].before
	return t.save(tokens, fetch)
}

// FindWindow returns the entries that take tokens furthest: reach full pages in a row, or all from the first, and then
// perhaps a partial one. It also returns the place of the first among the pages.
func (t *Trail) FindWindow(tokens []int32, reach int) (first int, entries []Entry) {
	full := 0
	for i, p := range slices.Backward(paginate(t.root, tokens)) {
		e := t.store.lookUp(p, t.pageBytes)
		if full++; e.Tokens < pageTokens {
			full, entries = 0, entries[:0]
		}
		if e.Tokens > 0 {
			entries = append(entries, e)
		}
		if first = i; full == reach {
			break
		}
	}
	slices.Reverse(entries)
	return first, entries
}

// SaveState stores the state that follows exactly these tokens, or marks it as used. fetch is called with 0, and reports
// no tokens if the state is gone.
func (t *Trail) SaveState(tokens []int32, fetch Fetch) (written int, err error) {
	pages, s, now := paginate(t.root, tokens), t.store, time.Now()
	p := pages[len(pages)-1]
	if path := s.path(p.name()); t.fit() == 0 || plausible(path, t.pageBytes) && os.Chtimes(path, now, now) == nil {
		return 0, nil
	}
	contents, held := fetch(0)
	if held == 0 {
		return 0, nil
	}
	if err := s.write(p, contents, now); err != nil {
		return 0, err
	}
	return 1, nil
}

// FindState returns the entry of the state that follows the longest prefix of tokens, if there is one, and the place
// among the pages of that prefix's last token.
func (t *Trail) FindState(tokens []int32) (page int, entries []Entry) {
	for i, p := range slices.Backward(paginate(t.root, tokens)) {
		var best Entry
		files, _ := os.ReadDir(filepath.Dir(t.store.path(p.stem))) // what cannot be listed is a miss
		for _, file := range files {
			tags, sibling := strings.CutPrefix(strings.TrimSuffix(file.Name(), entrySuffix), p.stem)
			count, path := len(tags)/tagDigits, t.store.path(file.Name())
			if sibling && strings.HasPrefix(p.tags, tags) && count > best.Tokens && fileName.MatchString(file.Name()) && plausible(path, t.pageBytes) {
				best = Entry{Tokens: count, wanted: p.cut(count), path: path}
			}
		}
		if best.Tokens > 0 {
			return i, []Entry{best}
		}
	}
	return 0, nil
}
