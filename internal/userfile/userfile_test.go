package userfile

import (
	"bytes"
	"errors"
	"io"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func TestEveryWayOfSavingReadsTheSame(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		clean := rapid.StringOf(rapid.RuneFrom([]rune("a \t\né語😀\uFFFD"))).Draw(t, "text")
		ending := rapid.SampledFrom([]string{"\n", "\r\n", "\r"}).Draw(t, "ending")
		saved, err := rapid.SampledFrom([]encoding.Encoding{
			unicode.UTF8, unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		}).Draw(t, "encoding").NewEncoder().String(strings.ReplaceAll(clean, "\n", ending))
		if err != nil {
			t.Fatal(err)
		}
		if got, err := Read(iotest.OneByteReader(strings.NewReader(saved))); string(got) != clean || err != nil {
			t.Fatalf("%q reads as %q, %v", saved, got, err)
		}
	})
}

func TestWhatIsNotTextIsRefusedByLine(t *testing.T) {
	for saved, line := range map[string]string{
		"one\r\ncaf\xe9\r\n": "line 2 ", "a\nb\ncut \xe8\xaa": "line 3 ", "\uFEFFcaf\xe9": "line 1 ", "n\x00o\x00\n\x00": "line 1 has a NUL",
	} {
		if _, err := Decode([]byte(saved)); !errors.Is(err, ErrNotText) || !strings.HasPrefix(err.Error(), line) {
			t.Errorf("%q: %v", saved, err)
		}
	}
	model := bytes.NewReader(bytes.Repeat([]byte("GGUF\x80"), 1<<20))
	if _, err := Read(model); !errors.Is(err, ErrNotText) || model.Len() < 4<<20 {
		t.Errorf("%v, with %d bytes unread", err, model.Len())
	}
	if _, err := Read(iotest.ErrReader(io.ErrClosedPipe)); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed read gave %v", err)
	}
}

func TestExpand(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	for path, want := range map[string]string{"~": home, "~/é x": filepath.Join(home, "é x"), "~x": "~x", "a/~": "a/~", "": ""} {
		if got, err := Expand(path); got != want || err != nil {
			t.Errorf("%q is %q, %v", path, got, err)
		}
	}
}
