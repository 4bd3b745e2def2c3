package api

import (
	"errors"
	"testing"
)

func TestLoadFailureNamesNoFolder(t *testing.T) {
	for text, want := range map[string]string{
		"/home/ann/My Models/a.gguf: bad magic":                  "a.gguf: bad magic",
		`open C:\Users\Ann B\a.gguf: denied`:                     "open a.gguf: denied",
		"load the draft model models/small/d.gguf: truncated":    "load the draft model d.gguf: truncated",
		"/m/a.gguf: internal error: index out of range at /x.go": "a.gguf: a fault in the server: its log has the details",
		"needs 3/4 of owner/repo, and -c/--ctx-size is 8":        "needs 3/4 of owner/repo, and -c/--ctx-size is 8",
	} {
		if got := LoadFailure(errors.New(text)); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
