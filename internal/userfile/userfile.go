// Package userfile reads text files as people save them, and paths as they type them.
package userfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrNotText is the error of reading what is binary, or text in an encoding that would have to be guessed.
var ErrNotText = errors.New("is not UTF-8 text; save it as UTF-8")

// Read returns text as UTF-8: a byte-order mark is obeyed and dropped, and every line ends in LF. It stops at the first
// byte that is not UTF-8, so a model named in a text file's place is refused at once.
func Read(r io.Reader) ([]byte, error) {
	text, err := io.ReadAll(transform.NewReader(r, transform.Chain(unicode.BOMOverride(transform.Nop), encoding.UTF8Validator)))
	if bytes.ContainsRune(text, '\r') {
		text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	before, _, hasNUL := bytes.Cut(text, []byte{0})
	switch line := 1 + bytes.Count(before, []byte("\n")); {
	case hasNUL:
		return nil, fmt.Errorf("line %d has a NUL byte, so it %w", line, ErrNotText)
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("line %d %w", line, ErrNotText)
	}
	return text, err
}

// Decode is [Read] for text in memory.
func Decode(saved []byte) ([]byte, error) { return Read(bytes.NewReader(saved)) }

// ReadFile is [Read] for a file. Its errors name the file.
func ReadFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := Read(f)
	if errors.Is(err, ErrNotText) {
		err = &fs.PathError{Op: "read", Path: path, Err: err}
	}
	return text, err
}

// Expand replaces a leading ~ with the home folder. Shells leave it after an equals sign or in quotes, and
// configuration files, service files and Windows always do.
func Expand(path string) (string, error) {
	rest, ok := strings.CutPrefix(path, "~")
	if !ok || rest != "" && !os.IsPathSeparator(rest[0]) {
		return path, nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("starts with ~, but %w; write the path in full", err)
	}
	return filepath.Join(home, rest), nil
}
