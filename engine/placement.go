package engine

import (
	"cmp"
	"fmt"
	"slices"
	"sort"

	"github.com/hotseat/hotseat/engine/internal/devices"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
)

// A Placement says where a model runs.
type Placement struct {
	Layers, OfLayers int // how many are on devices, as [Offload.Layers] counts them
	Shares           []DeviceShare
	LeastContext     int // the tokens for whose KV the devices must have room
	// Key is the same for the same ops in the same places, and empty on the CPU alone.
	Key string

	offload  kernels.Offload
	warnings []string
}

// A DeviceShare is what a model takes of one device's memory.
type DeviceShare struct {
	Device *Device
	Bytes  int64 // for weights and scratch, with those of its draft model
	pages  Info  // the sizes of the device's part
}

// KVBytes returns what one request of so many tokens takes besides.
func (s DeviceShare) KVBytes(tokens int) int64 { return s.pages.KVBytes(tokens) }

// TokensIn returns how much of a context has its KV fit in so many bytes.
func (s DeviceShare) TokensIn(bytes int64, context int) int {
	return sort.Search(context, func(tokens int) bool { return s.KVBytes(tokens+1) > bytes })
}

// Taken is the bytes of each device that a model must leave to others.
type Taken map[*Device]int64

// usefulContext is the least that a default context is cut to, for the sake of more layers on a device.
const usefulContext = 4096

// Plan is [NewBlueprint] for a model that may use the runtime's devices. It opens those that it needs.
func (rt *Runtime) Plan(f *gguf.File, o Options, taken Taken) (*Blueprint, error) {
	return newBlueprint(f, o, site{rt.devices, taken})
}

// A site is the devices that a model may be placed on. The zero site has none, and ignores [Options.Offload].
type site struct {
	set   *devices.Set
	taken Taken
}

func (s site) room(d *Device) int64 { return d.Capacity() - s.taken[d] }

// place decides where the program's ops run, and returns what the program then needs.
func (b *Blueprint) place(program *kernels.Program, s site) (kernels.Footprint, error) {
	p := &Placement{OfLayers: kernels.CountLayers(program), LeastContext: b.info.Context}
	if b.options.Context == 0 {
		p.LeastContext = min(p.LeastContext, usefulContext)
	}
	b.info.Placement, b.info.ResidentBytes = p, b.info.WeightBytes
	if s.set != nil {
		offload, warning, err := b.options.Offload.resolve(s.set)
		if err != nil {
			return kernels.Footprint{}, err
		}
		if p.offload = offload; warning != "" {
			p.warnings = append(p.warnings, warning)
		}
	}
	asked := b.options.Offload.Layers
	all := min(*cmp.Or(asked, &p.OfLayers), p.OfLayers) * min(len(p.offload.Devices), 1)
	footprint, lack, err := b.try(program, s, all)
	if lack != nil {
		// Fewer layers need less, but for how they fall to the devices. The last try is of one that was seen to fit.
		fewer := 1 + sort.Search(all, func(fewer int) bool {
			_, lack, _ := b.try(program, s, all-fewer-1)
			return lack == nil
		})
		switch {
		case fewer > all:
			return footprint, fmt.Errorf("%w; send fewer tensors there with --override-tensor", lack)
		case asked != nil:
			return footprint, fmt.Errorf("%w; use -ngl %d, or leave -ngl out", lack, all-fewer)
		case fewer == all && len(b.options.Offload.Devices) > 0 && len(p.offload.Overrides) == 0:
			return footprint, fmt.Errorf("%w, and not one layer fits; free some of its memory, or leave --device out", lack)
		case fewer == all:
			p.warnings = append(p.warnings, fmt.Sprintf("not one layer fits a GPU, so the model runs on the CPU: %v", lack))
		}
		footprint, _, err = b.try(program, s, all-fewer)
	}
	if err == nil && len(footprint.Devices) > 0 {
		b.adopt(&footprint, s)
	}
	for _, refusal := range footprint.Refusals {
		p.warnings = append(p.warnings, "an op runs on the CPU, since "+refusal)
	}
	return footprint, err
}

