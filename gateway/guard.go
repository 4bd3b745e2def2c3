package gateway

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/hotseat/hotseat/gateway/internal/api"
)

// A guard decides who gets in.
type guard struct {
	userKeys, remoteKeys keyring
	noAuth               bool
	origins              []string
}

func newGuard(c Config) guard {
	g := guard{userKeys: newKeyring(c.APIKeys...), noAuth: c.NoAuth}
	if c.RemoteKey != "" {
		g.remoteKeys = newKeyring(c.RemoteKey)
	}
	for _, origin := range c.CORSOrigins {
		g.origins = append(g.origins, strings.ToLower(strings.TrimSuffix(origin, "/")))
	}
	return g
}

// admit returns why a request may not use a route, or nil.
func (g guard) admit(ctx *fasthttp.RequestCtx, to audience) error {
	header := &ctx.Request.Header
	switch {
	case to == anyone || g.userKeys.opens(header):
		return nil
	case len(g.userKeys) > 0:
		return unauthorized("this server needs an API key, and none that it knows was sent")
	case to == admins:
		return forbidden("/admin/ needs an API key that the user has set: start the server with --api-key")
	case g.remoteKeys.opens(header):
		return nil
	}
	if err := g.admitPage(ctx); err != nil || g.noAuth {
		return err
	}
	reason := whyNotLocal(ctx)
	switch {
	case reason == "":
		return nil
	case len(g.remoteKeys) > 0:
		return unauthorized(reason + ", so it needs the API key that the server printed when it first started")
	default:
		return forbidden(reason + ", and with no API key set only local callers get in: call localhost directly, or start the server with --api-key")
	}
}

func unauthorized(cause string) error {
	return &api.Error{Status: http.StatusUnauthorized, Code: "invalid_api_key", Message: cause + `: send it as "Authorization: Bearer KEY"`}
}

func forbidden(message string) error {
	return &api.Error{Status: http.StatusForbidden, Code: "forbidden", Message: message}
}

// admitPage refuses what a browser sends on behalf of a page that is neither the gateway's own nor admitted.
func (g guard) admitPage(ctx *fasthttp.RequestCtx) error {
	origin := string(ctx.Request.Header.Peek("Origin"))
	if origin == "" {
		// Browsers send no Origin when a page embeds or links to a URL.
		site := string(ctx.Request.Header.Peek("Sec-Fetch-Site"))
		if site == "" || site == "none" || site == "same-origin" || g.admitsOrigin("*") {
			return nil
		}
		return forbidden("another site's web page may not call this server: have it use fetch, and start the server with --cors-origin and the page's origin")
	}
	if g.admitsOrigin(origin) || isOwnOrigin(origin, string(ctx.Host())) {
		return nil
	}
	return forbidden(fmt.Sprintf("the web page at %.100q may not call this server: admit it with --cors-origin", origin))
}

// isOwnOrigin reports whether a page came from the gateway itself. A domain proves nothing: its owner can point it here.
func isOwnOrigin(origin, host string) bool {
	_, originHost, _ := strings.Cut(origin, "://")
	_, err := netip.ParseAddr(hostname(host))
	return host != "" && strings.EqualFold(originHost, host) && (err == nil || isLocalHost(host))
}

func hostname(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

func (g guard) admitsOrigin(origin string) bool {
	return slices.Contains(g.origins, "*") || slices.Contains(g.origins, strings.ToLower(origin))
}

// whyNotLocal returns "" for a request from a program on this machine that meant to call this machine. A proxy's come from
// loopback too, and so do those of a page whose domain has been pointed at 127.0.0.1.
func whyNotLocal(ctx *fasthttp.RequestCtx) string {
	if !isLocalAddr(ctx.RemoteAddr()) {
		return "the request comes from another machine"
	}
	if host := string(ctx.Host()); !isLocalHost(host) {
		return fmt.Sprintf("the request's Host is %.100q, not localhost", host)
	}
	for name := range ctx.Request.Header.All() {
		if isForwardingHeader(string(name)) {
			return fmt.Sprintf("the request came through a proxy (it has the header %.100q)", name)
		}
	}
	return ""
}

func isLocalAddr(addr net.Addr) bool {
	switch addr := addr.(type) {
	case *net.UnixAddr:
		return true
	case *net.TCPAddr:
		return addr.IP.IsLoopback()
	default:
		return false
	}
}

func isLocalHost(host string) bool {
	name := hostname(host)
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Unmap().IsLoopback()
	}
	// Browsers always send a Host, so only a program can leave it out.
	return host == "" || name == "localhost" || strings.HasSuffix(name, ".localhost")
}

func isForwardingHeader(name string) bool {
	switch name = strings.ToLower(name); name {
	case "forwarded", "via", "x-real-ip", "x-client-ip", "true-client-ip", "cf-connecting-ip":
		return true
	default:
		return strings.HasPrefix(name, "x-forwarded-")
	}
}

// A keyring holds the digests of keys, which have one length and so compare in constant time.
type keyring [][sha256.Size]byte

func newKeyring(keys ...string) keyring {
	ring := make(keyring, len(keys))
	for i, key := range keys {
		ring[i] = sha256.Sum256([]byte(strings.TrimSpace(key)))
	}
	return ring
}

// opens reports whether the request carries one of the keys, as OpenAI's or Anthropic's clients send it.
func (k keyring) opens(header *fasthttp.RequestHeader) bool {
	scheme, bearer, _ := bytes.Cut(header.Peek("Authorization"), []byte(" "))
	return bytes.EqualFold(scheme, []byte("Bearer")) && k.holds(bearer) || k.holds(header.Peek("X-Api-Key"))
}

func (k keyring) holds(key []byte) bool {
	key = bytes.TrimSpace(key)
	digest, matches := sha256.Sum256(key), 0
	for i := range k {
		matches |= subtle.ConstantTimeCompare(k[i][:], digest[:])
	}
	return matches == 1 && len(key) > 0
}
