package schedule

import "math"

const (
	// credit is how many tokens a tenant that has asked for little may have before those that queue. It is enough for
	// a few short requests, and so little that resting earns no long monopoly.
	credit = 1024
	// shortPrompt is so few rows that other models' streams can wait for all of them.
	shortPrompt = 256
)

// A Tenant is an account of the tokens that someone has been served, by all models together.
type Tenant struct {
	Weight float64 // above zero
	// Lead is how far it is ahead of its share, in tokens for each unit of weight. It counts from the least served of
	// the tenants that queue, so one that does not queue can have less than none.
	Lead float64
	// Barred keeps it from getting any more slots.
	Barred bool

	queues bool // on some model, since the last [Settle]
	// On the model that is being seated.
	held, running int
}

// NewTenant returns a tenant that has all the credit there is, as of the next [Settle].
func NewTenant(weight float64) Tenant { return Tenant{Weight: weight, Lead: math.Inf(-1)} }

// Serve accounts for tokens that were computed for the tenant.
func (t *Tenant) Serve(tokens int) { t.Lead += float64(tokens) / t.Weight }

// Covers reports whether a prompt of so many rows is short, and within the tenant's credit.
func (t *Tenant) Covers(rows int) bool {
	return rows <= shortPrompt && t.Lead+float64(rows)/t.Weight <= 0
}

// A Standing is what [Settle] found.
type Standing struct {
	Contended bool    // some tenant queues
	Floor     float64 // the least lead that a tenant can have; with that, it is as good as new
}

// Settle brings the leads up to date, before slots are given out. A tenant that queued when they last were has used up
// its credit. While none queues nobody is denied anything, so nobody falls into debt.
func Settle(tenants []*Tenant) (s Standing) {
	least, most, lightest := math.Inf(1), 0.0, math.Inf(1)
	for _, t := range tenants {
		if t.queues {
			t.Lead, t.queues, s.Contended = max(t.Lead, 0), false, true
			least = min(least, t.Lead)
		}
		most, lightest = max(most, t.Lead), min(lightest, t.Weight)
	}
	s.Floor = -credit / lightest
	for _, t := range tenants {
		t.Lead = max(t.Lead-min(least, most), s.Floor)
	}
	return s
}
