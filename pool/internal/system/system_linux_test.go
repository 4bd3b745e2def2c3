package system

import (
	"os"
	"path/filepath"
	"testing"
)

func TestOpenForWriting(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	writer, err := os.Create(path)
	if err != nil {
		t.Fatal(err)
	}
	reader, err := os.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close()
	if !OpenForWriting(path) {
		t.Error("missed a writer")
	}
	writer.Close()
	if OpenForWriting(path) {
		t.Error("took a reader for a writer")
	}
}
