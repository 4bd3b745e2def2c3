package gateway

import (
	"io"
	"sync"
	"time"
)

// ping is a comment with no blank line after it: that would make an empty event, which some clients parse as JSON.
const ping = ": ping\n"

// An eventWriter writes server-sent events, and pings in each interval that has had none.
type eventWriter struct {
	mu     sync.Mutex
	w      io.Writer
	timer  *time.Timer
	spoke  bool // since the timer last fired
	closed bool
	err    error
}

func newEventWriter(w io.Writer, interval time.Duration) *eventWriter {
	e := &eventWriter{w: w}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.timer = time.AfterFunc(interval, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		if e.closed || e.err != nil {
			return
		}
		if !e.spoke {
			_, e.err = io.WriteString(e.w, ping)
		}
		e.spoke = false
		e.timer.Reset(interval)
	})
	return e
}

// send writes whole events. After one failure it writes no more.
func (e *eventWriter) send(events []byte) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.err == nil && len(events) > 0 {
		e.spoke = true
		_, e.err = e.w.Write(events)
	}
	return e.err
}

// close ends the pings and returns the first failure.
func (e *eventWriter) close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	e.timer.Stop()
	return e.err
}
