package gateway

import (
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/hotseat/hotseat/pool"
)

const healthProbe = "GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"

// dialects has a route that generates for each shape of error.
var dialects = []string{chatPath, messagesPath, responsesPath, "/completion"}

// announce returns the head of a request whose body is still to come.
func announce(length int) string {
	return fmt.Sprintf("POST /tokenize HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", length)
}

// stall takes the one slot of the endless model with a reply that nobody reads, and so uses no CPU.
func (f *fixture) stall() *wire {
	f.t.Helper()
	w := f.dialFrom(&net.UnixAddr{}).send(rawPost(chatPath, `{"model":"endless","stream":true,`+sayHi+`}`))
	f.awaitSlots("paused")
	return w
}

func TestQueueTimeoutIsARefusalWithItsStatus(t *testing.T) {
	f := serveWith(t, setup{pool: pool.Config{MaxWait: 20 * time.Millisecond}}, endless(t))
	check(t, f.pool.Load(t.Context(), "endless"))
	holder := f.stall()
	for _, path := range dialects {
		for _, stream := range []bool{false, true} {
			refused := f.post(path, fmt.Sprintf(`{"stream":%t,%s}`, stream, inputFor(path))).is(503)
			refused.says("--queue-timeout of 20ms")
			equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
		}
	}
	f.get("/health").is(200)
	holder.Close()
	f.awaitSlots()
	// Choices that wait for each other are not refused.
	f.post(chatPath, `{"n":32,"max_tokens":32,`+sayHi+`}`).is(200, "choices.#", "32")
}

func TestRequestsAtOnceAreLimited(t *testing.T) {
	f := serveWith(t, setup{tweak: func(l *limits) { l.Requests = 1 }}, endless(t))
	holder := f.stall()
	for _, path := range dialects {
		f.post(path, "{"+inputFor(path)+"}").is(503).says("limit of 1 requests")
	}
	f.get("/health").is(200)
	holder.Close()
	eventually(t, "its place to be free", func() bool { return f.get("/v1/models").status == 200 })
}

func TestSlowSendersGiveWayToNewConnections(t *testing.T) {
	f := serveWith(t, setup{tweak: func(l *limits) { l.SpareConns = 2 }}, endless(t))
	holder := f.occupy()
	oldest := f.dial().send("GET /hea")
	f.dial()
	f.dial().send(healthProbe).receive().is(200)
	if _, err := oldest.reader.ReadByte(); err == nil || strings.Contains(err.Error(), "timeout") {
		t.Errorf("reading the oldest connection: %v", err)
	}
	f.awaitSlots("decoding")
	holder.Close()
}

func TestBodiesShareABudget(t *testing.T) {
	const budget = 1 << 20
	f := serveWith(t, setup{tweak: func(l *limits) { l.HeldBytes = budget }}, greeter(t))
	large := `{"content":"hi"` + strings.Repeat(" ", budget/2) + "}"
	// A write to a pipe ends when the server has read it.
	slow := f.dialFrom(&net.UnixAddr{}).send(announce(budget)).send(" ").send(" ")
	quick := f.dial()
	quick.send(rawPost("/tokenize", large)).receive().is(200) // what is only announced takes no room
	quick.send(healthProbe).receive().is(200)                 // by now that request has given its own back
	slow.send(strings.Repeat(" ", budget-3))
	refused := quick.send(rawPost("/tokenize", large)).receive().is(503)
	refused.says("limit of 1048576 bytes")
	equal(t, "Retry-After", refused.header.Get("Retry-After"), "1")
	f.post(chatPath, "{"+sayHi+"}").is(200) // a small one needs none
	slow.Close()
	eventually(t, "the room to be free", func() bool { return f.post("/tokenize", large).status == 200 })
	for range 4 {
		f.post("/tokenize", large).is(200)
	}
	f.post(chatPath, `{"n":128,`+sayHi+"}").is(413).says("each choice", "limit is 1048576")
}

func TestAStrangersBodyIsNotAwaited(t *testing.T) {
	f := serveWith(t, setup{config: Config{APIKeys: []string{"sesame"}}}, greeter(t))
	w := f.dial().send(announce(30<<20) + "{")
	w.receive().is(401)
	_, err := w.reader.ReadByte()
	equal(t, "reading on", err, io.EOF)
	// Nor is what it does send taken for the next request.
	w = f.dial().send(announce(len(healthProbe)+1) + " " + healthProbe)
	w.receive().is(401)
	_, err = w.reader.ReadByte()
	equal(t, "reading on", err, io.EOF)
}

func TestBodiesArriveInAnyFraming(t *testing.T) {
	f := serve(t, greeter(t))
	const head, body = "POST /tokenize HTTP/1.1\r\nHost: localhost\r\n", `{"content":"hi"}`
	padding := strings.Repeat(" ", 200<<10)
	w := f.dial()
	w.send(fmt.Sprintf(head+"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n%x\r\n%s\r\n0\r\n\r\n", len(padding), padding, len(body), body))
	w.receive().is(200, "tokens", "[104,105]")
	w.send(fmt.Sprintf(head+"Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", len(body))).receive().is(100)
	w.send(body).receive().is(200, "tokens", "[104,105]")
	w.send("GET /v1/models HTTP/1.1\r\nHost: localhost\r\nContent-Length: 2\r\n\r\n{}").receive().is(200)

	check(t, w.send(announce(len(body)+1)+body).Conn.(*net.TCPConn).CloseWrite())
	w.receive().is(400).says("not valid HTTP")
}

func TestDrippingReaderLosesItsSlot(t *testing.T) {
	const limit = 300 * time.Millisecond
	f := serveWith(t, setup{tweak: func(l *limits) { l.Write = limit }}, endless(t))
	w := f.dialFrom(&net.UnixAddr{}).send(rawPost(chatPath, `{"stream":true,`+sayHi+`}`))
	// No single write waits for long.
	var err error
	for buffer := make([]byte, 4096); err == nil; time.Sleep(limit / 10) {
		_, err = w.Read(buffer)
	}
	equal(t, "the stream's end", err, io.EOF)
	f.awaitSlots()
}
