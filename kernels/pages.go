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
	bytes  int // on the host
	set    *simd.Set
	caches []cacheLayout
	hollow bool // no layer uses the host's part of its pages
	parts  []partKind
}

// A partKind makes one device's part of each page.
type partKind struct {
	device Device
	DevicePageKind
}

// PageKind returns the maker of a group's pages, or nil if the program needs none. Every program needs [Full] ones.
func (e *Executor) PageKind(g Group) *PageKind {
	k := &PageKind{bytes: e.pageBytes[g], set: e.cpu.set}
	for _, c := range e.caches {
		if c.group == g && c.Heads > 0 {
			k.caches = append(k.caches, c)
		}
	}
	k.hollow = len(k.caches) == 0 && (g < Recurrent || len(e.recurrences.stages) == 0)
	for _, guest := range e.guests {
		if part := guest.program.Pages(int(g)); part != nil {
			k.parts = append(k.parts, partKind{guest.device, part})
		}
	}
	if k.Bytes() == 0 {
		return nil
	}
	return k
}

// Bytes returns the size of each page, with all of its parts.
func (k *PageKind) Bytes() int64 {
	total := int64(k.bytes)
	for _, part := range k.parts {
		total += int64(part.Bytes())
	}
	return total
}

// BytesOn returns the size of each page's part on a device, or on the host if that is nil.
func (k *PageKind) BytesOn(d Device) int64 {
	if d == nil {
		return int64(k.bytes)
	}
	for _, part := range k.parts {
		if part.device == d {
			return int64(part.Bytes())
		}
	}
	return 0
}

// Allocate returns a new page, which the caller must [Page.Free].
func (k *PageKind) Allocate() (page Page, err error) {
	page.kind = k
	if k.bytes > 0 {
		if page.host, err = Allocate(k.bytes); err != nil {
			return Page{}, err
		}
	}
	for _, kind := range k.parts {
		part, err := kind.Allocate()
		if err != nil {
			page.Free()
			return Page{}, blame(kind.device, err)
		}
		page.parts = append(page.parts, part)
	}
	return page, nil
}

// Recycle makes a page of this kind from the memory of one that is no longer wanted, if that has the right size.
func (k *PageKind) Recycle(old Page) (page Page, ok bool) {
	if len(old.host) != k.bytes || old.kind != k && len(old.parts)+len(k.parts) > 0 {
		return Page{}, false
	}
	return Page{k, old.host, old.parts}, true
}

// A Page is a handle to the memory that one group keeps for one sequence, in the back end's own layout. It need not be
// cleared before use. The zero Page is absent.
type Page struct {
	kind  *PageKind
	host  []byte
	parts []DevicePage // as in its kind
}

// Absent reports whether the page is the zero Page.
func (p Page) Absent() bool { return p.kind == nil }

// Kind returns the maker of a page that is not absent.
func (p Page) Kind() *PageKind { return p.kind }

// Bytes returns the page's size, which is also that of its saved form.
func (p Page) Bytes() int64 {
	if p.Absent() {
		return 0
	}
	return p.kind.Bytes()
}

// On returns the page's part on a device, or nil if it has none there or is absent.
func (p Page) On(d Device) DevicePage {
	for i, part := range p.parts {
		if p.kind.parts[i].device == d {
			return part
		}
	}
	return nil
}

// Free releases the page's memory.
func (p Page) Free() {
	if p.host != nil {
		Free(p.host)
	}
	for _, part := range p.parts {
		part.Free()
	}
}

// CopyFrom makes the page the same as another of the same program, settings, placement and group.
func (p Page) CopyFrom(source Page) error {
	if len(source.host) != len(p.host) || len(source.parts) != len(p.parts) {
		return fmt.Errorf("fill a page of %d bytes: %d were given", p.Bytes(), source.Bytes())
	}
	copy(p.host, source.host)
	for i, part := range p.parts {
		if err := part.CopyFrom(source.parts[i]); err != nil {
			return blame(p.kind.parts[i].device, err)
		}
	}
	return nil
}

// Save writes the page to dst. Of keys and values it writes only those of the first positions, and zeros for the rest,
// where the page still has whatever its memory held before.
func (p Page) Save(dst []byte, positions int) error {
	if int64(len(dst)) != p.Bytes() {
		return fmt.Errorf("save a page of %d bytes: there is room for %d", p.Bytes(), len(dst))
	}
	p.kind.erase(Page{kind: p.kind, host: dst[:copy(dst, p.host)]}, positions)
	return p.eachPart(dst, func(part DevicePage, saved []byte) error { return part.Save(saved, positions) })
}

// Restore fills the page from what [Page.Save] wrote.
func (p Page) Restore(src []byte) error {
	if int64(len(src)) != p.Bytes() {
		return fmt.Errorf("fill a page of %d bytes: %d were given", p.Bytes(), len(src))
	}
	copy(p.host, src)
	return p.eachPart(src, DevicePage.Restore)
}

// eachPart pairs the devices' parts with their pieces of a saved page, which follow the host's.
func (p Page) eachPart(saved []byte, do func(DevicePage, []byte) error) error {
	saved = saved[len(p.host):]
	for i, part := range p.parts {
		kind := p.kind.parts[i]
		if err := do(part, saved[:kind.Bytes()]); err != nil {
			return blame(kind.device, err)
		}
		saved = saved[kind.Bytes():]
	}
	return nil
}
