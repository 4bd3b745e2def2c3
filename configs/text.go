package configs

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxSettingsFile bounds the YAML, key and template files, so that a model named in their place is refused at once.
const maxSettingsFile Size = 1 << 20

// ReadFile reads a text file as [ReadText] does.
func ReadFile(path Path, limit Size) (string, error) {
	f, err := os.Open(string(path))
	if err != nil {
		return "", unreadable(string(path), err)
	}
	defer f.Close()
	return ReadText(f, string(path), limit)
}

// ReadText reads text as people save it: a byte-order mark is obeyed and dropped, and CRLF becomes LF. Errors call the
// source name.
func ReadText(r io.Reader, name string, limit Size) (string, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limit)+1))
	if err != nil {
		return "", unreadable(name, err)
	}
	if Size(len(data)) > limit {
		return "", fmt.Errorf("%s is over the limit of %v; check that it is the file you meant", name, limit)
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil || !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
		return "", fmt.Errorf("%s is not UTF-8 text; save it as UTF-8", name)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

func unreadable(name string, err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	return fmt.Errorf("cannot read %s: %w; check the path and its permissions", name, err)
}

// readKeys reads one key a line, skipping blank lines and comments.
func readKeys(path Path) ([]Key, error) {
	text, err := ReadFile(path, maxSettingsFile)
	if err != nil {
		return nil, err
	}
	var keys []Key
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		if err := checkKey(line); err != nil {
			return nil, fmt.Errorf("%s:%d %w", path, i+1, err)
		}
		keys = append(keys, Key(line))
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no key; write one key a line", path)
	}
	return keys, nil
}
