//go:build unix

package kernels

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Allocate returns zeroed memory outside the Go heap: the collector neither scans it nor sizes its own growth by it,
// and [Free] gives it straight back to the system. It takes up no RAM until it is written.
func Allocate(bytes int) ([]byte, error) {
	memory, err := unix.Mmap(-1, 0, bytes, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", bytes, err)
	}
	return memory, nil
}

// Free releases a slice that [Allocate] returned.
func Free(memory []byte) {
	if err := unix.Munmap(memory); err != nil {
		panic(fmt.Sprintf("kernels: free memory that Allocate did not return: %v", err))
	}
}
