package system

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Memory returns the bytes of RAM in the machine.
func Memory() (int64, error) {
	var status struct { // MEMORYSTATUSEX
		length, load  uint32
		totalPhysical uint64
		_             [6]uint64
	}
	status.length = uint32(unsafe.Sizeof(status))
	query := windows.NewLazySystemDLL("kernel32.dll").NewProc("GlobalMemoryStatusEx")
	if ok, _, err := query.Call(uintptr(unsafe.Pointer(&status))); ok == 0 {
		return 0, err
	}
	return int64(status.totalPhysical), nil
}

// OpenForWriting reports whether some process is known to have the file open for writing: Windows then refuses
// to open it for a reader that will not share it with writers.
func OpenForWriting(path string) bool {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return false
	}
	h, err := windows.CreateFile(name, windows.GENERIC_READ, windows.FILE_SHARE_READ|windows.FILE_SHARE_DELETE,
		nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err == nil {
		_ = windows.CloseHandle(h)
	}
	return errors.Is(err, windows.ERROR_SHARING_VIOLATION)
}
