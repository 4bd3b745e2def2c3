package faulttest

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// A Kind is a way to go wrong.
type Kind string

// The kinds. The zero Kind lets everything succeed.
const (
	Fail Kind = "fail" // the call returns EIO, once
	Full Kind = "full" // a write goes half way, and from then on whatever needs space returns ENOSPC
	Kill Kind = "kill" // SIGKILL arrives just before the call
)

// A Fault strikes at a call, counted from 0.
type Fault struct {
	Kind Kind
	At   int
}

func (f Fault) String() string { return fmt.Sprint(f.Kind, "@", f.At) }

// A Call is one system call on a file.
type Call struct {
	Name string
	Path string // relative to the watched folder; of a rename or a link, the old name

	effect effect
}

func (c Call) String() string { return c.Name + " " + c.Path }

type effect int

const (
	reads effect = iota
	changes
	takesSpace
)

// Faults returns every fault of a kind that makes a difference to a run with these calls.
func Faults(kind Kind, calls []Call) (faults []Fault) {
	least := map[Kind]effect{Fail: reads, Kill: changes, Full: takesSpace}[kind]
	for i, c := range calls {
		if c.effect >= least {
			faults = append(faults, Fault{kind, i})
		}
	}
	return faults
}

const none = -1

// A signature says which of a system call's arguments name the file.
type signature struct {
	name     string
	fd, path int
	effect   effect
}

// signatures has the older forms too, which SQLite uses. Mapped files are read with no call, and so cannot fail.
var signatures = map[int32]signature{
	unix.SYS_OPEN:       {"open", none, 0, reads},
	unix.SYS_OPENAT:     {"open", 0, 1, reads},
	unix.SYS_READ:       {"read", 0, none, reads},
	unix.SYS_PREAD64:    {"read", 0, none, reads},
	unix.SYS_GETDENTS64: {"list", 0, none, reads},
	unix.SYS_READLINKAT: {"readlink", 0, 1, reads},
	unix.SYS_FLOCK:      {"lock", 0, none, reads},
	unix.SYS_FTRUNCATE:  {"truncate", 0, none, changes},
	unix.SYS_UTIMENSAT:  {"touch", 0, 1, changes},
	unix.SYS_RENAMEAT:   {"rename", 0, 1, changes},
	unix.SYS_UNLINK:     {"remove", none, 0, changes},
	unix.SYS_UNLINKAT:   {"remove", 0, 1, changes},
	unix.SYS_WRITE:      {"write", 0, none, takesSpace},
	unix.SYS_PWRITE64:   {"write", 0, none, takesSpace},
	unix.SYS_FSYNC:      {"sync", 0, none, takesSpace},
	unix.SYS_FDATASYNC:  {"sync", 0, none, takesSpace},
	unix.SYS_MKDIRAT:    {"mkdir", 0, 1, takesSpace},
	unix.SYS_LINKAT:     {"link", 0, 1, takesSpace},
	unix.SYS_SYMLINKAT:  {"symlink", 1, 2, takesSpace},
}
