package mapped

import (
	"errors"

	"golang.org/x/sys/unix"
)

// prefault maps data's pages in one call and reports whether it could: kernels before 5.14 cannot.
func prefault(data []byte) bool { return unix.Madvise(data, unix.MADV_POPULATE_READ) == nil }

func preferHugePages(data []byte) { _ = unix.Madvise(data, unix.MADV_HUGEPAGE) }

// gather passes over pages that are busy, such as those not yet written to disk.
func gather(data []byte) error {
	if err := unix.Madvise(data, unix.MADV_COLLAPSE); !errors.Is(err, unix.EAGAIN) {
		return err
	}
	return nil
}

// dropPages empties the page tables of data, unless it is locked in RAM. A file's pages stay in the page cache.
func dropPages(data []byte) { _ = unix.Madvise(data, unix.MADV_DONTNEED) }
