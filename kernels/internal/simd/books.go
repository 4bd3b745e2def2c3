package simd

import "github.com/hotseat/hotseat/gguf"

// expandedBook returns a type's code book with a byte for each value: the level that its code stands for.
func expandedBook(t gguf.Type, levels []int8) []byte {
	book := t.Codebook()
	values := make([]byte, len(book.Entries)*book.Len)
	for i := range values {
		values[i] = byte(levels[book.Code(i/book.Len, i%book.Len)])
	}
	return values
}

// packedBook returns it with 16 bits for each entry. Nibbles 0, 2, 1 and 3 hold the codes for the four bytes of a quad,
// and above those, if an entry is two quads, the second's.
func packedBook(t gguf.Type) []byte {
	book := t.Codebook()
	entries := make([]uint16, len(book.Entries))
	for entry := range entries {
		for i := range book.Len {
			entries[entry] |= uint16(book.Code(entry, i)) << ([4]int{0, 8, 4, 12}[i%4] + i/4*2)
		}
	}
	return View[byte](entries)
}
