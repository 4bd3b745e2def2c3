package loadtest

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// An account gathers a run's replies, in memory that does not grow with their number.
type account struct {
	start     time.Time
	objective Objective

	mu              sync.Mutex
	all             tally
	tenants, models map[string]*tally
	lateness        samples
	errors          map[string]*ErrorCount
	timeline        []Second
}

func newAccount(start time.Time, o Objective) *account {
	return &account{start: start, objective: o, tenants: map[string]*tally{}, models: map[string]*tally{}, errors: map[string]*ErrorCount{}}
}

func (a *account) add(r *reply) {
	good := r.failure == nil && a.objective.metBy(r)
	a.mu.Lock()
	defer a.mu.Unlock()
	a.all.add(r, good)
	entry(a.tenants, r.tenant).add(r, good)
	entry(a.models, r.model).add(r, good)
	a.lateness.add(r.sent.Sub(r.start))
	if r.failure != nil {
		e := entry(a.errors, r.failure.kind)
		*e = ErrorCount{Kind: r.failure.kind, Count: e.Count + 1, Example: cmp.Or(e.Example, r.failure.message)}
	}
	a.plot(r)
}

func entry[T any](m map[string]*T, name string) *T {
	if m[name] == nil {
		m[name] = new(T)
	}
	return m[name]
}

// plot spreads a reply over the seconds that it lasted.
func (a *account) plot(r *reply) {
	from, to := r.start.Sub(a.start).Seconds(), r.end.Sub(a.start).Seconds()
	for len(a.timeline) <= int(to) {
		a.timeline = append(a.timeline, Second{})
	}
	for i := int(from); i <= int(to); i++ {
		a.timeline[i].InFlight += min(to, float64(i+1)) - max(from, float64(i))
	}
	if r.failure != nil {
		a.timeline[int(to)].Failed++
		return
	}
	for _, at := range r.chunks {
		a.timeline[at.Sub(a.start)/time.Second].OutputTokens += float64(r.tokens()) / float64(len(r.chunks))
	}
}

func (a *account) figuresAfter(elapsed time.Duration) Figures {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.all.figures(elapsed)
}

// result is called once every reply is in.
func (a *account) result(elapsed time.Duration) *Result {
	r := &Result{
		Seconds: elapsed.Seconds(), Figures: a.all.figures(elapsed), Lateness: a.lateness.distribution(),
		Tenants: groups(a.tenants, elapsed), Models: groups(a.models, elapsed), Timeline: a.timeline,
	}
	for _, kind := range slices.Sorted(maps.Keys(a.errors)) {
		r.Errors = append(r.Errors, *a.errors[kind])
	}
	return r
}

func groups(tallies map[string]*tally, elapsed time.Duration) (all []Group) {
	for _, name := range slices.Sorted(maps.Keys(tallies)) {
		if name != "" {
			all = append(all, Group{name, tallies[name].figures(elapsed)})
		}
	}
	return all
}

// A tally counts some of a run's replies.
type tally struct {
	counts                               Figures
	firstToken, between, perToken, total samples
}

func (t *tally) add(r *reply, good bool) {
	t.counts.Requests++
	if r.failure != nil {
		t.counts.Failed++
		return
	}
	if good {
		t.counts.Good++
	}
	t.counts.PromptTokens += r.prompt
	t.counts.CachedTokens += r.cached
	t.counts.OutputTokens += r.tokens()
	t.firstToken.add(r.firstToken())
	t.total.add(r.total())
	if d, ok := r.perToken(); ok {
		t.perToken.add(d)
	}
	for i := 1; i < len(r.chunks); i++ {
		t.between.add(r.chunks[i].Sub(r.chunks[i-1]))
	}
}

func (t *tally) figures(elapsed time.Duration) Figures {
	f := t.counts
	if seconds := elapsed.Seconds(); seconds > 0 {
		f.RequestRate, f.Goodput = float64(f.Requests-f.Failed)/seconds, float64(f.Good)/seconds
		f.OutputRate = float64(f.OutputTokens) / seconds
	}
	f.FirstToken, f.Between = t.firstToken.distribution(), t.between.distribution()
	f.PerToken, f.Total = t.perToken.distribution(), t.total.distribution()
	return f
}

// samples keeps times to a microsecond or to 0.1%, whichever is more.
type samples struct {
	histogram *hdrhistogram.Histogram
	sum, most time.Duration
}

func (s *samples) add(d time.Duration) {
	const longest = 24 * time.Hour
	if s.histogram == nil {
		s.histogram = hdrhistogram.New(1, longest.Microseconds(), 3)
	}
	_ = s.histogram.RecordValue(min(max(d, 0), longest).Microseconds()) // fails only out of range
	s.sum, s.most = s.sum+d, max(s.most, d)
}

func (s *samples) distribution() Distribution {
	if s.histogram == nil {
		return Distribution{}
	}
	at := func(percentile float64) Milliseconds {
		return InMilliseconds(min(time.Duration(s.histogram.ValueAtPercentile(percentile))*time.Microsecond, s.most))
	}
	n := s.histogram.TotalCount()
	return Distribution{
		Count: int(n), Mean: InMilliseconds(s.sum / time.Duration(n)),
		P50: at(50), P90: at(90), P95: at(95), P99: at(99), Max: InMilliseconds(s.most),
	}
}
