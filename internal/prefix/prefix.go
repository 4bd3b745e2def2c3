// Package prefix compares the beginnings of slices.
package prefix

// Common returns how many elements a and b begin with alike.
func Common[T comparable](a, b []T) int {
	n := min(len(a), len(b))
	for i := range n {
		if a[i] != b[i] {
			return i
		}
	}
	return n
}
