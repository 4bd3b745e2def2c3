package pool

import (
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"syscall"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/pool/internal/policy"
)

// An entry is one id of the catalog: a path with its settings, and what is known of the file there.
type entry struct {
	Source      // without Aliases and Preload, which may change while the entry stays
	named  bool // a source names the file itself

	checking       sync.Mutex // held while the file is looked at, so that concurrent requests examine it once
	decided        bool       // under checking: the verdict on seen will stand until the file changes
	seenCompanions string     // under checking: or until its draft model or an adapter does
	seenOutlook    outlook    // under checking: or what the devices have for it

	// These are under Pool.mu.
	seen    gguf.Identity // the file at the last look
	err     error         // why that file cannot be served
	facts   *facts        // of the last file that could
	loadErr error         // why the last load failed
	version *version
	// reserved is whether others leave room for it, if pinned. A file that turns up in a pinned folder must first fit.
	reserved bool
}

// refresh brings e up to date with its file, which costs one stat unless that has changed. It reports whether the
// file exists.
func (p *Pool) refresh(e *entry) (exists bool) { return p.refreshIn(e, nil) }

// refreshIn is refresh for a catalog that is yet to be the pool's.
func (p *Pool) refreshIn(e *entry, c *catalog) (exists bool) {
	e.checking.Lock()
	defer e.checking.Unlock()
	identity, err := gguf.Identify(e.Path)
	companions, outlook := e.companions(), p.outlookOf(e, c)
	unchanged := err == nil && identity == e.seen && companions == e.seenCompanions && e.decided
	if unchanged && outlook.equal(e.seenOutlook) {
		return true
	}
	e.seenCompanions, e.seenOutlook = companions, outlook
	if exists = !errors.Is(err, fs.ErrNotExist); !exists {
		err = fmt.Errorf("%w; check the path", err)
	}

	p.mu.Lock()
	wasLoaded := e.loaded()
	replacing := wasLoaded && !unchanged
	p.mu.Unlock()
	var found *facts
	if err == nil {
		found, err = p.examine(e.Source, identity, outlook.taken, replacing)
	}
	var errno syscall.Errno // such as a lack of permission, which can end with the file unchanged
	e.decided = !errors.Is(err, errBeingWritten) && !errors.As(err, &errno)

	p.mu.Lock()
	former := e.err
	if unchanged && err == nil {
		p.move(e, found)
	} else {
		err = p.adopt(e, identity, found, err)
	}
	kept := e.loaded()
	p.settleAndUnlock()

	switch {
	case err == nil && replacing:
		p.log.Info("a model's file was replaced", "model", e.ID)
		if e.Pinned {
			p.preloadLater(e)
		}
	case err == nil && wasLoaded && !kept && e.Pinned && c == nil: // it has moved
		p.preloadLater(e)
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
	survives := e.loaded() && (v.File.(fileKey).private || identity == v.facts.identity ||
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
	if transient(err) {
		return &BusyError{ID: e.ID, Reason: err.Error(), RetryAfter: 5 * retryAfter}
	}
	return &LoadError{ID: e.ID, Err: err}
}

// transient reports whether a failure may end by itself.
func transient(err error) bool {
	return errors.Is(err, errBeingWritten) || errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM)
}
