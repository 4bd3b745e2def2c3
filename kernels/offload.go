package kernels

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// An Offload says, by layers and by the names of tensors, which parts of a program go to devices.
type Offload struct {
	Devices []Device
	// Layers is how many layers go to the devices, counted back from the end. The output is one, and the embedding that
	// begins a program is another.
	Layers int
	// Shares has each device's part of those layers, in any unit. The first device takes the earliest.
	Shares []float64
	// Overrides outrank Layers. The first that matches any of an op's matrices decides.
	Overrides []Override
}

// An Override sends the tensors whose names match to a device, or to the CPU if that is nil.
type Override struct {
	Pattern *regexp.Regexp
	Device  Device
}

// Place returns a [Config.Place] for a program. An op that has no matrix goes with the op before it.
func (o Offload) Place(p *Program) func(op int) Device {
	layers, count := layersOf(p)
	places := make([]Device, len(p.Ops))
	for i, op := range p.Ops {
		weights := op.flow().weights
		override := slices.IndexFunc(o.Overrides, func(o Override) bool {
			return slices.ContainsFunc(weights, func(m Matrix) bool { return o.Pattern.MatchString(m.Name) })
		})
		switch {
		case override >= 0:
			places[i] = o.Overrides[override].Device
		case len(weights) > 0 || i == 0:
			places[i] = o.deviceOf(layers[i], count)
		default:
			places[i] = places[i-1]
		}
	}
	return func(op int) Device { return places[op] }
}

// CountLayers returns the least [Offload.Layers] that leaves nothing of the program on the CPU.
func CountLayers(p *Program) int {
	_, count := layersOf(p)
	return count
}

func (o Offload) deviceOf(layer, count int) Device {
	first := max(count-o.Layers, 0)
	if layer < first || len(o.Devices) == 0 {
		return nil
	}
	var total, reached float64
	for _, share := range o.Shares {
		total += share
	}
	middle := (float64(layer-first) + 0.5) / float64(count-first) * total
	for i, share := range o.Shares {
		if reached += share; middle < reached {
			return o.Devices[i]
		}
	}
	return o.Devices[0]
}

// layersOf numbers each op's layer: 0 for the embedding, n+1 for tensors named blk.n, and the last for what follows.
func layersOf(p *Program) (layers []int, count int) {
	layers = make([]int, len(p.Ops))
	layer, end := 0, 0
	for i, op := range p.Ops {
		for _, m := range op.flow().weights {
			rest, isBlock := strings.CutPrefix(m.Name, "blk.")
			number, _, _ := strings.Cut(rest, ".")
			if block, err := strconv.Atoi(number); isBlock && err == nil {
				layer, end = block+1, i+1
			}
		}
		if _, embeds := op.(Embed); !embeds {
			layers[i] = layer
		}
	}
	for i := max(end, 1); i < len(layers); i++ {
		layers[i] = layer + 1
	}
	return layers, layer + 2
}
