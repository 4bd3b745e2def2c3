package engine

import (
	"fmt"
	"math"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/lora"
	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/kernels"
)

// An Adapter is a LoRA adapter's GGUF file, and how strongly it applies: 1 is as it was trained, and 0 is not at all.
type Adapter struct {
	Path  string
	Scale float64
}

// An AdapterScale gives a scale to the adapter at an index of [Model.Adapters].
type AdapterScale struct {
	ID    int
	Scale float64
}

// A selection is the adapters with which a [Model] serves requests.
type selection struct {
	listed []Adapter
	mix    kernels.Mix // those whose scale is not 0
	// These spell the mix for the prefix cache, in memory and on disk. Both are empty for the base model, so loading an
	// adapter leaves what is cached of the base, and of the other adapters, in use.
	cacheKey, fingerprint string
}

// Adapters returns the model's adapters, at the scales that a request gets unless it sets its own.
func (m *Model) Adapters() []Adapter { return slices.Clone(m.selection.listed) }

// WithAdapters returns the model with other adapters, from among those that its options name. The two are one model in
// all else: their requests share slots and steps, and closing either closes both.
func (m *Model) WithAdapters(adapters []Adapter) (*Model, error) {
	if err := m.blueprint.CheckAdapters(adapters); err != nil {
		return nil, err
	}
	return &Model{instance: m.instance, selection: m.choose(adapters)}, nil
}

func (m *Model) choose(adapters []Adapter) selection {
	s := selection{listed: slices.Clone(adapters)}
	for _, a := range adapters {
		if scale := float32(a.Scale); scale != 0 {
			i := m.blueprint.findAdapter(a.Path)
			s.mix = append(s.mix, kernels.Ingredient{Adapter: i, Scale: scale})
			s.cacheKey += fmt.Sprintln("", m.adapters.files[i].Identity(), scale)
			s.fingerprint += fmt.Sprintln(m.adapters.fingerprints[i], scale)
		}
	}
	return s
}

// rescaled returns the model as a request's scales make it.
func (m *Model) rescaled(scales []AdapterScale) (*Model, error) {
	if len(scales) == 0 {
		return m, nil
	}
	adapters := m.Adapters()
	for i := range adapters {
		adapters[i].Scale = 0
	}
	for i, s := range scales {
		switch {
		case s.ID < 0 || s.ID >= len(adapters):
			return nil, &RequestError{"lora", fmt.Sprintf("lora[%d] has the id %d, and the model has %d adapters: /lora-adapters lists them", i, s.ID, len(adapters))}
		case !isScale(s.Scale):
			return nil, &RequestError{"lora", fmt.Sprintf("lora[%d] has the scale %v: %s", i, s.Scale, scaleRange)}
		}
		adapters[s.ID].Scale = s.Scale
	}
	return m.WithAdapters(adapters)
}

const scaleRange = "give one from -100 to 100"

func isScale(scale float64) bool { return math.Abs(scale) <= 100 }

// A plannedAdapter is what a blueprint knows of one version of an adapter's file.
type plannedAdapter struct {
	path   string
	header *gguf.Header
	err    error // why it cannot be applied
}

func (b *Blueprint) findAdapter(path string) int {
	return slices.IndexFunc(b.adapters, func(a plannedAdapter) bool { return a.path == path })
}

// CheckAdapters returns the error that [Model.WithAdapters] would.
func (b *Blueprint) CheckAdapters(adapters []Adapter) error {
	for _, a := range adapters {
		switch i := b.findAdapter(a.Path); {
		case i < 0:
			return fmt.Errorf("the adapter %s is not loaded: name it in the model's options", a.Path)
		case b.adapters[i].err != nil:
			return b.adapters[i].err
		case !isScale(a.Scale):
			return fmt.Errorf("the adapter %s has the scale %v: %s", a.Path, a.Scale, scaleRange)
		}
	}
	return nil
}

// AdapterFiles returns the paths of all the adapters that the options name, each once.
func (o Options) AdapterFiles() []string {
	paths := slices.Clone(o.SpareAdapters)
	for _, a := range o.Adapters {
		paths = append(paths, a.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// planAdapters checks and sizes the adapters. The program that it puts them in can be measured, but not run.
func (b *Blueprint) planAdapters(program *kernels.Program, f *gguf.File) error {
	paths := b.options.AdapterFiles()
	if len(paths) == 0 {
		return nil
	}
	base, open := lora.NewBase(f, program), openAdapters{files: make([]*gguf.File, len(paths))}
	defer open.close()
	for i, path := range paths {
		planned := plannedAdapter{path: path}
		if file, err := gguf.Open(path); err != nil {
			planned.err = fmt.Errorf("open the adapter: %w", err)
		} else if err := base.Check(file.Header); err != nil {
			planned.err = fmt.Errorf("cannot apply the adapter %s: %w", path, err)
			file.Close()
		} else {
			planned.header, open.files[i] = file.Header, file
			b.info.AdapterBytes += lora.Bytes(file.Header)
		}
		b.adapters = append(b.adapters, planned)
	}
	base.Apply(open.files)
	return b.CheckAdapters(b.options.Adapters)
}

// openAdapters are the files of a blueprint's adapters, in its order. Those that cannot be applied are nil.
type openAdapters struct {
	files        []*gguf.File
	fingerprints []string // empty without a disk cache
}

// open leaves what it has opened to be closed, even if it fails.
func (o *openAdapters) open(b *Blueprint, fingerprint bool) (err error) {
	o.files, o.fingerprints = make([]*gguf.File, len(b.adapters)), make([]string, len(b.adapters))
	for i, a := range b.adapters {
		if a.err != nil {
			continue
		}
		if o.files[i], err = reopen("adapter", a.path, a.header); err != nil {
			return err
		}
		if fingerprint {
			if o.fingerprints[i], err = readFile(o.files[i], fileFingerprint); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *openAdapters) apply(program *kernels.Program, f *gguf.File) {
	if len(o.files) > 0 {
		lora.NewBase(f, program).Apply(o.files)
	}
}

// changed returns a [gguf.ErrChanged] if a file of one of the mixes has been overwritten.
func (o *openAdapters) changed(mixes ...kernels.Mix) error {
	for i, mix := range mixes {
		if i > 0 && slices.Equal(mix, mixes[i-1]) {
			continue
		}
		for _, ingredient := range mix {
			if err := o.files[ingredient.Adapter].Changed(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *openAdapters) close() {
	for _, f := range o.files {
		if f != nil {
			f.Close()
		}
	}
}
