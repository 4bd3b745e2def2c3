package kernels

import (
	"fmt"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Allocate returns zeroed memory outside the Go heap: the collector neither scans it nor sizes its own growth by it,
// and [Free] gives it straight back to the system. It takes up no RAM until it is written.
func Allocate(bytes int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(bytes), windows.MEM_RESERVE|windows.MEM_COMMIT, windows.PAGE_READWRITE)
	if err != nil {
		return nil, fmt.Errorf("allocate %d bytes: %w", bytes, err)
	}
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), bytes), nil
}

// Free releases a slice that [Allocate] returned.
func Free(memory []byte) {
	if err := windows.VirtualFree(uintptr(unsafe.Pointer(&memory[0])), 0, windows.MEM_RELEASE); err != nil {
		panic(fmt.Sprintf("kernels: free memory that Allocate did not return: %v", err))
	}
}
