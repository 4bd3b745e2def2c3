package kernels

import (
	"fmt"
	"hash/fnv"
	"slices"
	"strings"
)

// A placement is a program cut into parts that each run in one place.
type placement struct {
	segments []segment
	guests   []*guest
	result   *guest // that leaves the logits
	refusals []string
}

// A guest is a device's part in an executor. Wherever one is expected, nil stands for the CPU.
type guest struct {
	device     Device
	assignment Assignment

	program   DeviceProgram
	crossings []table // by buffer
}

// A segment is the longest run of ops in one place. On a device it is a leg.
type segment struct {
	first, end int
	guest      *guest
	leg        int
	fetches    []fetch // to make before it runs
}

// A fetch copies a buffer from the place that last wrote it.
type fetch struct {
	buffer Buffer
	from   *guest
}

// place follows [Config.Place] as far as the devices can.
func place(p *Program, cfg Config) (pl placement) {
	if cfg.Place == nil {
		return placement{segments: []segment{{end: len(p.Ops)}}}
	}
	flows := make([]flow, len(p.Ops))
	for i, op := range p.Ops {
		flows[i] = op.flow()
	}
	for i, device := range pl.chooseDevices(p, cfg, flows) {
		g := pl.guestOf(device, p, cfg)
		if i == 0 || pl.segments[len(pl.segments)-1].guest != g {
			pl.segments = append(pl.segments, segment{first: i, guest: g})
		}
		pl.segments[len(pl.segments)-1].end = i + 1
	}
	pl.connect(p, flows)
	return pl
}

func (pl *placement) chooseDevices(p *Program, cfg Config, flows []flow) []Device {
	devices := make([]Device, len(p.Ops))
	homes := map[Cache]Device{} // where the first op that uses a cache wants it
	for i, op := range p.Ops {
		device, cache := cfg.Place(i), flows[i].cache
		if cache != nil {
			if home, known := homes[*cache]; known {
				device = home
			}
		}
		if device != nil {
			if err := device.Lacks(p, cfg, op); err != nil {
				pl.refuse(fmt.Sprintf("%s cannot run %s: %v", device.Name(), opName(op), err))
				device = nil
			}
		}
		if devices[i] = device; cache != nil {
			homes[*cache] = device
		}
	}
	for i, f := range flows {
		if f.cache != nil {
			devices[i] = homes[*f.cache] // one refusal takes the whole cache to the CPU
		}
	}
	return devices
}

func (pl *placement) refuse(reason string) {
	if !slices.Contains(pl.refusals, reason) {
		pl.refusals = append(pl.refusals, reason)
	}
}

func opName(op Op) string { return strings.TrimPrefix(fmt.Sprintf("%T", op), "kernels.") }

func (pl *placement) guestOf(device Device, p *Program, cfg Config) *guest {
	if device == nil {
		return nil
	}
	for _, g := range pl.guests {
		if g.device == device {
			return g
		}
	}
	g := &guest{device: device, assignment: Assignment{Program: p, Config: cfg}}
	pl.guests = append(pl.guests, g)
	return g
}

// connect finds the buffers that pass from one segment to another, and makes the legs.
func (pl *placement) connect(p *Program, flows []flow) {
	legs := make([]Leg, len(pl.segments))
	writers := map[Buffer]int{} // the segment that last wrote each
	handOver := func(b Buffer) *guest {
		if from := &legs[writers[b]]; !slices.Contains(from.Out, b) {
			from.Out = append(from.Out, b)
		}
		return pl.segments[writers[b]].guest
	}
	for i := range pl.segments {
		s, leg := &pl.segments[i], &legs[i]
		leg.First, leg.End = s.first, s.end
		for _, f := range flows[s.first:s.end] {
			for _, b := range f.reads {
				if writer, written := writers[b]; !written || writer == i || slices.Contains(leg.In, b) {
					continue
				}
				leg.In = append(leg.In, b)
				if from := handOver(b); from != s.guest {
					s.fetches = append(s.fetches, fetch{b, from})
				}
			}
			for _, b := range f.writes {
				writers[b] = i
			}
		}
	}
	pl.result = handOver(p.Logits)
	for i := range pl.segments {
		if s := &pl.segments[i]; s.guest != nil {
			a := &s.guest.assignment
			s.leg, a.Legs = len(a.Legs), append(a.Legs, legs[i])
		}
	}
}

// onCPU returns the ops that the CPU runs.
func (pl *placement) onCPU(p *Program) (ops []Op) {
	for _, s := range pl.segments {
		if s.guest == nil {
			ops = append(ops, p.Ops[s.first:s.end]...)
		}
	}
	return ops
}

// awayCaches returns the caches that live on devices.
func (pl *placement) awayCaches(p *Program) []bool {
	away := make([]bool, len(p.Caches))
	for _, s := range pl.segments {
		for i := s.first; i < s.end && s.guest != nil; i++ {
			if cache := p.Ops[i].flow().cache; cache != nil {
				away[*cache] = true
			}
		}
	}
	return away
}

// key differs between placements that could give different bits, and is empty on the CPU alone.
func (pl *placement) key() string {
	if len(pl.guests) == 0 {
		return ""
	}
	digest := fnv.New64a()
	for _, s := range pl.segments {
		if s.guest != nil {
			fmt.Fprintln(digest, s.first, s.end, s.guest.device.Name())
		}
	}
	return fmt.Sprintf("%x", digest.Sum64())
}
