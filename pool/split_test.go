package pool_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/pool"
)

func TestSplitModel(t *testing.T) {
	splitter, dir := testenv.Oracle(t, "llama-gguf-split"), t.TempDir()
	whole := random(t, filepath.Join(dir, "whole.gguf"))
	for _, args := range [][]string{
		{"--split-max-tensors", "8", whole, filepath.Join(dir, "parts")},
		{"--split-max-tensors", "8", "--no-tensor-first-split", whole, filepath.Join(dir, "bare")},
		{"--merge", filepath.Join(dir, "parts-00001-of-00003.gguf"), filepath.Join(dir, "merged.gguf")},
	} {
		if out, err := exec.Command(splitter, args...).CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	p := open(t, pool.Config{}, pool.Source{Path: dir, Options: small})
	wantEqual(t, "models", listed(p, ""), "bare merged parts whole")
	want := signature(t, p, "whole")
	for _, name := range []string{"bare", "merged", "parts"} {
		wantEqual(t, name, signature(t, p, name), want)
		if size := status(t, p, name).Size; size < status(t, p, "whole").Size {
			t.Errorf("%s is charged only %d bytes", name, size)
		}
	}

	last := gguf.Parts(status(t, p, "parts").Path)[2]
	must(t, p.Unload(t.Context(), "parts"))
	must(t, os.Rename(last, last+".away"))
	_, err := p.Acquire(t.Context(), "parts")
	wantError[*pool.LoadError](t, err, "parts-00003-of-00003.gguf, is missing")
	must(t, os.Rename(last+".away", last))
	wantEqual(t, "with the part back", signature(t, p, "parts"), want)
}
