package gateway

import (
	"net/http"

	"github.com/valyala/fasthttp"
)

const exposedHeaders = "X-Request-Id, Request-Id, Retry-After, X-Should-Retry, X-Ratelimit-Limit-Requests, X-Ratelimit-Limit-Tokens, " +
	"X-Ratelimit-Remaining-Requests, X-Ratelimit-Remaining-Tokens, X-Ratelimit-Reset-Requests, X-Ratelimit-Reset-Tokens"

// shareWithPage lets an admitted page read the reply, refusals included.
func (g guard) shareWithPage(ctx *fasthttp.RequestCtx) {
	if len(g.origins) == 0 {
		return
	}
	reply := &ctx.Response.Header
	reply.Set("Vary", "Origin")
	if origin := string(ctx.Request.Header.Peek("Origin")); origin != "" && g.admitsOrigin(origin) {
		reply.Set("Access-Control-Allow-Origin", origin)
		reply.Set("Access-Control-Expose-Headers", exposedHeaders)
	}
}

func isPreflight(ctx *fasthttp.RequestCtx) bool {
	return ctx.IsOptions() && len(ctx.Request.Header.Peek("Origin")) > 0
}

// answerPreflight tells a browser whether its page may send a request. A preflight never carries a key.
func (g guard) answerPreflight(ctx *fasthttp.RequestCtx) error {
	if err := g.admitPage(ctx); err != nil {
		return err
	}
	reply := &ctx.Response.Header
	reply.SetStatusCode(http.StatusNoContent)
	reply.Set("Access-Control-Allow-Methods", "GET, POST, DELETE")
	reply.SetBytesV("Access-Control-Allow-Headers", ctx.Request.Header.Peek("Access-Control-Request-Headers"))
	reply.Set("Access-Control-Allow-Private-Network", "true")
	reply.Set("Access-Control-Max-Age", "600")
	return nil
}
