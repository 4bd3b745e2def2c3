package main_test

import (
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotseat/hotseat/engine/enginetest"
)

// A console is the program on a pseudo-terminal. Its screen is the process's stdout.
type console struct {
	*process
	keyboard, tty *os.File
	prompts       int
}

func (u *user) console(args ...string) *console {
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	must(u.T, err)
	u.Cleanup(func() { keyboard.Close() })
	n, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	must(u.T, err, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	tty, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	must(u.T, err)
	u.Cleanup(func() { tty.Close() })

	cmd := u.command(args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	c := &console{process: u.start(cmd), keyboard: keyboard, tty: tty}
	go io.Copy(&c.stdout, keyboard) //nolint:errcheck // it ends with an error when the terminal closes
	return c
}

// enter waits for the next prompt, which starts by asking the terminal to mark pastes, and types at it.
func (c *console) enter(keys string) {
	c.Helper()
	c.prompts++
	c.await(&c.stdout, "\x1b[?2004h", c.prompts)
	c.press(keys)
}

func (c *console) press(keys string) {
	_, err := c.keyboard.WriteString(keys)
	must(c.T, err)
}

func (c *console) checkRestored() {
	c.Helper()
	state, err := unix.IoctlGetTermios(int(c.tty.Fd()), unix.TCGETS)
	must(c.T, err)
	equal(c.T, "echo and line mode", state.Lflag&(unix.ECHO|unix.ICANON), unix.ECHO|unix.ICANON)
}

func TestTerminalChat(t *testing.T) {
	u := newUser(t)
	u.scripted("m.gguf", "Fine", "\x1b", "]0;owned\a", ".")
	c := u.console("run", "m.gguf", "-c", "128")
	c.enter("\x1b[200~two\rlines\x1b[201~\r")
	c.enter("abandoned\x03")
	c.enter(strings.Repeat("x", 200) + "\r")
	c.enter("again\r")
	c.enter("\x04")
	equal(t, "exit status", c.wait(), 0)
	c.checkRestored()

	screen := c.stdout.String()
	equal(t, "replies", strings.Count(screen, `Fine\x1b]0;owned\a.`), 2)
	equal(t, "the model reached the terminal", strings.Contains(screen, "\x1b]"), false)
	contains(t, screen, "tokens/s", "the context holds 128")
}

func TestCtrlCStopsOnlyTheReply(t *testing.T) {
	u := newUser(t)
	u.script("m.gguf", enginetest.Script{Pieces: []string{"on and "}, Loop: true, Context: 1 << 20})
	c := u.console("run", "m.gguf")
	c.enter("Go\r")
	c.await(&c.stdout, "on and ", 3)
	c.press("\x03")
	c.await(&c.stdout, "[stopped]", 1)
	c.enter("half a li")
	c.await(&c.stdout, "half a li", 1)
	c.signal(syscall.SIGTERM)
	equal(t, "exit status", c.wait(), 130)
	c.checkRestored()
}
