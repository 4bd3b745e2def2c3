package gguf

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func partMetadata(number, count, tensors int) []Entry {
	return []Entry{{splitNumberKey, uint16(number)}, {splitCountKey, uint16(count)}, {splitTensorsKey, int32(tensors)}}
}

// saveSplit writes the tensors a, b and c in three parts, of which the first has only metadata.
func saveSplit(t *testing.T) []string {
	paths := Parts(filepath.Join(t.TempDir(), "m-00002-of-00003.gguf"))
	must(t, WriteFile(paths[0], append(partMetadata(0, 3, 3), sampleMetadata...), nil))
	must(t, WriteFile(paths[1], partMetadata(1, 3, 3), []TensorSource{counting("a", F32, 4), counting("b", F16, 8, 2)}))
	must(t, WriteFile(paths[2], partMetadata(2, 3, 3), []TensorSource{counting("c", Q8_0, 32, 3)}))
	return paths
}

func TestParts(t *testing.T) {
	if got := Parts("d/m-00002-OF-00002.GGUF"); len(got) != 2 || !strings.EqualFold(got[0], "d/m-00001-of-00002.gguf") || got[1] != "d/m-00002-OF-00002.GGUF" {
		t.Errorf("got %q", got)
	}
	for _, path := range []string{"m.gguf", "m-00003-of-00002.gguf", "m-00000-of-00002.gguf", "m-00001-of-00002.gguf/m.gguf"} {
		if whole, first := Unsplit(path); !slices.Equal(Parts(path), []string{path}) || whole != path || !first {
			t.Errorf("%s is taken for a part", path)
		}
	}
}

func TestSplitReadsAsOneFile(t *testing.T) {
	var want bytes.Buffer
	must(t, Write(&want, sampleMetadata, []TensorSource{counting("a", F32, 4), counting("b", F16, 8, 2), counting("c", Q8_0, 32, 3)}))
	for _, path := range saveSplit(t) {
		f := open(t, path)
		metadata, err := f.Entries()
		must(t, err)
		var tensors []TensorSource
		for _, tensor := range f.Tensors {
			tensors = append(tensors, f.Source(tensor))
		}
		var joined bytes.Buffer
		must(t, Write(&joined, metadata, tensors))
		if !bytes.Equal(joined.Bytes(), want.Bytes()) {
			t.Errorf("a copy of %s differs from the whole model", path)
		}
		if identity, err := Identify(path); err != nil || identity != f.Identity() {
			t.Errorf("identity %v, %v; the open file's is %v", identity, err, f.Identity())
		}
	}
}

func TestSplitFaults(t *testing.T) {
	rewrite := func(metadata []Entry, tensors ...TensorSource) func(string) error {
		return func(path string) error { return WriteFile(path, metadata, tensors) }
	}
	for says, damage := range map[string]func(last string) error{
		"part 3 of 3, m-00003-of-00003.gguf, is missing": os.Remove,
		"m-00003-of-00003.gguf: the file is cut off":     func(path string) error { return os.Truncate(path, 200) },
		"must end in -00003-of-00004.gguf":               rewrite(partMetadata(2, 4, 3), counting("c", F32, 1)),
		"must end in -00002-of-00003.gguf":               rewrite(partMetadata(1, 3, 3), counting("c", F32, 1)),
		"but is not one":                                 rewrite(nil, counting("c", F32, 1)),
		"in an earlier part too":                         rewrite(partMetadata(2, 3, 3), counting("a", F32, 1)),
		"hold 2 tensors of 3":                            rewrite(partMetadata(2, 3, 3)),
	} {
		paths := saveSplit(t)
		before, err := Identify(paths[0])
		must(t, err)
		must(t, damage(paths[2]))
		if _, err := Open(paths[0]); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("want %q, got %v", says, err)
		}
		if after, _ := Identify(paths[0]); after == before {
			t.Errorf("%s: the identity is the same", says)
		}
	}

	paths := saveSplit(t)
	renamed := filepath.Join(filepath.Dir(paths[0]), "m.gguf")
	must(t, os.Rename(paths[0], renamed))
	if _, err := Open(renamed); err == nil || !strings.Contains(err.Error(), "must end in -00001-of-00003.gguf") {
		t.Errorf("a renamed part: %v", err)
	}
	if _, err := Open(filepath.Join(t.TempDir(), "m-00002-of-00002.gguf")); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("no part at all: %v", err)
	}
}

func TestChangedPart(t *testing.T) {
	needsTruncation(t)
	paths := saveSplit(t)
	f := open(t, paths[0])
	must(t, f.Changed())
	must(t, os.Truncate(paths[2], 0))
	err := f.Guard(func() error { return f.Source(f.Tensors[2]).Write(new(bytes.Buffer)) })
	if !errors.Is(err, ErrChanged) {
		t.Errorf("got %v", err)
	}
}
