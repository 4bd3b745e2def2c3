package gpu

import (
	"errors"
	"slices"
	"sync"

	"github.com/hotseat/hotseat/kernels/gpu/internal/driver"
)

// slabBytes makes allocations few: a driver's are slow, and Vulkan may allow only 4,096 of them.
const slabBytes = 64 << 20

// slabs cuts pages from larger allocations.
type slabs struct {
	card driver.Device
	mu   sync.Mutex
	all  []*slab // the oldest are filled first, so that the others can fall empty
}

type slab struct {
	memory    driver.Memory
	pageBytes int
	pages     int
	vacant    []int // offsets
}

func (s *slab) empty() bool { return len(s.vacant) == s.pages }

func (s *slabs) take(bytes int) (from *slab, offset int, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if i := slices.IndexFunc(s.all, func(s *slab) bool { return s.pageBytes == bytes && len(s.vacant) > 0 }); i >= 0 {
		from = s.all[i]
	} else if from, err = s.grow(bytes); err != nil {
		return nil, 0, err
	}
	last := len(from.vacant) - 1
	offset, from.vacant = from.vacant[last], from.vacant[:last]
	return from, offset, nil
}

// grow adds a slab, a smaller one if memory is short.
func (s *slabs) grow(pageBytes int) (*slab, error) {
	s.dropEmpty(nil)
	for pages := min(max(slabBytes/pageBytes, 1), 256); ; pages /= 2 {
		memory, err := s.card.Allocate(pages * pageBytes)
		if errors.Is(err, ErrNoMemory) && pages > 1 {
			continue
		} else if err != nil {
			return nil, err
		}
		added := &slab{memory: memory, pageBytes: pageBytes, pages: pages}
		for page := range pages {
			added.vacant = append(added.vacant, page*pageBytes)
		}
		s.all = append(s.all, added)
		return added, nil
	}
}

// giveBack keeps at most one slab empty, so that a lone page's coming and going costs no allocation.
func (s *slabs) giveBack(to *slab, offset int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if to.vacant = append(to.vacant, offset); to.empty() {
		s.dropEmpty(to)
	}
}

// free releases the slabs that hold no page.
func (s *slabs) free() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dropEmpty(nil)
}

func (s *slabs) dropEmpty(except *slab) {
	s.all = slices.DeleteFunc(s.all, func(s *slab) bool {
		drop := s != except && s.empty()
		if drop {
			s.memory.Free()
		}
		return drop
	})
}
