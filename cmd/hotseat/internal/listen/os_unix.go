//go:build unix

package listen

import "syscall"

const (
	errAddressInUse = syscall.EADDRINUSE
	errRefused      = syscall.ECONNREFUSED
)

// privateFiles makes new files private until restore is called. A chmod after the bind would leave a moment in which
// anyone could connect.
func privateFiles() (restore func()) {
	old := syscall.Umask(0o177)
	return func() { syscall.Umask(old) }
}
