package schedule

// slotWorth is how many tokens of lead a slot counts as. So slots are shared by weight at once, and the leads correct
// that as far as tenants make unlike use of them. Less would pause more replies, and more would correct later.
const slotWorth = 256

// A Claim is a request's claim on one of a model's slots.
type Claim struct {
	Tenant   *Tenant
	Seated   bool // it has a slot
	Stalled  bool // it waits for its reader
	Replying bool // its reader would notice a pause
	Firm     bool // it keeps its slot unless it stalls

	// Rank is how many of its tenant's older requests have slots, for each unit of weight. [Seat] sets it.
	Rank float64
}

// Seat gives out a model's slots. Claims are in order of arrival, and each tenant's are served in that order.
//
// A free slot goes to the tenant that is then least ahead. With none free, a tenant takes one that another is not
// using, or else one from a tenant that would still be further ahead after losing it.
func Seat(claims []Claim, slots int) {
	free := slots - count(claims)
	for ; free > 0; free-- {
		next := neediest(claims, nil)
		if next == nil {
			break
		}
		next.seat(true)
	}
	for i := range claims {
		if idle := &claims[i]; idle.Seated && idle.Stalled {
			if next := neediest(claims, idle.Tenant); next != nil {
				idle.seat(false)
				next.seat(true)
			}
		}
	}
	for next := neediest(claims, nil); next != nil; next = neediest(claims, nil) {
		victim := yielder(claims, next.Tenant)
		if victim == nil {
			break
		}
		victim.seat(false)
		next.seat(true)
	}

	count(claims)
	for _, c := range claims {
		// A tenant whose own readers hold it up is not waiting for anyone else.
		if t := c.Tenant; !c.Seated && !c.Stalled && (t.held == 0 || t.running > 0) {
			t.queues = true
		}
	}
}

// count finds each tenant's slots and each claim's rank, and returns how many slots are taken.
func count(claims []Claim) (taken int) {
	for _, c := range claims {
		c.Tenant.held, c.Tenant.running = 0, 0
	}
	for i := range claims {
		c, t := &claims[i], claims[i].Tenant
		if c.Rank = t.share(); c.Seated {
			t.held++
			taken++
			if !c.Stalled {
				t.running++
			}
		}
	}
	return taken
}

func (c *Claim) seat(seated bool) {
	if c.Seated = seated; seated {
		c.Tenant.held++
	} else {
		c.Tenant.held--
	}
}

// leadWith returns how far ahead the tenant counts as, with so many more slots. A large lead counts for more than its
// size, so that it stays within a few thousand tokens even where slots must be shared far from the weights' ratio.
func (t *Tenant) leadWith(more int) float64 {
	return t.Lead*(1+max(t.Lead*t.Weight, 0)/credit) + slotWorth*float64(t.held+more)/t.Weight
}

func (t *Tenant) share() float64 { return float64(t.held) / t.Weight }

// neediest returns the claim that is next in line, leaving one tenant aside, or nil.
func neediest(claims []Claim, except *Tenant) (best *Claim) {
	for i := range claims {
		c, t := &claims[i], claims[i].Tenant
		if c.Seated || c.Stalled || t.Barred || t == except {
			continue
		}
		if best == nil || t != best.Tenant && t.leadWith(1) < best.Tenant.leadWith(1) {
			best = c
		}
	}
	return best
}

// yielder returns the claim that must give its slot to a tenant, or nil: the youngest of the tenant furthest ahead.
// A reply is paused only for a tenant with a smaller share of the slots, since one long prompt moves a lead far.
func yielder(claims []Claim, to *Tenant) (best *Claim) {
	for i := range claims {
		c, t := &claims[i], claims[i].Tenant
		if !c.Seated || c.Firm || t.leadWith(-1) <= to.leadWith(1) || c.Replying && t.share() <= to.share() {
			continue
		}
		if best == nil || t.leadWith(-1) >= best.Tenant.leadWith(-1) {
			best = c
		}
	}
	return best
}
