package remotekey_test

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/remotekey"
)

func TestOnePrivateKeyIsMade(t *testing.T) {
	home := filepath.Join(t.TempDir(), "new")
	keys := make([]string, 8)
	var makers atomic.Int32
	var group sync.WaitGroup
	for i := range keys {
		group.Go(func() {
			key, made, err := remotekey.Load(home)
			if keys[i] = key; err != nil {
				t.Error(err)
			} else if made {
				makers.Add(1)
			}
		})
	}
	group.Wait()
	for _, key := range keys {
		if key != keys[0] || len(key) < 26 || makers.Load() != 1 {
			t.Fatalf("%d callers made a key, and they got %q", makers.Load(), keys)
		}
	}
	if other, _, _ := remotekey.Load(t.TempDir()); other == keys[0] {
		t.Error("two folders got the same key")
	}
	files, _ := os.ReadDir(home)
	info, err := os.Stat(remotekey.Path(home))
	if err != nil || len(files) != 1 || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("the folder holds %v; the key's file is %v, %v", files, info, err)
	}
}

func TestStoredFormats(t *testing.T) {
	for content, want := range map[string]string{
		`{"version":1,"key":"hs-FIRST"}`: "hs-FIRST",
		`{"version":2,"key":{}}`:         "from a newer release",
		`{"version":1,"key":""}`:         "is damaged",
		``:                               "is damaged",
	} {
		home := t.TempDir()
		if err := os.WriteFile(remotekey.Path(home), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		got, made, err := remotekey.Load(home)
		if err != nil {
			got = err.Error()
		}
		if kept, _ := os.ReadFile(remotekey.Path(home)); made || !strings.Contains(got, want) || string(kept) != content {
			t.Errorf("%q gave %q and became %q; want %q", content, got, kept, want)
		}
	}
}
