// Package watch reports changes to a few files, without polling. It watches their folders and not the files, so it
// survives editors that save by renaming and the link swaps by which Kubernetes updates a mounted file.
package watch

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

// settle is how long the files must stay as they are before a change is reported, as a save takes several steps.
const settle = 150 * time.Millisecond

// A Watcher watches a set of files.
type Watcher struct {
	folders *fsnotify.Watcher
	timer   *time.Timer

	mu    sync.Mutex
	files map[string]os.FileInfo // as last seen; nil for one that is missing
}

// New returns a watcher of no files, which calls changed on a goroutine of its own.
func New(changed func()) (*Watcher, error) {
	folders, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	w := &Watcher{folders: folders, timer: time.AfterFunc(time.Hour, changed)}
	w.timer.Stop()
	go w.run()
	return w, nil
}

// Set replaces the set of files.
func (w *Watcher) Set(paths []string) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	files := map[string]os.FileInfo{}
	var errs []error
	for _, path := range paths {
		info, known := w.files[path]
		if !known {
			info, _ = os.Stat(path)
		}
		files[path] = info
		errs = append(errs, w.folders.Add(filepath.Dir(path)))
		if target, err := filepath.EvalSymlinks(path); err == nil {
			errs = append(errs, w.folders.Add(filepath.Dir(target)))
		}
	}
	w.files = files
	return errors.Join(errs...)
}

// Close stops the watcher.
func (w *Watcher) Close() error { return w.folders.Close() }

func (w *Watcher) run() {
	defer w.timer.Stop()
	for open := true; open; {
		select {
		case _, open = <-w.folders.Events:
		case _, open = <-w.folders.Errors: // events were lost, and any of them may have mattered
		}
		if w.refresh() {
			w.timer.Reset(settle)
		}
	}
}

// refresh reports whether any file differs from when it was last seen.
func (w *Watcher) refresh() (changed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for path, before := range w.files {
		now, _ := os.Stat(path)
		w.files[path] = now
		changed = changed || !same(before, now)
	}
	return changed
}

func same(a, b os.FileInfo) bool {
	if a == nil || b == nil {
		return a == nil && b == nil
	}
	return os.SameFile(a, b) && a.Size() == b.Size() && a.ModTime().Equal(b.ModTime())
}
