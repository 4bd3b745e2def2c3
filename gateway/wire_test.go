package gateway

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"
)

// A wire is a connection on which a test speaks HTTP itself.
type wire struct {
	net.Conn
	t      testing.TB
	reader *bufio.Reader
}

func (f *fixture) wireOver(c net.Conn) *wire {
	check(f.t, c.SetDeadline(time.Now().Add(patience)))
	f.t.Cleanup(func() { c.Close() })
	return &wire{c, f.t, bufio.NewReader(c)}
}

func (f *fixture) dial() *wire {
	f.t.Helper()
	c, err := net.Dial("tcp", f.addr)
	check(f.t, err)
	return f.wireOver(c)
}

// dialFrom connects through memory, as if from an address.
func (f *fixture) dialFrom(remote net.Addr) *wire {
	client, server := net.Pipe()
	ln := &memoryListener{conns: make(chan net.Conn), closed: make(chan struct{})}
	f.listenOn(ln)
	ln.conns <- disguised{server, remote}
	return f.wireOver(client)
}

func rawPost(path, body string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
}

func (w *wire) send(text string) *wire {
	w.t.Helper()
	_, err := io.WriteString(w, text)
	check(w.t, err)
	return w
}

// drain drops the reply as it comes. A stream that nobody reads is soon paused.
func (w *wire) drain() *wire {
	go func() { _, _ = io.Copy(io.Discard, w.reader) }()
	return w
}

func (w *wire) receive() response {
	w.t.Helper()
	reply, err := http.ReadResponse(w.reader, nil)
	check(w.t, err)
	defer reply.Body.Close()
	return readAll(w.t, reply)
}

// await waits until the reply so far holds the text, and consumes nothing.
func (w *wire) await(text string) {
	w.t.Helper()
	for n := 1; ; n++ {
		seen, err := w.reader.Peek(n)
		check(w.t, err)
		if bytes.HasSuffix(seen, []byte(text)) {
			return
		}
	}
}

// occupy takes the one slot of the endless model, until the wire is closed.
func (f *fixture) occupy() *wire {
	f.t.Helper()
	w := f.dial().send(rawPost(chatPath, `{"model":"endless",`+sayHi+`}`))
	f.awaitSlots("decoding")
	return w
}

// awaitSlots waits until the endless model's requests are in just these states.
func (f *fixture) awaitSlots(states ...string) {
	f.t.Helper()
	eventually(f.t, fmt.Sprint("slots in the states ", states), func() bool {
		status, err := f.pool.Resolve("endless")
		check(f.t, err)
		var got []string
		for _, slot := range status.Slots {
			got = append(got, slot.State)
		}
		slices.Sort(got)
		return slices.Equal(got, states) && status.Active == len(states)
	})
}

type memoryListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func (l *memoryListener) Addr() net.Addr { return &net.UnixAddr{Name: "memory"} }

func (l *memoryListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *memoryListener) Accept() (net.Conn, error) {
	select {
	case c := <-l.conns:
		return c, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

type disguised struct {
	net.Conn
	remote net.Addr
}

func (d disguised) RemoteAddr() net.Addr { return d.remote }