// try makes the placement one of so many layers, and says which device lacks the memory for that, if any.
func (b *Blueprint) try(program *kernels.Program, s site, layers int) (f kernels.Footprint, lack, err error) {
	p := b.info.Placement
	p.Layers, p.offload.Layers, p.Shares = layers, layers, nil
	if f, err = kernels.Measure(program, b.configFor(program)); err != nil {
		return f, nil, err
	}
	for _, use := range f.Devices {
		pages := append(use.Pages, make([]int64, kernels.Groups)...)
		share := DeviceShare{Device: s.set.Of(use.Device), Bytes: use.Weights + use.Scratch, pages: Info{
			PageTokens: kernels.PageTokens, PageBytes: pages[kernels.Full], Window: f.Window, WindowBytes: pages[kernels.Windowed],
			StateBytes: pages[kernels.Recurrent] + pages[kernels.Journal],
		}}
		p.Shares = append(p.Shares, share)
		if kv, room := share.KVBytes(p.LeastContext), s.room(share.Device); share.Bytes+kv > room && lack == nil {
			lack = fmt.Errorf("%s has room for %d MiB, where %d layers need %d MiB and the KV of %d tokens %d MiB more",
				use.Device.Name(), max(room, 0)>>20, layers, mebibytes(share.Bytes), p.LeastContext, mebibytes(kv))
		}
	}
	return f, lack, nil
}

func mebibytes(bytes int64) int64 { return (bytes + 1<<20 - 1) >> 20 }

// adopt takes over what a placement on devices changes for the host.
func (b *Blueprint) adopt(f *kernels.Footprint, s site) {
	b.info.Placement.Key, b.info.ResidentBytes = f.Placement, f.Weights
	for _, use := range f.Devices {
		d := s.set.Of(use.Device)
		b.info.Placement.Key += d.Fingerprint()
		if f.Scratch += use.Pinned; d.Info().Unified {
			f.Scratch += use.Weights + use.Scratch // which no other model shares, unless the device can import the mapping
		}
	}
}

// configFor returns the kernels' configuration for the blueprint's program.
func (b *Blueprint) configFor(program *kernels.Program) kernels.Config {
	config := b.config
	if o := b.info.Placement.offload; len(o.Devices)+len(o.Overrides) > 0 {
		config.Place = o.Place(program)
	}
	return config
}

// draftSite returns what is left for a draft model, and the options that send it to the model's own devices.
func (b *Blueprint) draftSite(s site) (site, Offload) {
	var used []*Device
	left := site{set: s.set, taken: Taken{}}
	for _, share := range b.info.Placement.Shares {
		used = append(used, share.Device)
		left.taken[share.Device] = s.taken[share.Device] + share.Bytes + share.KVBytes(b.info.Placement.LeastContext)
	}
	if used == nil {
		return site{}, Offload{}
	}
	return left, Offload{among: used}
}

// addDraft counts a draft model, which may be nil, among the model's shares of the devices.
func (p *Placement) addDraft(draft *Blueprint) {
	if draft == nil {
		return
	}
	for _, part := range draft.info.Placement.Shares {
		p.Shares[slices.IndexFunc(p.Shares, func(s DeviceShare) bool { return s.Device == part.Device })].Bytes += part.Bytes
	}
}

// fitDevices cuts the context to what the devices have room for.
func (b *Blueprint) fitDevices(s site) {
	p, whole := b.info.Placement, b.info.Context
	p.addDraft(b.draft)
	for _, share := range p.Shares {
		b.info.Context = share.TokensIn(s.room(share.Device)-share.Bytes, b.info.Context)
	}
	if b.info.Context < whole {
		p.warnings = append(p.warnings, fmt.Sprintf("cut the context from %d to %d, which is what the devices' memory allows", whole, b.info.Context))
	}
}

// String describes the placement, as in "CPU" or "20 of 34 layers on CUDA0, CUDA1".
func (p *Placement) String() string {
	if p == nil || len(p.Shares) == 0 {
		return "CPU"
	}
	text := fmt.Sprintf("%d of %d layers on ", p.Layers, p.OfLayers)
	if p.Layers == 0 {
		text = "some tensors on "
	}
	for i, share := range p.Shares {
		if i > 0 {
			text += ", "
		}
		text += share.Device.Name()
	}
	return text
}

// Err returns why the placement no longer works, or nil.
func (p *Placement) Err() error {
	for _, share := range p.Shares {
		if err := share.Device.Err(); err != nil {
			return err
		}
	}
	return nil
}
