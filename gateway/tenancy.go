package gateway

import (
	"strconv"
	"time"

	"github.com/hotseat/hotseat/auth"
)

// beginTicket counts a request that gives a model work against its caller's limits.
func (x *exchange) beginTicket() (err error) {
	if x.route.audience == users && x.route.input == jsonBody {
		x.view.Ticket, err = x.view.Caller.Begin(x.ctx)
	}
	return err
}

// endTicket settles the request. It may be called more than once.
func (x *exchange) endTicket() {
	x.view.Ticket.End(x.failure != nil && x.failure.Status == statusClientGone)
}

// sendRates sets OpenAI's headers for the limits of a minute that apply to the request.
func (x *exchange) sendRates() {
	requests, tokens := x.view.Ticket.Rates()
	x.sendRate("requests", requests)
	x.sendRate("tokens", tokens)
}

func (x *exchange) sendRate(of string, r auth.Rate) {
	if header := &x.http.Response.Header; r.Limit > 0 {
		header.Set("X-Ratelimit-Limit-"+of, strconv.FormatInt(r.Limit, 10))
		header.Set("X-Ratelimit-Remaining-"+of, strconv.FormatInt(r.Left, 10))
		header.Set("X-Ratelimit-Reset-"+of, r.Reset.Round(time.Millisecond).String())
	}
}
