package gateway

import (
	"io"
	"sync"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/httpd"
	"github.com/hotseat/hotseat/pool"
)

// generate runs a job that was read from a body of so many bytes, and sends its reply.
func (x *exchange) generate(job *api.Generation, body int) error {
	x.noteJob(job)
	if err := httpd.Hold(x.http, copiedBytes(job, body)); err != nil {
		return err
	}
	if job.Stream {
		return x.sendStream(job)
	}
	return x.sendWhole(job)
}

// A run is a generation's hold on a model.
type run struct {
	job        *api.Generation
	lease      *pool.Lease
	streams    []*engine.Stream
	translator api.Translator
}

// start returns once the first request has a slot. Whatever can be refused is refused here. The other choices then wait
// for as long as it takes, so that no work is wasted.
func (r *run) start(x *exchange) error {
	if err := r.submit(x); err != nil {
		return err
	}
	err := r.streams[0].AwaitSlot(r.lease.Deadline())
	if err != nil {
		x.noteStreams(r.streams)
	}
	return r.lease.Explain(err)
}

// submit leases the model and queues the requests.
func (r *run) submit(x *exchange) (err error) {
	if r.lease, err = x.view.Acquire(x.ctx, r.job.Model); err != nil {
		return err
	}
	model := r.lease.ID()
	defer func() { x.view.Work.Submitted = time.Now() }()
	for _, request := range r.job.Requests {
		x.view.Assign(x.ctx, model, &request)
		stream, err := r.lease.Model().Generate(x.ctx, request)
		if err != nil {
			return err
		}
		r.streams = append(r.streams, stream)
	}
	r.translator = r.job.Translate(api.Lease{
		Model: model, Vocabulary: r.lease.Model().Vocabulary(), Prompt: r.streams[0].Prompt,
		QueueTime: r.lease.QueueTime(), LoadTime: r.lease.LoadTime(),
	})
	return nil
}

// copiedBytes estimates what a generation takes beyond its body: each further choice has buffers of its own, and its
// own copy of all that it shares with another.
func copiedBytes(job *api.Generation, body int) (bytes int) {
	const buffers, perToken, perBias = 96 << 10, 4, 16
	for i := 1; i < len(job.Requests); i++ {
		r := &job.Requests[i]
		bytes += buffers + len(r.Prompt) + perToken*len(r.Tokens) + perBias*len(r.Sampling.LogitBias)
		if r.Chat != nil || r.Infill != nil && r.Choice > 0 {
			bytes += body
		} else if r.Infill != nil {
			bytes += len(r.Infill.Suffix)
		}
	}
	return bytes
}

func (r *run) cancel() {
	for _, stream := range r.streams {
		stream.Close()
	}
}

// close lets go of whatever start got.
func (r *run) close() {
	r.cancel()
	if r.lease != nil {
		r.lease.Release()
	}
	r.lease, r.streams = nil, nil
}

// readAll reads the streams side by side, since one that is not read stalls in its slot. The first failure ends all.
func (r *run) readAll(x *exchange, read func(choice int, stream *engine.Stream) error) (failure error) {
	var (
		readers sync.WaitGroup
		first   sync.Once
	)
	readOne := func(choice int) {
		if err := x.recovering(func() error { return read(choice, r.streams[choice]) }); err != nil {
			first.Do(func() {
				failure = err
				r.cancel()
			})
		}
	}
	for choice := 1; choice < len(r.streams); choice++ {
		readers.Go(func() { readOne(choice) })
	}
	readOne(0)
	readers.Wait()
	return failure
}

func (x *exchange) sendWhole(job *api.Generation) error {
	r := run{job: job}
	defer r.close()
	if err := r.start(x); err != nil {
		return err
	}
	defer x.noteStreams(r.streams)
	replies := make([]engine.Reply, len(r.streams))
	if err := r.readAll(x, func(choice int, stream *engine.Stream) (err error) {
		replies[choice], err = stream.Collect()
		return err
	}); err != nil {
		return err
	}
	for choice := range replies {
		x.total.Add(&job.Requests[choice], &replies[choice].Finish)
		x.noteReply(choice, &replies[choice])
	}
	x.sendJSON(r.translator.Whole(replies))
	return nil
}

// sendStream holds the headers back until the request has a slot, so that a refusal has its status. Only a long wait
// makes it send them sooner, since it cannot ping without them.
func (x *exchange) sendStream(job *api.Generation) error {
	var (
		r       = run{job: job}
		refusal error
		started = make(chan struct{})
	)
	go func() {
		defer close(started)
		refusal = x.recovering(func() error { return r.start(x) })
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
			_ = events.add(x.failureEvent(job, err)) // close reports it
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
	x.sendRates()
	x.http.SetContentType("text/event-stream")
	x.http.Response.Header.Set("Cache-Control", "no-cache")
	x.http.Response.Header.Set("X-Accel-Buffering", "no") // or nginx holds events back
	httpd.Stream(x.http, write, done)
	return nil
}

func (x *exchange) failureEvent(job *api.Generation, err error) []byte {
	if job.AppendFailure != nil {
		return job.AppendFailure(nil, x.fail(err))
	}
	return api.AppendEvent(nil, x.route.errors.Event, x.route.errors.Body(x.fail(err)))
}

// relay sends each burst of the engine's events with one write.
func (x *exchange) relay(r *run, events *eventWriter) error {
	defer x.noteStreams(r.streams)
	var turn sync.Mutex
	encoded := make([]byte, 0, 1024)
	add := func(choice int, event engine.Event) error {
		turn.Lock()
		defer turn.Unlock()
		x.noteEvent(choice, &event)
		if event.Finish != nil {
			if x.total.Add(&r.job.Requests[choice], event.Finish); x.total.Choices == len(r.streams) {
				x.endTicket()
			}
		}
		encoded = r.translator.AppendEvent(encoded[:0], choice, event)
		return events.add(encoded)
	}
	return r.readAll(x, func(choice int, stream *engine.Stream) error {
		defer events.flush()
		for event, err := range stream.Bursts(events.flush) {
			if err != nil {
				return err
			}
			if add(choice, event) != nil {
				return httpd.ErrClientGone
			}
		}
		return nil
	})
}
