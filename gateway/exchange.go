package gateway

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/hotseat/hotseat/auth"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
	"github.com/hotseat/hotseat/gateway/internal/httpd"
)

const (
	// statusClientGone is nginx's status, for the log, of a request whose client left.
	statusClientGone = 499
	// maxRetryAfter is the longest wait that OpenAI's clients obey.
	maxRetryAfter = time.Minute
)

// An exchange is one request and its reply.
type exchange struct {
	*Gateway
	http    *fasthttp.RequestCtx
	route   route
	id      string
	started time.Time
	view    api.Pool // its Caller is nil until the request is let in, and on routes for anyone

	ctx       context.Context // ends when the client leaves
	unwatch   func()
	streaming bool // the reply outlives the handler, and ends the exchange itself

	failure *api.Error
	total   api.Total // of the choices that have finished
	observation
}

func (g *Gateway) begin(ctx *fasthttp.RequestCtx, r route) *exchange {
	x := &exchange{Gateway: g, http: ctx, route: r, id: "req_" + rand.Text(), started: time.Now(), ctx: context.Background(), unwatch: func() {}}
	ctx.Response.Header.Set("X-Request-Id", x.id)
	ctx.Response.Header.Set("Request-Id", x.id) // where Anthropic's clients look
	ctx.Response.Header.Set("X-Content-Type-Options", "nosniff")
	g.guard.shareWithPage(ctx)
	x.beginObservation()
	return x
}

// handle answers every request that could be read.
func (g *Gateway) handle(ctx *fasthttp.RequestCtx) {
	r, rest := g.match(string(ctx.Method()), string(ctx.Path()))
	x := g.begin(ctx, r)
	if err := x.recovering(func() error { return x.answer(rest) }); err != nil {
		x.sendError(err)
	}
	if !x.streaming {
		x.end()
	}
}

// refuseUnread answers a request that was too large, too slow or not HTTP.
func (g *Gateway) refuseUnread(ctx *fasthttp.RequestCtx, refusal *httpd.Refusal) {
	r, _ := g.match(string(ctx.Method()), string(ctx.Path()))
	x := g.begin(ctx, r)
	x.sendError(refusal)
	x.end()
}

func (x *exchange) answer(rest string) error {
	if isPreflight(x.http) {
		return x.guard.answerPreflight(x.http)
	}
	caller, keyed, err := x.guard.admit(x.http, x.route.audience)
	if err != nil {
		return err
	}
	x.view = api.Pool{Pool: x.pool, Caller: caller, Confined: keyed && caller.Scope == auth.User}
	call := &api.Call{Pool: &x.view, Rest: rest, Query: func(name string) string { return string(x.http.QueryArgs().Peek(name)) }}
	var body []byte
	if x.route.audience != anyone {
		if body, err = httpd.Accept(x.http); err != nil {
			return err
		}
	}
	size := len(body)
	if x.route.input == jsonBody {
		if call.Body, err = parseBody(&x.http.Request.Header, body); err != nil {
			return err
		}
	}

	x.ctx, x.unwatch = httpd.Watch(x.http)
	if err := x.beginTicket(); err != nil {
		return err
	}
	reply, err := x.route.handler(x.ctx, call)
	if err != nil {
		return err
	}
	switch reply := reply.(type) {
	case *api.Generation:
		return x.generate(reply, size)
	case *api.Download:
		x.sendFile(reply)
	default:
		x.sendJSON(reply)
	}
	return nil
}

// parseBody ignores Content-Type, since curl -d calls JSON a form.
func parseBody(header *fasthttp.RequestHeader, body []byte) (field.Object, error) {
	if coding := string(header.ContentEncoding()); coding != "" && coding != "identity" {
		return field.Object{}, &api.Error{
			Status: http.StatusUnsupportedMediaType, Code: "unreadable_request",
			Message: fmt.Sprintf("the body has the Content-Encoding %.32q: send it uncompressed", coding),
		}
	}
	return field.Parse(body)
}

// recovering turns a panic in f, which would end the process, into an error.
func (x *exchange) recovering(f func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			httpd.LogPanic(x.log.With("id", x.id), cause)
			err = errors.New("a panic")
		}
	}()
	return f()
}

func (x *exchange) sendJSON(value any) {
	x.sendRates()
	x.http.SetContentType("application/json")
	x.http.Response.SetBodyRaw(append(api.AppendJSON(nil, value), '\n'))
}

func (x *exchange) sendFile(file *api.Download) {
	x.http.SetContentType(file.Type)
	if file.Name != "" {
		x.http.Response.Header.Set("Content-Disposition", "attachment; filename="+file.Name)
	}
	if file.Policy != "" {
		x.http.Response.Header.Set("Content-Security-Policy", file.Policy)
	}
	x.http.Response.SetBodyRaw(file.Body)
}

// fail records how the exchange went wrong.
func (x *exchange) fail(err error) *api.Error {
	if errors.Is(err, context.Canceled) && x.ctx.Err() != nil {
		err = context.Cause(x.ctx)
	}
	switch refusal, refused := errors.AsType[*httpd.Refusal](err); {
	case refused && refusal.Status == http.StatusServiceUnavailable:
		x.failure = api.Unavailable(refusal.Message)
	case refused:
		x.failure = &api.Error{Status: refusal.Status, Code: "unreadable_request", Message: refusal.Message}
	case errors.Is(err, httpd.ErrClientGone):
		x.failure = &api.Error{Status: statusClientGone, Code: "client_gone", Message: err.Error()}
	case errors.Is(err, httpd.ErrShutdown):
		x.failure = api.Unavailable(err.Error() + ": send the request again")
	default:
		if x.failure = api.Classify(err); x.failure.Status == http.StatusInternalServerError {
			x.failure.Message += ": its log has the details under " + x.id
		}
	}
	return x.failure
}

func (x *exchange) sendError(err error) {
	e, header := x.fail(err), &x.http.Response.Header
	header.SetStatusCode(e.Status)
	wait := min(e.RetryAfter, maxRetryAfter)
	if e.Lasting {
		wait = e.RetryAfter
		header.Set("X-Should-Retry", "false") // which OpenAI's and Anthropic's clients obey
	}
	switch {
	case wait > 0:
		header.Set("Retry-After", strconv.Itoa(int(math.Ceil(wait.Seconds()))))
	case e.Status == http.StatusUnauthorized:
		header.Set("WWW-Authenticate", "Bearer")
	case e.Status == http.StatusMethodNotAllowed:
		header.Set("Allow", x.route.method)
	}
	x.sendJSON(x.route.errors.Body(e))
}

// end logs the exchange. Nothing that the client wrote goes into the line, and a refusal's message may quote it.
func (x *exchange) end() {
	x.unwatch()
	x.endTicket()
	level, status := slog.LevelInfo, x.http.Response.StatusCode()
	if x.failure != nil {
		status = x.failure.Status
	}
	x.report(status)
	if status == http.StatusInternalServerError {
		level = slog.LevelError
	} else if x.route.audience == anyone || x.failure == nil && x.route.method == http.MethodGet {
		level = slog.LevelDebug // probes and dashboards poll
	}
	attrs := []any{"id", x.id, "route", x.route.path, "status", status, "took", time.Since(x.started).Round(100 * time.Microsecond)}
	if c := x.view.Caller; c != nil && c.Key != keyless {
		attrs = append(attrs, "tenant", c.Tenant, "key", c.Key)
	}
	if id := x.trace.ID(); id != "" {
		attrs = append(attrs, "trace_id", id)
	}
	if x.record.Model != "" {
		attrs = append(attrs, "model", x.record.Model)
	}
	if f := x.record.Usage; f.PromptTokens > 0 {
		attrs = append(attrs, "prompt_tokens", f.PromptTokens, "cached_tokens", f.CachedTokens, "generated_tokens", f.GeneratedTokens)
	}
	if level == slog.LevelError {
		attrs = append(attrs, "error", x.failure.Cause)
	} else if x.failure != nil {
		attrs = append(attrs, "error", x.failure.Code)
	}
	x.log.Log(context.Background(), level, "request", attrs...)
}
