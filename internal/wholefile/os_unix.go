//go:build unix

package wholefile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// hold marks a draft as in use until it is closed or the process dies. Where locks fail, sweeps cannot take them either.
func hold(draft *os.File) {
	for errors.Is(unix.Flock(int(draft.Fd()), unix.LOCK_SH), unix.EINTR) {
		continue
	}
}

func removeUnheld(path string) {
	draft, err := os.OpenFile(path, os.O_WRONLY, 0) // NFS locks only what is open for writing
	if err != nil {
		return
	}
	defer draft.Close()
	if unix.Flock(int(draft.Fd()), unix.LOCK_EX|unix.LOCK_NB) == nil {
		os.Remove(path)
	}
}

// renameOpen first hands the hold to a reader: a server takes a file that is open for writing to be unfinished.
func renameOpen(draft *os.File, path string) error {
	reader, err := os.Open(draft.Name())
	if err != nil {
		return err
	}
	defer reader.Close()
	hold(reader)
	if err := draft.Close(); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// syncDir passes over folders that may not be read, and file systems that cannot do it.
func syncDir(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		defer dir.Close()
		err = dir.Sync()
	}
	if errors.Is(err, os.ErrPermission) || errors.Is(err, unix.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return err
}
