package tokenizer

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"
)

// maxAddedBytes bounds the work of matching at one position of the text.
const maxAddedBytes = 1024

// A matcher finds added tokens in text. Its sorted list serves as a trie: the tokens with a prefix are one range.
type matcher struct {
	vocab  *vocabulary
	ids    []int32
	starts [256]bool // the first bytes of the tokens
}

type match struct {
	id         int32
	start, end int
}

func newMatcher(v *vocabulary) (*matcher, error) {
	m := &matcher{vocab: v}
	for id := range int32(len(v.flags)) {
		if !v.is(id, added) {
			continue
		}
		piece := v.piece(id)
		if len(piece) > maxAddedBytes {
			return nil, malformed("added token %d has %d bytes, over the limit of %d", id, len(piece), maxAddedBytes)
		}
		m.ids = append(m.ids, id)
		m.starts[piece[0]] = true
	}
	slices.SortFunc(m.ids, func(a, b int32) int { return cmp.Or(strings.Compare(v.piece(a), v.piece(b)), cmp.Compare(a, b)) })
	m.ids = slices.CompactFunc(m.ids, func(a, b int32) bool { return v.piece(a) == v.piece(b) })
	return m, nil
}

// find yields the leftmost, longest matches in text. A guarded token does not match where it overlaps a plain range.
func (m *matcher) find(text string, plain [][2]int, work *int) iter.Seq[match] {
	return func(yield func(match) bool) {
		plain := slices.DeleteFunc(slices.Clone(plain), func(r [2]int) bool { return r[0] >= r[1] })
		slices.SortFunc(plain, func(a, b [2]int) int { return cmp.Compare(a[0], b[0]) })
		for at := 0; at < len(text); at++ {
			if !m.starts[text[at]] {
				continue
			}
			for len(plain) > 0 && plain[0][1] <= at {
				plain = plain[1:]
			}
			trusted := len(text) - at
			if len(plain) > 0 {
				trusted = max(plain[0][0], at) - at
			}
			if id := m.longest(text[at:], trusted, work); id != none {
				end := at + len(m.vocab.piece(id))
				if !yield(match{id, at, end}) {
					return
				}
				at = end - 1
			}
		}
	}
}

// longest returns the longest token that begins text, or none. A guarded one must lie in the first trusted bytes.
func (m *matcher) longest(text string, trusted int, work *int) int32 {
	best, ids := none, m.ids
	for n := 0; n < len(text) && len(ids) > 0; n++ {
		// All of ids begin with text[:n] and are longer.
		next := func(i int) byte {
			*work++
			return m.vocab.piece(ids[i])[n]
		}
		c := text[n]
		if next(0) != c {
			ids = ids[sort.Search(len(ids), func(i int) bool { return next(i) >= c }):]
		}
		if len(ids) > 0 && next(len(ids)-1) != c {
			ids = ids[:sort.Search(len(ids), func(i int) bool { return next(i) > c })]
		}
		if len(ids) > 0 && len(m.vocab.piece(ids[0])) == n+1 {
			if n < trusted || !m.vocab.is(ids[0], guarded) {
				best = ids[0]
			}
			ids = ids[1:]
		}
	}
	return best
}
