package listen

import "golang.org/x/sys/windows"

const (
	errAddressInUse = windows.WSAEADDRINUSE
	errRefused      = windows.WSAECONNREFUSED
)

// privateFiles does nothing: on Windows a socket takes the permissions of its folder.
func privateFiles() (restore func()) { return func() {} }
