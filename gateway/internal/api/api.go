// Package api is what the gateway and its dialects share. A dialect is a set of [Handler] functions that never see a
// connection: each reads a [Call], and returns either a value to send as JSON or a [Generation] for the gateway to run.
package api

import (
	"context"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
	"github.com/hotseat/hotseat/pool"
)

// A Handler answers a call with a value to send as JSON, or with a *[Generation].
type Handler func(ctx context.Context, c *Call) (any, error)

// A Call is a request that has been let in.
type Call struct {
	Pool  *pool.Pool
	Body  field.Object // of a route that takes one
	Query func(name string) string
	Rest  string // what the * of the route's path matched
}

// A Generation asks the gateway to lease a model, run a request and send its reply.
type Generation struct {
	Model   string
	Request engine.Request
	Stream  bool
	// Translate is called once the request has been accepted.
	Translate func(Lease) Translator
}

// A Lease says which model answers a request, and how long it took to get it.
type Lease struct {
	Model               string
	QueueTime, LoadTime time.Duration
}

// A Translator words one reply in a dialect. The gateway calls one of its methods, never both.
type Translator interface {
	// AppendEvent appends the server-sent events that stand for one of the engine's, with whatever opens the stream
	// before the first and closes it after the last. It runs for every token.
	AppendEvent(dst []byte, e engine.Event) []byte
	// Whole returns the value to send for a collected stream.
	Whole(engine.Reply) any
}

// An ErrorShape words failures in a dialect.
type ErrorShape struct {
	Body  func(*Error) any
	Event string // the name of the server-sent event that carries Body once the headers are gone, if it has one
}
