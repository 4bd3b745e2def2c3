// Package wholefile writes files that appear whole or not at all, whatever fails and whenever the process is killed.
package wholefile

import (
	"cmp"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
)

var draftName = regexp.MustCompile(`^\.hotseat-[0-9A-Z]+\.partial$`)

// Write has write fill a draft beside path, which then replaces it. Whoever has the old file open keeps it.
// Drafts that killed processes left in that folder are removed first, as they may be as large as a model.
func Write(path string, write func(io.Writer) error) error {
	dir := filepath.Dir(path)
	Sweep(dir)
	draft, err := newDraft(dir)
	if err != nil {
		return withoutPath(err)
	}
	defer os.Remove(draft.Name())
	defer draft.Close()
	if err := write(nameless{draft}); err != nil {
		return err
	}
	if err := draft.Sync(); err != nil {
		return withoutPath(err)
	}
	if err := renameOpen(draft, path); err != nil {
		return withoutPath(err)
	}
	return syncDir(dir)
}

// Rename moves a file that has been synced, so that its new name outlasts a power cut too.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return syncDir(filepath.Dir(to))
}

// Sweep removes the drafts in a folder that no process is writing. One that it cannot remove waits for the next time.
func Sweep(dir string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Type().IsRegular() && draftName.MatchString(entry.Name()) {
			removeUnheld(filepath.Join(dir, entry.Name()))
		}
	}
}

func newDraft(dir string) (*os.File, error) {
	for {
		// Unlike os.CreateTemp, this leaves the permissions to the umask.
		draft, err := os.OpenFile(filepath.Join(dir, ".hotseat-"+rand.Text()+".partial"), os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
		if err != nil {
			return nil, err
		}
		hold(draft)
		if _, err := os.Lstat(draft.Name()); !errors.Is(err, fs.ErrNotExist) {
			return draft, nil
		}
		draft.Close() // another's sweep came before the hold
	}
}

// nameless keeps the draft's name, which would mean nothing to a user, out of errors.
type nameless struct{ draft *os.File }

func (n nameless) Write(p []byte) (int, error) {
	written, err := n.draft.Write(p)
	return written, withoutPath(err)
}

func withoutPath(err error) error { return cmp.Or(errors.Unwrap(err), err) }
