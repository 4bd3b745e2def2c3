package listen

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

const (
	holdBody    = `{"error":{"message":"The gateway is still fetching its models. Try again shortly.","type":"unavailable_error","param":null,"code":"starting"}}`
	holdTimeout = 5 * time.Second
)

// Hold answers every request with a 503 until release is called, so that health checks do not hang through a long
// download. The listener stays open.
func (l *Listener) Hold() (release func()) {
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go refuse(conn)
		}
	}()
	return func() {
		// These fail only if the listener is closed, which also ends the loop.
		_ = l.socket.SetDeadline(time.Now())
		<-done
		_ = l.socket.SetDeadline(time.Time{})
	}
}

func refuse(conn net.Conn) {
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(holdTimeout))
	// Closing with the request unread would reset the connection and lose the answer.
	request, err := http.ReadRequest(bufio.NewReader(io.LimitReader(conn, 1<<20)))
	if err != nil {
		return
	}
	_, _ = io.Copy(io.Discard, request.Body)
	fmt.Fprintf(conn, "HTTP/1.1 503 Service Unavailable\r\nContent-Type: application/json\r\nContent-Length: %d\r\n"+
		"Retry-After: 5\r\nConnection: close\r\n\r\n%s", len(holdBody), holdBody)
}
