package gateway

import (
	"io"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/httpd"
	"github.com/hotseat/hotseat/pool"
)

// A run is a generation's hold on a model.
type run struct {
	lease      *pool.Lease
	stream     *engine.Stream
	translator api.Translator
}

// start leases the model and submits the request. Whatever can be refused is refused here.
func (r *run) start(x *exchange, job *api.Generation) (err error) {
	if r.lease, err = x.pool.Acquire(x.ctx, job.Model); err != nil {
		return err
	}
	x.model = r.lease.ID()
	if r.stream, err = r.lease.Model().Generate(x.ctx, job.Request); err != nil {
		return err
	}
	r.translator = job.Translate(api.Lease{Model: x.model, QueueTime: r.lease.QueueTime(), LoadTime: r.lease.LoadTime()})
	return nil
}

// close lets go of whatever start got.
func (r *run) close() {
	if r.stream != nil {
		r.stream.Close()
	}
	if r.lease != nil {
		r.lease.Release()
	}
	*r = run{}
}

func (x *exchange) sendWhole(job *api.Generation) error {
	var r run
	defer r.close()
	if err := r.start(x, job); err != nil {
		return err
	}
	reply, err := r.stream.Collect()
	if err != nil {
		return err
	}
	x.finish = &reply.Finish
	x.sendJSON(r.translator.Whole(reply))
	return nil
}

// sendStream holds the headers back until the request is accepted, so that a refusal has its status. Only a long wait
// for the model makes it send them sooner, since it cannot ping without them.
func (x *exchange) sendStream(job *api.Generation) error {
	var (
		r       run
		refusal error
		started = make(chan struct{})
	)
	go func() {
		defer close(started)
		refusal = x.recovering(func() error { return r.start(x, job) })
	}()
	select {
	case <-started:
		if refusal != nil {
			r.close()
			return refusal
		}
	case <-time.After(x.limits.headerPatience):
	}

	write := func(w io.Writer) error {
		events := newEventWriter(w, x.limits.pingInterval)
		err := x.recovering(func() error {
			if <-started; refusal != nil {
				return refusal
			}
			return x.relay(&r, events)
		})
		r.close()
		if err != nil {
			_ = events.send(api.AppendEvent(nil, x.route.errors.Event, x.route.errors.Body(x.fail(err)))) // close reports it
		}
		return events.close()
	}
	done := func() {
		x.unwatch() // which also cancels a start that is still waiting
		<-started
		r.close()
		x.end()
	}
	x.streaming = true
	x.http.SetContentType("text/event-stream")
	x.http.Response.Header.Set("Cache-Control", "no-cache")
	x.http.Response.Header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	httpd.Stream(x.http, write, done)
	return nil
}

// relay sends each of the engine's events with one write, from one buffer.
func (x *exchange) relay(r *run, events *eventWriter) error {
	buffer := make([]byte, 0, 1024)
	for event, err := range r.stream.Events() {
		if err != nil {
			return err
		}
		x.finish = event.Finish
		buffer = r.translator.AppendEvent(buffer[:0], event)
		if events.send(buffer) != nil {
			return httpd.ErrClientGone
		}
	}
	return nil
}
