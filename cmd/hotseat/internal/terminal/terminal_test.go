package terminal

import (
	"bufio"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"golang.org/x/term"
	"pgregory.net/rapid"
)

func TestTextSpellsOutWhatATerminalWouldObey(t *testing.T) {
	const in = "é\x1b]0;title\a\u009b2J\b\r\n\t世\x9b"
	if got, want := Text(in), `é\x1b]0;title\a\u009b2J\b`+"\n\t世\ufffd"; got != want {
		t.Errorf("Text = %q, want %q", got, want)
	}
	rapid.Check(t, func(t *rapid.T) {
		line := Line(string(rapid.SliceOf(rapid.Byte()).Draw(t, "bytes")))
		if !utf8.ValidString(line) || strings.ContainsFunc(line, unicode.IsControl) {
			t.Fatalf("Line left %q", line)
		}
	})
}

func TestLoggerWritesOneLineARecord(t *testing.T) {
	var out strings.Builder
	log := NewLogger(&out, slog.LevelInfo, false)
	log.Debug("hidden")
	log.Info("plain")
	log.With("model", "a\x1b\nb").Warn("two\nlines", "n", 3)
	if want := "plain\n" + `warning: two\nlines model="a\x1b\nb" n=3` + "\n"; out.String() != want {
		t.Errorf("logged %q, want %q", out.String(), want)
	}
}

func TestEditorMessages(t *testing.T) {
	paste := func(s string) string { return pasteStart + s + pasteEnd }
	turns := []struct {
		keys, want string
		err        error
	}{
		{"wrld\x1b[D\x1b[D\x1b[Do\r", "world", nil},
		{"\x1b[A!\r", "world!", nil},
		{"see: " + paste("one\rtwo\\\r\n\tthree") + " ok\r", "see: one\ntwo\\\n\tthree ok", nil},
		{paste("whole\n") + "\r", "whole\n", nil},
		{"first\\\rsécond\r", "first\nsécond", nil},
		{"never\\\rmind\x03", "", ErrInterrupted},
		{paste(strings.Repeat("long", 2000)) + "\r", strings.Repeat("long", 2000), nil},
		{"\x04", "", io.EOF},
	}
	var typed strings.Builder
	for _, turn := range turns {
		typed.WriteString(turn.keys)
	}
	e := &Editor{fd: -1, keys: &keyboard{in: bufio.NewReader(strings.NewReader(typed.String())), Writer: io.Discard}}
	e.term = term.NewTerminal(e.keys, firstPrompt)
	for _, turn := range turns {
		if got, err := e.message(); got != turn.want || !errors.Is(err, turn.err) {
			t.Fatalf("typing %.80q gave %.80q, %v; want %.80q, %v", turn.keys, got, err, turn.want, turn.err)
		}
	}
}
