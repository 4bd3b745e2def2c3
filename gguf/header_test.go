package gguf

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// raw lays out a file field by field, so that it can break rules that Write keeps. An int takes 8 bytes.
func raw(fields ...any) []byte {
	b := []byte(magic)
	for _, field := range fields {
		switch v := field.(type) {
		case string:
			b = appendString(b, v)
		case int:
			b = le.AppendUint64(b, uint64(v))
		case uint32:
			b = le.AppendUint32(b, v)
		case Type:
			b = le.AppendUint32(b, uint32(v))
		case valueType:
			b = le.AppendUint32(b, uint32(v))
		}
	}
	return append(b, make([]byte, 256)...)
}

func sampleBytes(t testing.TB) []byte {
	var b bytes.Buffer
	must(t, Write(&b, sampleMetadata, sampleTensors))
	return b.Bytes()
}

func TestBadFiles(t *testing.T) {
	const v3, one, two = uint32(3), uint32(1), uint32(2)
	for _, c := range []struct {
		data []byte
		kind error
		says string
	}{
		{nil, ErrTruncated, "empty"},
		{[]byte("GG"), ErrTruncated, "2 bytes"},
		{[]byte("version https://git-lfs.github.com/spec/v1\r\noid sha256:"), ErrNotGGUF, "git lfs pull"},
		{[]byte("\uFEFF\n<!DOCTYPE html><html>"), ErrNotGGUF, "HTML"},
		{[]byte("\x3c\x00\x00\x00\x00\x00\x00\x00{\"a\":"), ErrNotGGUF, "hotseat convert"},
		{[]byte("PK\x03\x04...."), ErrNotGGUF, "zip"},
		{[]byte("tjgg\x03\x00\x00\x00"), ErrNotGGUF, "GGML"},
		{[]byte("Entry not\n\x1b found"), ErrNotGGUF, `"Entry not\n\x1b found"`},
		{raw(one, 0, 0), ErrUnsupported, "version 1"},
		{raw(uint32(4), 0, 0), ErrUnsupported, "version 4"},
		{raw(v3<<24, 0, 0), ErrUnsupported, "big-endian"},
		{raw(v3, -1, 0), ErrCorrupt, "tensors"},
		{raw(v3, 0, 1<<60), ErrCorrupt, "keys"},
		{raw(v3, 1000, 0), ErrTruncated, "header"},
		{raw(v3, 0, 1, -1), ErrCorrupt, "string"},
		{raw(v3, 0, 1, "", typeUint32, one), ErrCorrupt, "empty"},
		{raw(v3, 0, 1, "k\n", valueType(13)), ErrCorrupt, "value type"},
		{raw(v3, 0, 2, "k", typeUint32, one, "k", typeUint32, one), ErrCorrupt, "twice"},
		{raw(v3, 0, 1, "k", typeArray, typeArray, 1), ErrCorrupt, "array of type"},
		{raw(v3, 0, 1, "k", typeArray, typeUint64, 1<<61), ErrCorrupt, "elements"},
		{raw(v3, 0, 1, "k", typeArray, typeString, 9, 0, 0, 0, 0, 0, 0, 0, 0, -8), ErrTruncated, "header"},
		{raw(v3, 0, 1, alignmentKey, typeUint32, uint32(0)), ErrCorrupt, "power of two"},
		{raw(v3, 0, 1, alignmentKey, typeUint32, uint32(48)), ErrCorrupt, "power of two"},
		{raw(v3, 1, 0, "t", uint32(5)), ErrCorrupt, "5 dimensions"},
		{raw(v3, 1, 0, "t", one, 0, F32, 0), ErrCorrupt, "empty"},
		{raw(v3, 1, 0, "t", one, -4, F32, 0), ErrCorrupt, "too large"},
		{raw(v3, 1, 0, "t", two, 1<<32, 1<<32, F32, 0), ErrCorrupt, "too large"},
		{raw(v3, 1, 0, "t", two, 16, 2, Q8_0, 0), ErrCorrupt, "whole Q8_0 blocks"},
		{raw(v3, 1, 0, "t", one, 32, Type(31), 0), ErrUnsupported, "type 31"},
		{raw(v3, 1, 0, "t", one, 32, Type(1<<31), 0), ErrUnsupported, "unknown type"},
		{raw(v3, 1, 0, "t", one, 4, F32, 4), ErrCorrupt, "multiple of 32"},
		{raw(v3, 1, 0, "t", one, 4, F32, -32), ErrCorrupt, "impossible"},
		{raw(v3, 1, 0, "t", one, 4, F32, 1<<63-32), ErrCorrupt, "impossible"},
		{raw(v3, 1, 0, "t", one, 1000, F32, 0), ErrTruncated, "of 4064 bytes"},
		{raw(v3, 2, 0, "t", one, 4, F32, 0, "t", one, 4, F32, 32), ErrCorrupt, "twice"},
		{raw(v3, 2, 0, "t", one, 4, F32, 32, "u", one, 9, F32, 0), ErrCorrupt, "overlap"},
	} {
		path := filepath.Join(t.TempDir(), "model.gguf")
		must(t, os.WriteFile(path, c.data, 0o600))
		_, err := Open(path)
		if !errors.Is(err, c.kind) {
			t.Errorf("%s: got %v, want %v", c.says, err, c.kind)
			continue
		}
		text, named := strings.CutPrefix(err.Error(), path)
		if !named || !strings.Contains(text, c.says) || !strings.Contains(text, "; ") || strings.ContainsAny(text, "\n\x1b") {
			t.Errorf("want one line with the path, %q and a cure: %q", c.says, err)
		}
	}
	if _, err := Open(t.TempDir()); !errors.Is(err, ErrNotGGUF) || !strings.Contains(err.Error(), "a folder") {
		t.Errorf("a folder: %v", err)
	}
	if _, err := Open(filepath.Join(t.TempDir(), "absent")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("no file: %v", err)
	}
}

