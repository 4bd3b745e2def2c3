package hub

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

func TestRemoveKeepsWhatOtherModelsNeed(t *testing.T) {
	f := newFixture(t)
	for _, name := range []string{hfRepo, hfRepo + ":F16", ggufRepo + ":Q8_0", ggufRepo + ":F16"} {
		f.pull(name)
	}
	wantError(t, f.Remove(ggufRepo), "choose one of Acme/Tiny-GGUF:Q8_0, Acme/Tiny-GGUF:F16")
	must(t, f.Remove(hfRepo))
	must(t, f.Remove("acme/tiny-gguf:f16"))
	f.wantList("Acme/Tiny-GGUF:Q8_0, Acme/Tiny:F16")

	f.hub.Requests()
	f.pull(hfRepo + ":BF16")
	f.wantFile(ggufRepo+":Q8_0", "tiny-Q8_0.gguf")
	f.wantNoRequests()

	for _, name := range []string{hfRepo + ":F16", hfRepo, ggufRepo} {
		must(t, f.Remove(name))
	}
	f.wantNothingKept()
	if err := f.Remove(hfRepo); !errors.Is(err, ErrNotFound) {
		t.Errorf("removing it twice: %v", err)
	}
}

func TestRemoveLeavesOtherToolsFiles(t *testing.T) {
	f := newFixture(t)
	other := f.stranger()
	other.pull(ggufRepo + ":Q8_0")
	other.pull(hfRepo)
	wantError(t, f.Remove(ggufRepo+":Q8_0"), "another tool fetched")
	f.pull(ggufRepo)
	f.pull(hfRepo)

	// At a new commit, the other tool links to a blob that we downloaded.
	f.hub.Add(ggufRepo, hubtest.Repo{Files: map[string][]byte{"renamed.gguf": f.files[q4File]}})
	other.wantFile(ggufRepo+":renamed", q4File)

	must(t, f.Remove(ggufRepo))
	must(t, f.Remove(hfRepo))
	f.wantList("Acme/Tiny-GGUF:Q8_0 (foreign), Acme/Tiny-GGUF:renamed (foreign)")
	f.hub.Requests()
	other.wantFile(ggufRepo+":renamed", q4File)
	other.pull(hfRepo + ":F16")
	f.wantNoRequests()
}

func TestRemoveLeavesAFileThatAnotherToolFetchedAgain(t *testing.T) {
	f := newFixture(t)
	blob, err := filepath.EvalSymlinks(f.pull(ggufRepo).Path)
	must(t, err)
	must(t, os.Chtimes(blob, time.Time{}, time.Now().Add(time.Hour)))
	_ = f.Remove(ggufRepo) // refused where the blob is the snapshot's file itself
	if !exists(blob) {
		t.Error("deleted")
	}
}

func TestRemoveUnfinishedPull(t *testing.T) {
	f := newFixture(t)
	f.interrupt(hfRepo, func() { wantError(t, f.Remove(hfRepo), "is running") })
	f.wantList("")
	must(t, f.Remove(hfRepo))
	f.wantNothingKept()
}
