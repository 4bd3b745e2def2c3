package gguf

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzParse requires a file to be refused for a known reason, on one line, or else to be readable to its last value and
// to come out of a copy the same.
func FuzzParse(f *testing.F) {
	f.Add(sampleBytes(f))
	f.Add(raw(uint32(2), 1, 0, "t", uint32(0), F32, 0))
	for _, typ := range SupportedTypes() {
		var b bytes.Buffer
		must(f, Write(&b, []Entry{{alignmentKey, uint32(8)}, {"list", []bool{true}}}, []TensorSource{counting("t", typ, typ.BlockLen())}))
		f.Add(b.Bytes())
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, data []byte) {
		checkParse(t, data)
		h, err := parse(data)
		if err != nil {
			known := errors.Is(err, ErrTruncated) || errors.Is(err, ErrNotGGUF) || errors.Is(err, ErrUnsupported) || errors.Is(err, ErrCorrupt)
			if !known || strings.ContainsAny(err.Error(), "\n\x1b") {
				t.Fatalf("%q", err)
			}
			return
		}
		parts, _ := h.Metadata.Int(splitCountKey)
		if alignment, _ := h.Metadata.Int(alignmentKey); parts > 1 || alignment > 1<<12 {
			return // it needs other files, or its copy would be all padding
		}
		copied := readAndCopy(t, dir, data)
		if again := readAndCopy(t, dir, copied); !bytes.Equal(again, copied) {
			t.Fatalf("a copy is\n%q, and its copy\n%q", copied, again)
		}
	})
}

func readAndCopy(t *testing.T, dir string, data []byte) []byte {
	path := filepath.Join(dir, "fuzzed.gguf")
	must(t, os.WriteFile(path, data, 0o600))
	defer os.Remove(path)
	f, err := Open(path)
	must(t, err)
	defer f.Close()
	for key, value := range f.Metadata.values {
		a, isArray := value.(Array)
		texts, areTexts := f.Strings(key)
		floats, areFloats := f.Floats(key)
		ints, areInts := f.Ints(key)
		list, isList := f.Metadata.List(key)
		if areTexts != (isArray && a.element == typeString) || areTexts && texts.Len() != a.Len ||
			areFloats && len(floats) != a.Len || areInts && len(ints) != a.Len || isList && len(list) != a.Len {
			t.Fatalf("%q is %v, and reads as %v, %v, %v and %v", key, value, texts, floats, ints, list)
		}
	}
	var sources []TensorSource
	for _, tensor := range f.Tensors {
		if sources = append(sources, f.Source(tensor)); tensor.Type.Supported() {
			tensor.Type.Decode(make([]float32, tensor.Elements()), f.Data(tensor))
		}
	}
	entries, err := f.Entries()
	must(t, err)
	var b bytes.Buffer
	must(t, Write(&b, entries, sources))
	return b.Bytes()
}

// A KV cache in these types must not make a number of what a damaged model computes.
func TestEncodingKeepsNaN(t *testing.T) {
	for _, typ := range []Type{Q8_0, Q4_0} {
		for at := range smallBlock {
			values, block := make([]float32, smallBlock), make([]byte, typ.BlockBytes())
			values[(at+1)%smallBlock], values[at] = 1, float32(math.NaN())
			typ.Encode(block, values)
			if typ.Decode(values, block); !math.IsNaN(float64(values[at])) {
				t.Fatalf("%v makes %v of NaN at %d", typ, values[at], at)
			}
		}
	}
}