func TestVersion2AndScalars(t *testing.T) {
	h, err := parse(raw(uint32(2), 1, 0, "t", uint32(0), F32, 0))
	must(t, err)
	if h.Version != 2 || h.Tensors[0].Size != 4 || h.Tensors[0].Shape[0] != 1 {
		t.Errorf("got %+v", h)
	}
}

func TestEveryPrefixIsTruncated(t *testing.T) {
	data := sampleBytes(t)
	h, err := parse(data)
	must(t, err)
	for n := range h.Tensors[1].Offset + h.Tensors[1].Size {
		if _, err := parse(data[:n:n]); !errors.Is(err, ErrTruncated) {
			t.Fatalf("%d bytes: %v", n, err)
		}
	}
}

// checkParse requires that whatever parse accepts lies inside the file.
func checkParse(t *testing.T, data []byte) {
	h, err := parse(data)
	if err != nil {
		return
	}
	for _, tensor := range h.Tensors {
		if tensor.Offset < 0 || tensor.Size < 1 || tensor.Offset+tensor.Size > int64(len(data)) {
			t.Fatalf("%+v is outside %d bytes", tensor, len(data))
		}
	}
	for key, value := range h.Metadata.values {
		if a, ok := value.(Array); ok && (a.end > len(data) || a.end-a.start < a.Len*valueTypes[a.element].size) {
			t.Fatalf("%q is outside %d bytes", key, len(data))
		}
	}
}

func TestRandomDamage(t *testing.T) {
	r, clean := rand.New(rand.NewPCG(3, 4)), sampleBytes(t)
	for range 20000 {
		data := bytes.Clone(clean)
		for range 1 + r.IntN(3) {
			data[r.IntN(len(data))] = []byte{0, 1, 0x7f, 0x80, 0xff, byte(r.Uint32())}[r.IntN(6)]
		}
		checkParse(t, data)
	}
}
