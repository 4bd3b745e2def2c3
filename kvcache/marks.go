package kvcache

import "slices"

// Mark notes a length from which later sequences are likely to go on. With only full attention they can go on from any.
// Otherwise a mark is where window pages are kept and recurrent state is saved.
//
// A sequence marks by itself where it parts from an earlier one, and where it is released.
func (s *Sequence) Mark(length int) {
	if i, found := slices.BinarySearch(s.marks, length); !found && length > 0 && !s.private {
		s.marks = slices.Insert(s.marks, i, length)
	}
}

// Marks returns the marks in order. The slice lasts until the sequence changes.
func (s *Sequence) Marks() []int { return s.marks }

// walk follows tokens through the index from the sequence's next or partial page. For each page it visits the node
// before it, the one that begins with the most of its tokens, and how many those are; only the last may fall short.
func (s *Sequence) walk(tokens []int32, visit func(i int, parent, n *node, common int)) {
	if s.private || s.cut > 0 || len(tokens) <= s.length {
		return
	}
	size := s.cache.pageTokens
	for i, parent := s.length/size, s.parent(s.length/size); parent != nil; i++ {
		n, common := parent.closest(tokens[i*size : min((i+1)*size, len(tokens))])
		if visit(i, parent, n, common); common == size {
			parent = n
			continue
		}
		parts := common == 0 && len(parent.children) > 0 || common > 0 && common < len(n.tokens)
		if known := i*size + common; parts && s.length < known && known < len(tokens) && !s.importing {
			s.Mark(known)
		}
		return
	}
}
