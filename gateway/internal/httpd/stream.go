package httpd

import (
	"errors"
	"io"

	"github.com/valyala/fasthttp"
)

// Stream makes the reply's body whatever write writes. The headers go out first, and each Write is sent at once. After
// write has ended, or if it cannot start, done is called.
func Stream(ctx *fasthttp.RequestCtx, write func(io.Writer) error, done func()) {
	if ctx.Request.Header.IsHTTP11() {
		ctx.Response.ImmediateHeaderFlush = true
		ctx.SetBodyStream(&body{write: write, done: done}, -1)
		return
	}

	// fasthttp would send chunks even to HTTP/1.0, which nginx speaks by default. There, closing ends the body.
	c := connOf(ctx)
	defer c.Close()
	defer done()
	ctx.SetConnectionClose()
	if _, err := c.Write(ctx.Response.Header.Header()); err == nil {
		_ = write(c) // the connection closes either way
	}
}

// A body writes straight into the connection's buffer, from the connection's goroutine. fasthttp's own stream writer
// would put a second goroutine, a pipe and two copies in the way of every token.
type body struct {
	write func(io.Writer) error
	done  func()
}

var _ fasthttp.BodyWriterTo = (*body)(nil)

func (b *body) SupportsBodyWriteTo() bool { return true }

func (b *body) WriteTo(w io.Writer) (int64, error) { return 0, b.write(w) }

func (b *body) Read([]byte) (int, error) { return 0, errors.ErrUnsupported }

func (b *body) Close() error {
	b.done()
	return nil
}
