package httpd

import (
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/valyala/fasthttp"
)

// Limits bound what clients can take.
type Limits struct {
	HeaderBytes, BodyBytes int // of one request

	Requests   int // that are accepted and have not ended
	HeldBytes  int // by those together, beyond the freeBytes of each
	SpareConns int // connections with no accepted request. One more closes the oldest

	Read  time.Duration // to send one whole request
	Write time.Duration // to accept each piece of a reply
	Idle  time.Duration // between requests on a connection
}

// freeBytes is what a request may hold whatever the others do, so that large ones cannot keep small ones out.
const freeBytes = 64 << 10

// A Refusal is the error of a request that is past a limit, or is not HTTP.
type Refusal struct {
	Status  int
	Message string
}

func (r *Refusal) Error() string { return r.Message }

func refusal(status int, format string, args ...any) *Refusal {
	return &Refusal{status, fmt.Sprintf(format, args...)}
}

func (l Limits) explain(err error) *Refusal {
	if _, ok := errors.AsType[*fasthttp.ErrSmallBuffer](err); ok {
		return refusal(fasthttp.StatusRequestHeaderFieldsTooLarge, "the request's headers are over the limit of %d bytes: send fewer or shorter ones", l.HeaderBytes)
	}
	if errors.Is(err, fasthttp.ErrBodyTooLarge) {
		return refusal(fasthttp.StatusRequestEntityTooLarge, "the request's body is over the limit of %d bytes: send a shorter one", l.BodyBytes)
	}
	if isTimeout(err) {
		return refusal(fasthttp.StatusRequestTimeout, "the request did not arrive within the limit of %v: send it again", l.Read)
	}
	return refusal(fasthttp.StatusBadRequest, "the request is not valid HTTP/1.1: check that the client's URL has the scheme (http or https) that this server speaks")
}

func isTimeout(err error) bool {
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// Accept counts in a request whose sender is known, and returns its body or a [*Refusal]. Until then, a request holds
// no more memory than its headers, and its connection may be closed to make room for another.
func Accept(ctx *fasthttp.RequestCtx) ([]byte, error) {
	c := connOf(ctx)
	if err := c.server.accept(c); err != nil || !c.unread {
		return nil, err
	}
	body, err := readBody(ctx, c.server.limits)
	c.unread = err != nil
	return body, err
}

const chunked = -1 // as a Content-Length

func hasBody(ctx *fasthttp.RequestCtx) bool {
	length := ctx.Request.Header.ContentLength()
	return length > 0 || length == chunked
}

// readBody takes memory as the bytes arrive, since announcing a large body costs its sender nothing.
func readBody(ctx *fasthttp.RequestCtx, l Limits) (body []byte, err error) {
	length := ctx.Request.Header.ContentLength()
	if length > l.BodyBytes {
		return nil, l.explain(fasthttp.ErrBodyTooLarge)
	}
	most := length
	if length == chunked {
		most = l.BodyBytes + 1
	}
	for room := 0; len(body) < most && err == nil; {
		if len(body) == room {
			more := min(max(room, freeBytes), most-room)
			if err := Hold(ctx, more); err != nil {
				return nil, err
			}
			body, room = slices.Grow(body, more), room+more
		}
		var n int
		n, err = ctx.RequestBodyStream().Read(body[len(body):room])
		body = body[:len(body)+n]
	}
	switch {
	case len(body) > l.BodyBytes:
		return nil, l.explain(fasthttp.ErrBodyTooLarge)
	case err != nil && !errors.Is(err, io.EOF), len(body) < length:
		return nil, l.explain(err)
	}
	return body, nil
}

// Hold counts more memory as an accepted request's until its reply has been sent, or returns a [*Refusal].
func Hold(ctx *fasthttp.RequestCtx, bytes int) error {
	c := connOf(ctx)
	s := c.server
	s.mu.Lock()
	defer s.mu.Unlock()
	more, limit := counted(c.held+bytes)-counted(c.held), s.limits.HeldBytes
	switch {
	case counted(c.held)+more > limit:
		return refusal(fasthttp.StatusRequestEntityTooLarge,
			"the request would hold %d bytes with a copy for each choice, and the limit is %d: ask for fewer at once", c.held+bytes, limit)
	case s.held+more > limit:
		return refusal(fasthttp.StatusServiceUnavailable, "the requests in flight are at their limit of %d bytes together: send this one again", limit)
	}
	c.held, s.held = c.held+bytes, s.held+more
	return nil
}

func counted(held int) int { return max(held-freeBytes, 0) }

func (s *Server) accept(c *conn) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case c.hungUp.Load():
		return ErrClientGone
	case s.accepted == s.limits.Requests:
		return refusal(fasthttp.StatusServiceUnavailable, "the server is at its limit of %d requests at once: send this one again", s.limits.Requests)
	}
	s.release(c, false)
	c.accepted = true
	s.accepted++
	return nil
}

// release gives back what a connection's request held, and makes the connection the newest spare one, or none. It needs
// the lock.
func (s *Server) release(c *conn, spare bool) {
	if c.accepted {
		s.accepted--
	}
	if c.spare != nil {
		s.spare.Remove(c.spare)
	}
	s.held -= counted(c.held)
	c.accepted, c.spare, c.held = false, nil, 0
	if !spare {
		return
	}
	if c.spare = s.spare.PushBack(c); s.spare.Len() > s.limits.SpareConns {
		oldest := s.spare.Front().Value.(*conn)
		s.release(oldest, false)
		s.hangUp(oldest)
	}
}
