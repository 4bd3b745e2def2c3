// Package terminal shows text that strangers wrote without letting it command the terminal, and reads a person's typing.
package terminal

import (
	"io"
	"os"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/term"
)

// Is reports whether a stream is a terminal.
func Is(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(f.Fd()))
}

// Text spells out the characters that a terminal would obey, except newlines and tabs. It drops carriage returns,
// with which a line could overwrite itself.
func Text(s string) string { return escape(strings.ReplaceAll(s, "\r", ""), "\n\t") }

// Line spells out all the characters that a terminal would obey, so that the text stays on one line.
func Line(s string) string { return escape(s, "") }

func escape(s, keep string) string {
	var b strings.Builder
	for _, r := range s { // a byte that is not UTF-8 becomes U+FFFD
		if unicode.IsControl(r) && !strings.ContainsRune(keep, r) {
			quoted := strconv.QuoteRune(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		} else {
			b.WriteRune(r)
		}
	}
	return b.String()
}

// Guard returns a writer that passes text through [Text] if w is a terminal, and else w, so that files and pipes get
// the exact bytes. Each write must hold whole characters.
func Guard(w io.Writer) io.Writer {
	if Is(w) {
		return guard{w}
	}
	return w
}

type guard struct{ w io.Writer }

func (g guard) Write(p []byte) (int, error) {
	if _, err := io.WriteString(g.w, Text(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
