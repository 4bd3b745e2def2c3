package policy

// A Device is a further budget, for which the same rule holds as for the host's.
type Device struct {
	Name    string
	Budget  int64
	KV      int64 // active or idle
	Trimmed bool  // what remains of the KV is active
}

// A DeviceCost is what a model takes of one device's budget.
type DeviceCost struct {
	Name    string
	Fixed   int64 // weights and scratch
	Context int64 // the KV of one request of full length
}

func (m *Model) costOn(d *Device) DeviceCost {
	for _, cost := range m.Devices {
		if cost.Name == d.Name {
			return cost
		}
	}
	return DeviceCost{}
}

// deviceUsage returns what g would hold of a device with the pinned models, and the largest context of g alone.
func (s *State) deviceUsage(d *Device, g group) (fixed, context int64, used bool) {
	for _, m := range s.Models {
		cost := m.costOn(d)
		if g(m) {
			context, used = max(context, cost.Context), used || cost.Name != ""
		} else if !m.Pinned || !m.Resident() {
			continue
		}
		fixed += cost.Fixed
	}
	return fixed, context, used
}

// fitsDevices reports whether the devices let all of g be busy at once.
func (s *State) fitsDevices(g group) bool {
	for i := range s.Devices {
		d := &s.Devices[i]
		if fixed, context, used := s.deviceUsage(d, g); used && fixed+context > d.Budget {
			return false
		}
	}
	return true
}

// MakeRoomOn returns the next step towards bringing a device within its budget: Grant once it is, Refuse if it cannot be.
func MakeRoomOn(s *State, name string) Step {
	for i := range s.Devices {
		if d := &s.Devices[i]; d.Name == name {
			return s.reclaimOn(d, resident)
		}
	}
	return Step{Verb: Grant}
}

// clearDevices is [MakeRoomOn] for all the devices that m is to be loaded on.
func (s *State) clearDevices(m *Model) Step {
	for i := range s.Devices {
		if d := &s.Devices[i]; m.costOn(d).Name != "" {
			if step := s.reclaimOn(d, with(resident, m)); step.Verb != Grant {
				return step
			}
		}
	}
	return Step{Verb: Grant}
}

// reclaimOn frees something idle. No limit holds idle KV on a device, so that goes before a model, unless one of those
// has to go anyway.
func (s *State) reclaimOn(d *Device, g group) Step {
	fixed, _, _ := s.deviceUsage(d, g)
	short := fixed + d.KV - d.Budget
	victim := s.victimAmong(func(m *Model) bool { return m.costOn(d).Name != "" })
	switch {
	case short <= 0:
		return Step{Verb: Grant}
	case !d.Trimmed && (fixed <= d.Budget || victim == nil):
		return Step{Verb: Trim, Bytes: short, Device: d}
	case victim != nil:
		return Step{Verb: Unload, Model: victim}
	}
	return Step{Verb: Refuse}
}
