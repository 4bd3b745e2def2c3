package mapped

import "golang.org/x/sys/unix"

// prefault maps data's pages in one call and reports whether it could: kernels before 5.14 cannot.
func prefault(data []byte) bool { return unix.Madvise(data, unix.MADV_POPULATE_READ) == nil }

func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }
