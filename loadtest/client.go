package loadtest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"
)

// conversationHeader lets a proxy send all the turns of a conversation to one replica.
const conversationHeader = "X-Conversation-Id"

// A client sends a plan's requests.
type client struct {
	plan   *Plan
	base   *url.URL
	http   *http.Client
	chunks atomic.Int64 // received so far
}

func newClient(p *Plan) (*client, error) {
	base, err := p.base()
	if err != nil {
		return nil, err
	}
	c := &client{plan: p, base: base, http: &http.Client{
		Transport: p.Transport,
		// A redirect would be timed as the server's work, and could take the key elsewhere.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	if p.Transport == nil {
		// HTTP/1.1 gives each stream a connection of its own, as separate users would have.
		var protocols http.Protocols
		protocols.SetHTTP1(true)
		c.http.Transport = &http.Transport{
			Proxy: http.ProxyFromEnvironment, MaxIdleConnsPerHost: mostInFlight, DisableCompression: true, Protocols: &protocols,
		}
	}
	return c, nil
}

// Models returns the ids that a plan's server lists for its first tenant.
func Models(ctx context.Context, p Plan) ([]string, error) {
	c, err := newClient(&p)
	if err != nil {
		return nil, err
	}
	defer c.http.CloseIdleConnections()
	r := &request{route: "/models"}
	if len(p.Tenants) > 0 {
		r.tenant = p.Tenants[0]
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	response, err := c.open(ctx, http.MethodGet, r, nil)
	if err != nil {
		return nil, fmt.Errorf("list the models of %s: %w", c.address(), err)
	}
	defer response.Body.Close()
	var list struct{ Data []struct{ ID string } }
	if json.NewDecoder(io.LimitReader(response.Body, 64<<20)).Decode(&list) != nil || len(list.Data) == 0 {
		return nil, fmt.Errorf("%s lists no models", c.address())
	}
	ids := make([]string, len(list.Data))
	for i, model := range list.Data {
		ids[i] = model.ID
	}
	return ids, nil
}

// address is the base URL without what may be secret.
func (c *client) address() string {
	return (&url.URL{Scheme: c.base.Scheme, Host: c.base.Host, Path: c.base.Path}).String()
}

func (c *client) encode(r *request) ([]byte, error) {
	r.body["stream"], r.body["stream_options"] = true, map[string]bool{"include_usage": true}
	maps.Copy(r.body, c.plan.Body)
	maps.DeleteFunc(r.body, func(_ string, value any) bool { return value == nil })
	return json.Marshal(r.body)
}

// send streams one request. Its times count from due or, if that is zero, from when it is ready to be sent.
func (c *client) send(ctx context.Context, r *request, due time.Time) *reply {
	body, err := c.encode(r)
	got := &reply{tenant: r.tenant.Name, model: r.model(), sent: time.Now()}
	got.start = cmp.Or(due, got.sent)
	if c.plan.Timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, c.plan.Timeout)
		defer cancel()
	}
	if err == nil {
		err = c.stream(ctx, r, body, got)
	}
	if err != nil {
		got.end, got.failure = time.Now(), c.classify(ctx, err, r.tenant.Key)
	}
	return got
}

func (c *client) stream(ctx context.Context, r *request, body []byte, got *reply) error {
	response, err := c.open(ctx, http.MethodPost, r, body)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if kind, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")); kind != "text/event-stream" {
		return &failure{badReply, fmt.Sprintf("the reply is %q, not a stream of events", kind)}
	}
	return got.read(response.Body, &c.chunks)
}

// open returns a response of status 200.
func (c *client) open(ctx context.Context, method string, r *request, body []byte) (*http.Response, error) {
	out, err := http.NewRequestWithContext(ctx, method, c.base.JoinPath(r.route).String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	out.Header.Set("Content-Type", "application/json")
	// This sends no header. It lets a request that met a connection as the server was closing it take another.
	out.Header["Idempotency-Key"] = nil
	if r.tenant.Key != "" {
		out.Header.Set("Authorization", "Bearer "+r.tenant.Key)
	}
	if r.conversation != "" {
		out.Header.Set(conversationHeader, r.conversation)
	}
	maps.Copy(out.Header, c.plan.Header)
	out.Host = cmp.Or(out.Header.Get("Host"), out.Host)
	response, err := c.http.Do(out)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // without the URL, whose query may hold a secret
	}
	if response.StatusCode != http.StatusOK {
		defer response.Body.Close()
		text, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10))
		return nil, &failure{fmt.Sprint("http_", response.StatusCode), cmp.Or(errorMessage(gjson.GetBytes(text, "error")), string(text), response.Status)}
	}
	return response, nil
}

func errorMessage(e gjson.Result) string { return cmp.Or(e.Get("message").String(), e.String()) }

// The kinds of failure, beside http_ and a status.
const (
	refused     = "connect"
	timedOut    = "timeout"
	cutShort    = "cut_short"
	streamError = "stream_error"
	badReply    = "bad_reply"
	notSent     = "not_sent"
)

// A failure is an error of a known kind.
type failure struct{ kind, message string }

func (f *failure) Error() string { return f.kind + ": " + f.message }

func (c *client) classify(ctx context.Context, err error, key string) *failure {
	f := &failure{cutShort, err.Error()}
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		f = &failure{timedOut, fmt.Sprint("no end after ", c.plan.Timeout)}
	} else if known, ok := errors.AsType[*failure](err); ok {
		f = known
	} else if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		f.kind = refused
	}
	if key != "" { // some servers quote the key that they refuse, and reports get passed around
		f.message = strings.ReplaceAll(f.message, key, "[key]")
	}
	f.message = fmt.Sprintf("%.300s", strings.TrimSpace(f.message))
	return f
}
