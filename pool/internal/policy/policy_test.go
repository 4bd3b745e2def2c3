package policy

import (
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	const now = time.Minute
	idle := Model{Phase: Loaded, IdleSince: now}
	with := func(m Model, change func(*Model)) Model { change(&m); return m }
	leased := func(since time.Duration, waiters int) Model {
		return Model{Phase: Loaded, Leases: 1, BusySince: since, Waiters: waiters, WaitingSince: now}
	}
	waiting := func(d time.Duration) Model { return Model{Waiters: 1, WaitingSince: now - d} }
	pinned := with(idle, func(m *Model) { m.Pinned = true })
	irreplaceable := with(idle, func(m *Model) { m.Irreplaceable = true })
	kept := Model{Phase: Kept, IdleSince: now}

	// Each model takes 100 bytes, 10 of which it keeps when unloaded, and a context of 20. The budget holds two.
	for name, c := range map[string]struct {
		models           []Model
		activeKV, idleKV int64
		verb             Verb
		model            int
	}{
		"room is used before anything is evicted":    {models: []Model{idle, waiting(0)}, verb: Load, model: 1},
		"the least recently used goes":               {models: []Model{idle, idle, waiting(0)}, verb: Unload, model: 0},
		"but not if pinned":                          {models: []Model{pinned, idle, waiting(0)}, verb: Unload, model: 1},
		"or if it cannot be loaded again":            {models: []Model{irreplaceable, idle, waiting(0)}, verb: Unload, model: 1},
		"unless nothing else will do":                {models: []Model{irreplaceable, pinned, waiting(0)}, verb: Unload, model: 0},
		"a mapping goes before a few tables":         {models: []Model{kept, idle, idle, waiting(0)}, verb: Unload, model: 1},
		"many tables go before a mapping":            {models: []Model{kept, kept, kept, idle, idle, waiting(0)}, verb: Forget, model: 0},
		"idle KV goes last":                          {models: []Model{leased(0, 0), waiting(0)}, idleKV: 60, verb: Trim},
		"running requests' KV is waited for":         {models: []Model{leased(0, 0), waiting(0)}, activeKV: 60, verb: Wait},
		"no room beside the pinned is a refusal":     {models: []Model{pinned, pinned, waiting(0)}, verb: Refuse, model: 2},
		"a busy model passes a patient waiter":       {models: []Model{leased(0, 1), leased(1, 0), waiting(time.Second / 2)}, verb: Grant, model: 0},
		"the longest busy drains for an overdue one": {models: []Model{leased(0, 1), leased(1, 0), waiting(time.Second)}, verb: Wait},
		"while the other goes on":                    {models: []Model{leased(0, 1), leased(1, 1), waiting(time.Second)}, verb: Grant, model: 1},
		"until the first has taken too long":         {models: []Model{leased(0, 1), leased(1, 1), waiting(2 * time.Second)}, verb: Wait},
	} {
		t.Run(name, func(t *testing.T) {
			s := &State{Limits: Limits{Budget: 250, Patience: time.Second, IdleTimeout: time.Hour}, Now: now, ActiveKV: c.activeKV, IdleKV: c.idleKV}
			for i := range c.models {
				c.models[i].Cost = Cost{File: i, Weights: 90, Derived: 10, Context: 20}
				s.Models = append(s.Models, &c.models[i])
			}
			step := Next(s)
			if step.Verb != c.verb || step.Model != nil && step.Model != s.Models[c.model] {
				t.Errorf("got verb %d on %+v, want verb %d on model %d", step.Verb, step.Model, c.verb, c.model)
			}
		})
	}
}
