package mapped

import (
	"os"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Identify returns the identity of the file that path now names.
func Identify(path string) (Identity, error) {
	file, err := openShared(path)
	if err != nil {
		return Identity{}, err
	}
	defer file.Close()
	return identify(file)
}

func identify(file *os.File) (Identity, error) {
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(windows.Handle(file.Fd()), &info); err != nil {
		return Identity{}, os.NewSyscallError("GetFileInformationByHandle", err)
	}
	return Identity{
		Device:   uint64(info.VolumeSerialNumber),
		Inode:    uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow),
		Size:     int64(info.FileSizeHigh)<<32 | int64(info.FileSizeLow),
		Modified: info.LastWriteTime.Nanoseconds(),
	}, nil
}

// openShared, unlike os.Open, lets others rename or delete the file while it is open.
func openShared(path string) (*os.File, error) {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, windows.GENERIC_READ, share, nil, windows.OPEN_EXISTING, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

func mapFile(file *os.File, size int) ([]byte, error) {
	section, err := windows.CreateFileMapping(windows.Handle(file.Fd()), nil, windows.PAGE_READONLY, 0, 0, nil)
	if err != nil {
		return nil, os.NewSyscallError("CreateFileMapping", err)
	}
	defer windows.CloseHandle(section) // the view keeps the section alive
	address, err := windows.MapViewOfFile(section, windows.FILE_MAP_READ, 0, 0, uintptr(size))
	if err != nil {
		return nil, os.NewSyscallError("MapViewOfFile", err)
	}
	return bytesAt(address, size), nil
}

func allocate(size int) ([]byte, error) {
	address, err := windows.VirtualAlloc(0, uintptr(size), windows.MEM_COMMIT|windows.MEM_RESERVE, windows.PAGE_READWRITE)
	if err != nil {
		return nil, os.NewSyscallError("VirtualAlloc", err)
	}
	preferHugePages(bytesAt(address, size))
	return bytesAt(address, size), nil
}

func release(data []byte, private bool) error {
	if private {
		return os.NewSyscallError("VirtualFree", windows.VirtualFree(addressOf(data), 0, windows.MEM_RELEASE))
	}
	return os.NewSyscallError("UnmapViewOfFile", windows.UnmapViewOfFile(addressOf(data)))
}

// lock first grows the working set, whose minimum bounds what a process may lock.
func lock(data []byte) error {
	var least, most uintptr
	var flags uint32
	size := uintptr(len(data))
	windows.GetProcessWorkingSetSizeEx(windows.CurrentProcess(), &least, &most, &flags)
	if err := windows.SetProcessWorkingSetSizeEx(windows.CurrentProcess(), least+size, most+size, flags); err != nil {
		return os.NewSyscallError("SetProcessWorkingSetSizeEx", err)
	}
	return os.NewSyscallError("VirtualLock", windows.VirtualLock(addressOf(data), size))
}

func bytesAt(address uintptr, size int) []byte {
	return unsafe.Slice((*byte)(unsafe.Add(nil, address)), size)
}

func addressOf(data []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(data))) }
