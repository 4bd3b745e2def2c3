package mapped

import "golang.org/x/sys/unix"

// prefault maps data's pages in one call and reports whether it could: kernels before 5.14 cannot.
func prefault(data []byte) bool { return unix.Madvise(data, unix.MADV_POPULATE_READ) == nil }

func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }

// dropPages empties the page tables of data, unless it is locked in RAM. A file's pages stay in the page cache.
func dropPages(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }
