package policy

// keptShare is the part of the budget, one in so many, past which unloaded models' tables go before loaded models.
const keptShare = 10

// MakeRoom returns the next step towards taking bytes more of KV: Grant once they fit, Refuse if they cannot.
func MakeRoom(s *State, bytes int64) Step {
	if short := s.Usage().Bytes() + s.ActiveKV + s.IdleKV + bytes - s.Budget; short > 0 {
		return s.reclaim(short, nil)
	}
	return Step{Verb: Grant}
}

// load returns the next step towards loading m, which fits once everything idle is gone.
func (s *State) load(m *Model) Step {
	u := s.usage(with(resident, m))
	if !s.seated(u) {
		return Step{Verb: Unload, Model: s.victim()}
	}
	if short := u.Bytes() + s.kept(m) + s.ActiveKV + s.IdleKV - s.Budget; short > 0 {
		return s.reclaim(short, m)
	}
	return Step{Verb: Load, Model: m}
}

// reclaim frees something idle, in order of what it costs to get back: a mapping, then tables, then computed KV.
func (s *State) reclaim(short int64, spare *Model) Step {
	victim := s.victim()
	if victim != nil && !victim.Irreplaceable && s.kept(spare) <= s.Budget/keptShare {
		return Step{Verb: Unload, Model: victim}
	}
	for _, m := range s.Models {
		if m.Phase == Kept && m != spare {
			return Step{Verb: Forget, Model: m}
		}
	}
	switch {
	case s.IdleKV > 0:
		return Step{Verb: Trim, Bytes: short}
	case victim != nil:
		return Step{Verb: Unload, Model: victim}
	}
	return Step{Verb: Refuse}
}

// victim returns the least recently used model that can be unloaded, or nil.
func (s *State) victim() *Model { return s.victimAmong(resident) }

func (s *State) victimAmong(g group) (last *Model) {
	for _, m := range s.Models {
		switch {
		case m.Phase != Loaded || m.Busy() || m.Pinned || !g(m):
		case !m.Irreplaceable:
			return m
		case last == nil:
			last = m
		}
	}
	return last
}

// expire unloads a model that has been idle for the timeout, and forgets one that has been for twice that.
func (s *State) expire() Step {
	until := Never
	for _, m := range s.Models {
		step, due := Step{Model: m}, m.IdleSince+s.IdleTimeout
		switch {
		case s.IdleTimeout < 0 || m.Waiters > 0 || m.Busy():
			continue
		case m.Phase == Loaded && !m.Pinned && !m.Stays && !m.Irreplaceable:
			step.Verb = Unload
		case m.Phase == Kept:
			step.Verb, due = Forget, due+s.IdleTimeout
		default:
			continue
		}
		if s.Now >= due {
			return step
		}
		until = min(until, due)
	}
	return Step{Until: until}
}
