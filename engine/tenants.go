package engine

import (
	"slices"
	"time"

	"github.com/hotseat/hotseat/engine/internal/schedule"
)

const (
	// lonePatience is how long a step may keep a newcomer waiting while the runtime has only ever had one tenant.
	lonePatience = time.Second
	// sharedPatience is the same once it has had two: steps are then no longer than full speed needs.
	sharedPatience = 25 * time.Millisecond

	// Weights are held to a range in which their ratios lose no precision.
	leastWeight, mostWeight = 1e-6, 1e6
)

// Totals count a runtime's work since its start. Tokens count as they are computed, and only once.
type Totals struct {
	PromptTokens    int64 // including the cached ones
	CachedTokens    int64
	GeneratedTokens int64
	Preemptions     int64 // times that a request had to give its slot to another tenant's
}

// Totals returns the runtime's counts.
func (rt *Runtime) Totals() Totals {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.totals
}

// tenants holds the accounts of those who have requests, or had some so lately that it still counts.
type tenants struct {
	byName   map[string]*account
	all      []*schedule.Tenant
	standing schedule.Standing

	first  string // the name of the first that there was
	shared bool   // there has been another
}

type account struct {
	schedule.Tenant
	requests int // as of the last survey
}

// A tenancy is the part of a sequence that says whose it is, and what that tenant has paid for.
type tenancy struct {
	weight  float64
	account *account
	rank    float64
	started bool // it has had a slot
	firm    bool // it lost its pages along with its slot. Once is enough, or it might spend its turns getting them back

	paidPrompt, paidCached, paidReply int
}

// join returns a tenant's account. The weight of its latest request holds for all of them.
func (ts *tenants) join(name string, weight float64) *account {
	if ts.byName == nil {
		ts.first, ts.byName = name, map[string]*account{}
	}
	ts.shared = ts.shared || name != ts.first
	if !(weight > 0) {
		weight = 1
	}
	weight = min(max(weight, leastWeight), mostWeight)
	a := ts.byName[name]
	if a == nil {
		a = &account{Tenant: schedule.NewTenant(weight)}
		ts.byName[name] = a
	}
	a.Weight = weight
	return a
}

// settle brings the accounts up to date, and closes those that a new one would equal or that nobody has a claim on.
func (ts *tenants) settle() {
	clear(ts.all)
	ts.all = ts.all[:0]
	for name, a := range ts.byName {
		if a.requests == 0 && (!ts.standing.Contended || a.Lead <= ts.standing.Floor) {
			delete(ts.byName, name)
		} else {
			ts.all = append(ts.all, &a.Tenant)
		}
		a.requests, a.Barred = 0, false
	}
	ts.standing = schedule.Settle(ts.all)
}

func (ts *tenants) patience() time.Duration {
	if ts.shared {
		return sharedPatience
	}
	return lonePatience
}

// seat gives out a model's slots. A sequence that loses its own keeps its pages, until another needs them.
func (rt *Runtime) seat(m *Model) {
	rt.claims = rt.claims[:0]
	for _, s := range m.sequences {
		rt.claims = append(rt.claims, schedule.Claim{
			Tenant: &s.account.Tenant, Seated: s.admitted, Stalled: s.stalled, Replying: len(s.tokens) > s.prompt, Firm: s.firm,
		})
	}
	schedule.Seat(rt.claims, m.blueprint.info.Parallel)

	clear(m.seated)
	m.seated = m.seated[:0]
	for i, s := range m.sequences {
		c := rt.claims[i]
		switch {
		case c.Seated && !s.started:
			s.started, s.admittedAt, s.stalled = true, rt.now(), s.waitsForReader()
			close(s.dequeued)
		case c.Seated && !s.admitted:
			s.firm, s.starved = s.firm || s.paused, false
		case s.admitted && !c.Seated:
			rt.totals.Preemptions++
			rt.relieved = true
		}
		if s.admitted, s.rank = c.Seated, 0; len(rt.tenants.all) > 1 { // one tenant's go by age, whatever their models
			s.rank = c.Rank
		}
		if s.admitted {
			m.seated = append(m.seated, s)
		}
	}
	clear(rt.claims)
	slices.SortFunc(m.seated, func(a, b *sequence) int { return a.holder().Compare(b.holder()) })
}

// holder returns the sequence's right to memory.
func (s *sequence) holder() schedule.Holder {
	return schedule.Holder{Rank: s.rank, Arrival: s.arrival, Stalled: s.stalled || !s.admitted}
}

// charge accounts for what a model's step has added to its sequences. Neither what the cache had nor what had to be
// computed again costs a tenant anything.
func (rt *Runtime) charge(m *Model) {
	for _, s := range m.seated {
		prompt := max(min(s.reached, s.prompt)-s.paidPrompt, 0)
		cached, reply := s.cached-s.paidCached, len(s.tokens)-s.prompt-s.paidReply
		s.paidPrompt, s.paidCached, s.paidReply = s.paidPrompt+prompt, s.cached, s.paidReply+reply

		s.account.Serve(max(prompt-cached, 0) + reply)
		rt.totals.PromptTokens += int64(prompt)
		rt.totals.CachedTokens += int64(cached)
		rt.totals.GeneratedTokens += int64(reply)
	}
}
