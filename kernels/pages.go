package kernels

import (
	"fmt"

	"github.com/hotseat/hotseat/kernels/internal/simd"
)

// PageTokens is the number of positions in a KV page.
const PageTokens = 32

// A Group is the layers whose memory of a sequence is kept and let go together. Each group has pages of its own kind.
type Group int

// The groups.
const (
	Full      Group = iota // the keys and values of PageTokens positions, for the layers that see all of them
	Windowed               // the same, for the layers that see no more than [Program.Reach]
	Recurrent              // the state of all recurrent layers at one position
	Journal                // the inputs of those layers for JournalRows positions: see [State]

	Groups = iota // how many there are
)

// GroupOf returns the group whose pages hold a cache: [Full] or [Windowed].
func (p *Program) GroupOf(c Cache) Group {
	for _, op := range p.Ops {
		if attend, ok := op.(Attend); ok && attend.Cache == c && (attend.Window == 0 || attend.Window > p.Reach) {
			return Full
		}
	}
	if p.Reach == 0 {
		return Full
	}
	return Windowed
}

// A PageKind makes the pages of one group of a program. It outlives its executor, and is safe for concurrent use.
type PageKind struct {
	bytes  int
	set    *simd.Set
	caches []cacheLayout
	hollow bool // no layer uses its pages
}

// PageKind returns the maker of a group's pages, or nil if the program needs none. Every program needs [Full] ones.
func (e *Executor) PageKind(g Group) *PageKind {
	if e.pageBytes[g] == 0 {
		return nil
	}
	k := &PageKind{bytes: e.pageBytes[g], set: e.cpu.set}
	for _, c := range e.caches {
		if c.group == g {
			k.caches = append(k.caches, c)
		}
	}
	k.hollow = g == Full && len(k.caches) == 0
	return k
}

// Bytes returns the size of each page.
func (k *PageKind) Bytes() int64 { return int64(k.bytes) }

// Allocate returns a new page, which the caller must [Page.Free].
func (k *PageKind) Allocate() (Page, error) {
	host, err := Allocate(k.bytes)
	if err != nil {
		return Page{}, err
	}
	return Page{k, host}, nil
}

// Recycle makes a page of this kind from the memory of one that is no longer wanted, if that has the right size.
func (k *PageKind) Recycle(old Page) (page Page, ok bool) {
	if len(old.host) != k.bytes {
		return Page{}, false
	}
	return Page{k, old.host}, true
}

// A Page is a handle to the memory that one group keeps for one sequence, in the back end's own layout. It need not be
// cleared before use. The zero Page is absent.
type Page struct {
	kind *PageKind
	host []byte
}

// Absent reports whether the page is the zero Page.
func (p Page) Absent() bool { return p.kind == nil }

// Bytes returns the page's size, which is also that of its saved form.
func (p Page) Bytes() int64 { return int64(len(p.host)) }

// Free releases the page's memory.
func (p Page) Free() { Free(p.host) }

// CopyFrom makes the page the same as another of the same program, settings and group.
func (p Page) CopyFrom(source Page) error { return p.Restore(source.host) }

// Save writes the page to dst. Of keys and values it writes only those of the first positions, and zeros for the rest,
// where the page still has whatever its memory held before.
func (p Page) Save(dst []byte, positions int) error {
	if len(dst) != len(p.host) {
		return fmt.Errorf("save a page of %d bytes: there is room for %d", len(p.host), len(dst))
	}
	copy(dst, p.host)
	p.kind.erase(Page{p.kind, dst}, positions)
	return nil
}

// Restore fills the page from what [Page.Save] wrote.
func (p Page) Restore(src []byte) error {
	if len(src) != len(p.host) {
		return fmt.Errorf("fill a page of %d bytes: %d were given", len(p.host), len(src))
	}
	copy(p.host, src)
	return nil
}
