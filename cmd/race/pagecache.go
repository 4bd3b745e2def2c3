//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// readFile reads a model from end to end, which leaves it in the page cache.
func readFile(model model) (time.Duration, error) {
	f, err := os.Open(model.path)
	if err != nil {
		return 0, err
	}
	defer f.Close()
	buffer, start := make([]byte, 1<<20), time.Now()
	for err == nil {
		_, err = f.Read(buffer)
	}
	if !errors.Is(err, io.EOF) {
		return 0, err
	}
	return time.Since(start), nil
}

// evict drops a model from the page cache. Pages that are mapped stay, so it gives a server time to let go of them.
func evict(ctx context.Context, model model) error {
	f, err := os.Open(model.path)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := f.Sync(); err != nil {
		return err
	}
	for range 50 {
		if err := unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED); err != nil {
			return err
		}
		if cached, err := cachedBytes(f, model.bytes); err != nil || cached < model.bytes/100 {
			return err
		}
		if err := pause(ctx, 100*time.Millisecond); err != nil {
			return err
		}
	}
	return fmt.Errorf("%s stays in the page cache; stop whatever else has it mapped", model.path)
}

func cachedBytes(f *os.File, size int64) (cached int64, err error) {
	data, err := unix.Mmap(int(f.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return 0, err
	}
	defer func() { _ = unix.Munmap(data) }()
	page := os.Getpagesize()
	present := make([]byte, (len(data)+page-1)/page)
	_, _, errno := unix.Syscall(unix.SYS_MINCORE, uintptr(unsafe.Pointer(&data[0])), uintptr(size), uintptr(unsafe.Pointer(&present[0])))
	if errno != 0 {
		return 0, errno
	}
	for _, flags := range present {
		cached += int64(flags&1) * int64(page)
	}
	return cached, nil
}
