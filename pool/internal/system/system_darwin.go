package system

import "golang.org/x/sys/unix"

// Memory returns the bytes of RAM in the machine.
func Memory() (int64, error) {
	total, err := unix.SysctlUint64("hw.memsize")
	return int64(total), err
}

// OpenForWriting reports whether some process is known to have the file open for writing. macOS does not say.
func OpenForWriting(string) bool { return false }
