package terminal

import (
	"bufio"
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/term"
)

// ErrInterrupted is the error of a message that was abandoned with Ctrl-C.
var ErrInterrupted = errors.New("interrupted")

const (
	firstPrompt = "> "
	morePrompt  = ". "

	ctrlC      = 3
	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// An Editor reads messages from a terminal, with line editing and history. A pasted text is one message however many
// lines it has, and a line that ends in a backslash goes on in the next.
type Editor struct {
	fd   int
	keys *keyboard
	term *term.Terminal
}

// NewEditor returns an editor that reads the terminal in and echoes to out.
func NewEditor(in *os.File, out io.Writer) *Editor {
	e := &Editor{fd: int(in.Fd()), keys: &keyboard{in: bufio.NewReader(in), Writer: out}}
	e.term = term.NewTerminal(e.keys, firstPrompt)
	return e
}

// Read returns the next message, [ErrInterrupted] after Ctrl-C, or [io.EOF] after Ctrl-D. The terminal is raw only
// during the call, so at other times Ctrl-C is a signal. Closing stop restores the terminal and returns [io.EOF].
func (e *Editor) Read(stop <-chan struct{}) (string, error) {
	state, err := term.MakeRaw(e.fd)
	if err != nil {
		return "", err
	}
	defer term.Restore(e.fd, state) //nolint:errcheck // nothing more can be done for a terminal that has gone
	e.term.SetBracketedPasteMode(true)
	defer e.term.SetBracketedPasteMode(false)

	var message string
	done := make(chan error, 1)
	go func() {
		var err error
		message, err = e.message()
		done <- err
	}()
	select {
	case err := <-done:
		return message, err
	case <-stop:
		return "", io.EOF
	}
}

func (e *Editor) message() (string, error) {
	var lines []string
	for e.term.SetPrompt(firstPrompt); ; e.term.SetPrompt(morePrompt) {
		if width, height, err := term.GetSize(e.fd); err == nil && width > 0 {
			_ = e.term.SetSize(width, height) // a failed write shows in ReadLine
		}
		line, err := e.term.ReadLine()
		switch {
		case err != nil && !errors.Is(err, term.ErrPasteIndicator):
			return "", err
		case e.keys.interrupted:
			e.keys.interrupted = false
			return "", ErrInterrupted
		case e.keys.pasting:
			lines = append(lines, line)
		case strings.HasSuffix(line, `\`):
			lines = append(lines, strings.TrimSuffix(line, `\`))
		default:
			return strings.Join(append(lines, line), "\n"), nil
		}
	}
}

// A keyboard hands term.Terminal its input a byte at a time, so that when a line ends it knows how: inside a paste,
// by Ctrl-C or by Enter. Terminal takes Ctrl-C for the end of input, and reports only lines that were pasted whole.
type keyboard struct {
	io.Writer
	in *bufio.Reader

	recent               string // the last few bytes
	pasting, interrupted bool
}

func (k *keyboard) Read(p []byte) (int, error) {
	b, err := k.in.ReadByte()
	if err != nil {
		return 0, err
	}
	afterReturn := strings.HasSuffix(k.recent, "\r")
	k.recent = k.recent[max(0, len(k.recent)+1-len(pasteStart)):] + string([]byte{b})
	switch {
	case k.recent == pasteStart || k.recent == pasteEnd:
		k.pasting = k.recent == pasteStart
	case b == '\n' && afterReturn && k.pasting:
		return k.Read(p)
	case b == ctrlC && !k.pasting:
		k.interrupted, b = true, '\r'
	}
	p[0] = b
	return 1, nil
}
