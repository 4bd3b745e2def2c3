package watch_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/watch"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	for _, err := range errs {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// watching returns a function that waits for a report made while the file held the given text.
func watching(t *testing.T, path string) (expect func(text string)) {
	seen := make(chan string, 16)
	w, err := watch.New(func() {
		text, _ := os.ReadFile(path)
		seen <- string(text)
	})
	must(t, err)
	t.Cleanup(func() { w.Close() })
	must(t, w.Set([]string{path}))
	return func(text string) {
		t.Helper()
		for {
			select {
			case got := <-seen:
				if got == text {
					return
				}
			case <-time.After(time.Minute):
				t.Fatalf("the change to %q was not reported", text)
			}
		}
	}
}

func write(path, text string) error { return os.WriteFile(path, []byte(text), 0o600) }

func TestEveryWayOfSaving(t *testing.T) {
	path := filepath.Join(t.TempDir(), "c.yaml")
	must(t, write(path, "old"))
	expect := watching(t, path)

	must(t, write(path, "in place"))
	expect("in place")
	must(t, write(path+".tmp", "renamed over"), os.Rename(path+".tmp", path))
	expect("renamed over")
	must(t, os.Rename(path, path+"~"))
	expect("")
	must(t, write(path, "back again"))
	expect("back again")
}

func TestLinks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making links needs a privilege")
	}
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	must(t, os.Mkdir(at("v1"), 0o700), os.Mkdir(at("v2"), 0o700), write(at("v1/c"), "old"), write(at("v2/c"), "swapped"),
		os.Symlink("v1", at("..data")), os.Symlink("..data/c", at("c")))
	expect := watching(t, at("c"))

	must(t, write(at("v1/c"), "target edited"))
	expect("target edited")
	must(t, os.Symlink("v2", at("next")), os.Rename(at("next"), at("..data")))
	expect("swapped")
}
