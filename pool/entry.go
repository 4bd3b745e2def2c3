package pool

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"
	"weak"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/pool/internal/policy"
	"github.com/hotseat/hotseat/pool/internal/system"
)

// An entry is one id of the catalog: a path with its settings, and what is known of the file there.
type entry struct {
	Source      // without the aliases, which may change while the entry stays
	named  bool // a source names the file itself

	checking sync.Mutex // held while the file is looked at, so that concurrent requests examine it once
	decided  bool       // under checking: the verdict on seen will stand until the file changes

	// These are under Pool.mu.
	seen    gguf.Identity // the file at the last look
	err     error         // why that file cannot be served
	facts   *facts        // of the last file that could
	loadErr error         // why the last load failed
	version *version
}

// facts are the few numbers that the catalog keeps of a file.
type facts struct {
	identity gguf.Identity
	info     engine.Info
	derived  int64
	// blueprint saves a load that follows at once from parsing the header again, and costs a listing nothing.
	blueprint weak.Pointer[engine.Blueprint]
}

var (
	errBeingWritten = errors.New("the file is still being written")
	errUnfilled     = errors.New("the file has its full size but its weights are blank; finish copying or downloading it")
)

// refresh brings e up to date with its file, which costs one stat unless that has changed. It reports whether the
// file exists.
func (p *Pool) refresh(e *entry) (exists bool) {
	e.checking.Lock()
	defer e.checking.Unlock()
	identity, err := gguf.Identify(e.Path)
	if err == nil && identity == e.seen && e.decided {
		return true
	}
	exists = !errors.Is(err, fs.ErrNotExist)

	p.mu.Lock()
	replacing := e.loaded()
	p.mu.Unlock()
	var found *facts
	if err == nil {
		found, err = examine(e.Source, identity, replacing)
	}
	var errno syscall.Errno // such as a lack of permission, which can end with the file unchanged
	e.decided = !errors.Is(err, errBeingWritten) && !errors.As(err, &errno)

	p.mu.Lock()
	former := e.err
	err = p.adopt(e, identity, found, err)
	kept := e.loaded()
	p.settleAndUnlock()

	switch {
	case err == nil && replacing:
		p.log.Info("a model's file was replaced", "model", e.ID)
		if e.Pinned {
			p.preloadLater(e)
		}
	case err == nil || former != nil && former.Error() == err.Error() || !exists && !e.named:
	case kept:
		p.log.Warn("cannot serve a model's new file; the loaded one stays", "model", e.ID, "error", err)
	case !e.named || e.facts != nil: // otherwise New or Reload returns the error
		p.log.Warn("cannot serve a model", "model", e.ID, "error", err)
	}
	return exists
}

// adopt makes the file that was found e's own, or records why not. Only a version that is loaded and intact outlives
// a bad file.
func (p *Pool) adopt(e *entry, identity gguf.Identity, found *facts, err error) error {
	v := e.version
	survives := e.loaded() && (v.File.(fileKey).private ||
		identity.Device != v.facts.identity.Device || identity.Inode != v.facts.identity.Inode)
	if err == nil && survives {
		_, err = p.fit(e, found, p.catalog)
	}
	e.seen, e.err, e.loadErr = identity, err, nil
	if err != nil && survives {
		v.Irreplaceable = true
		return err
	}
	p.retire(v)
	if err == nil {
		e.facts = found
	}
	return err
}

// loaded reports whether e has a version that answers.
func (e *entry) loaded() bool { return e.version != nil && e.version.Phase == policy.Loaded }

// working reports whether e.facts describe something that a request can get.
func (e *entry) working() bool { return e.facts != nil && (e.err == nil || e.loaded()) }

// refusal is what a request gets when e cannot be served.
func (e *entry) refusal(err error) error {
	if passing(err) {
		return &BusyError{ID: e.ID, Reason: err.Error(), RetryAfter: 5 * retryAfter}
	}
	return &LoadError{ID: e.ID, Err: err}
}

// passing reports whether a failure may end by itself.
func passing(err error) bool {
	return errors.Is(err, errBeingWritten) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}

// stalledAfter is how long after its last write a file that is still open for writing is judged by its contents.
const stalledAfter = time.Minute

// examine reads a file's header. If the file is to replace a model that works, its tokenizer is tried as well.
func examine(s Source, identity gguf.Identity, thorough bool) (*facts, error) {
	if time.Since(time.Unix(0, identity.Modified)) < stalledAfter && system.OpenForWriting(s.Path) {
		return nil, fmt.Errorf("%s: %w", s.Path, errBeingWritten)
	}
	f, err := gguf.Open(s.Path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	b, err := engine.NewBlueprint(f, s.Options)
	if err == nil && unfilled(f) {
		err = errUnfilled
	}
	if err == nil && thorough {
		_, err = engine.OpenVocabulary(f)
	}
	if err != nil {
		if !strings.Contains(err.Error(), s.Path) {
			err = fmt.Errorf("%s: %w", s.Path, err)
		}
		return nil, err
	}
	return &facts{identity: f.Identity(), info: b.Info(), derived: b.DerivedBytes(), blueprint: weak.Make(b)}, nil
}

// unfilled reports a file that was allocated whole and then filled only in part: its last norm is all zeros, which
// would leave no signal in a real model.
func unfilled(f *gguf.File) bool {
	var last gguf.Tensor
	for _, t := range f.Tensors {
		if strings.HasSuffix(t.Name, "norm.weight") && t.Offset > last.Offset {
			last = t
		}
	}
	file, err := os.Open(f.Path) // not through the mapping, which faults if the file shrinks
	if err != nil {
		return false
	}
	defer file.Close()
	weights := make([]byte, min(last.Size, 4096))
	n, _ := file.ReadAt(weights, last.Offset)
	return n > 0 && bytes.Count(weights, []byte{0}) == n
}
