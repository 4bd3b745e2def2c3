//go:build unix

package mapped

import (
	"os"

	"golang.org/x/sys/unix"
)

// Identify returns the identity of the file that path now names.
func Identify(path string) (Identity, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return Identity{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	return identityOf(&stat), nil
}

func identify(file *os.File) (Identity, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return Identity{}, os.NewSyscallError("fstat", err)
	}
	return identityOf(&stat), nil
}

func identityOf(stat *unix.Stat_t) Identity {
	return Identity{
		Device:   uint64(stat.Dev), //nolint:unconvert // narrower on macOS
		Inode:    stat.Ino,
		Size:     stat.Size,
		Modified: stat.Mtim.Nano(),
		Touched:  stat.Ctim.Nano(),
	}
}

func openShared(path string) (*os.File, error) { return os.Open(path) }

func mapFile(file *os.File, size int) ([]byte, error) {
	data, err := unix.Mmap(int(file.Fd()), 0, size, unix.PROT_READ, unix.MAP_SHARED)
	return data, os.NewSyscallError("mmap", err)
}

func allocate(size int) ([]byte, error) {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	preferHugePages(data)
	return data, nil
}

func release(data []byte, _ bool) error { return os.NewSyscallError("munmap", unix.Munmap(data)) }

func lock(data []byte) error { return os.NewSyscallError("mlock", unix.Mlock(data)) }
