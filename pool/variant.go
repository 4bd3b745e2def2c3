package pool

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf"
)

// A variant is one of several named models that differ only in their adapters. They are one entry, so they are loaded
// once and share their slots and steps.
type variant struct {
	names    []string // its id, and then its aliases
	adapters []engine.Adapter
}

// joinVariants returns the named files, with those that differ only in their adapters joined. The first of them gives
// the entry its id, and all other names become its aliases.
func joinVariants(origins []*origin) (sources []Source) {
	var named []Source
	adapted := map[string]bool{} // by path
	for _, o := range origins {
		if s := o.files; o.list == nil {
			named = append(named, s[0])
			adapted[absolute(s[0].Path)] = adapted[absolute(s[0].Path)] || len(s[0].Options.Adapters) > 0
		}
	}
	for _, s := range named {
		if i := slices.IndexFunc(sources, s.canJoin); i >= 0 && adapted[absolute(s.Path)] {
			sources[i].join(s)
		} else {
			sources = append(sources, s)
		}
	}
	return sources
}

func (s Source) names() []string { return append([]string{s.id()}, s.Aliases...) }

// canJoin leaves sources whose names collide apart, for the catalog to refuse.
func (s Source) canJoin(other Source) bool {
	common := func(s Source) Source {
		s.Options.Adapters, s.Options.SpareAdapters = nil, nil
		return Source{Path: absolute(s.Path), Options: s.Options, NoMmap: s.NoMmap, Mlock: s.Mlock}
	}
	taken := other.names()
	return reflect.DeepEqual(common(s), common(other)) &&
		!slices.ContainsFunc(s.names(), func(name string) bool { return slices.Contains(taken, name) })
}

func (s *Source) join(other Source) {
	if s.variants == nil {
		s.variants = []variant{{s.names(), s.Options.Adapters}}
	}
	s.variants = append(s.variants, variant{other.names(), other.Options.Adapters})
	s.Aliases = slices.Concat(s.Aliases, other.names())
	s.Options.Adapters, s.Options.SpareAdapters = nil, slices.Concat(s.Options.AdapterFiles(), other.Options.AdapterFiles())
	s.Pinned, s.Preload = s.Pinned || other.Pinned, s.Preload || other.Preload
}

// ids returns the ids of the models that an entry serves.
func (e *entry) ids() []string {
	if e.variants == nil {
		return []string{e.ID}
	}
	ids := make([]string, len(e.variants))
	for i, v := range e.variants {
		ids[i] = v.names[0]
	}
	return ids
}

// variant returns the model that a name means, which the catalog has matched to e.
func (e *entry) variant(name string) variant {
	exact := func(known string) bool { return known == name }
	near := func(known string) bool { return strings.EqualFold(known, trimGGUF(name)) }
	for _, matches := range []func(string) bool{exact, near} {
		for _, v := range e.variants {
			if slices.ContainsFunc(v.names, matches) {
				return v
			}
		}
	}
	return variant{[]string{e.ID}, e.Options.Adapters}
}

// checkVariants returns, by id, why variants cannot be served although their file can.
func (s Source) checkVariants(b *engine.Blueprint) map[string]error {
	faults := map[string]error{}
	for _, v := range s.variants {
		if err := b.CheckAdapters(v.adapters); err != nil {
			faults[v.names[0]] = err
		}
	}
	return faults
}

// variantFault returns the first of those faults. It needs Pool.mu.
func (e *entry) variantFault() error {
	for _, id := range e.ids() {
		if e.facts != nil && e.facts.faults[id] != nil {
			return &LoadError{ID: id, Err: e.facts.faults[id]}
		}
	}
	return nil
}

// adapt gives a lease that has been granted the adapters of its variant, or releases it.
func (l *Lease) adapt() error {
	if l.version.entry.variants == nil {
		return nil
	}
	model, err := l.model.WithAdapters(l.variant.adapters)
	if err != nil {
		l.Release()
		return &LoadError{ID: l.ID(), Err: err}
	}
	l.model = model
	return nil
}

// describeVariant turns the status of an entry into that of one of its models.
func (p *Pool) describeVariant(e *entry, s ModelStatus, name string) ModelStatus {
	v := e.variant(name)
	if s.Adapters = slices.Clone(v.adapters); e.variants == nil {
		return s
	}
	s.ID, s.Aliases = v.names[0], slices.Clone(v.names[1:])
	if s.ID != e.ID {
		s.Base, s.Memory, s.Active, s.Queued = e.ID, 0, 0, 0
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if e.facts != nil && e.facts.faults[s.ID] != nil {
		s.Err, s.State = cmp.Or(s.Err, e.facts.faults[s.ID]), Unloaded
	}
	return s
}

// companions spells the versions of the draft model and the adapters, so that a change to any of them shows.
func (s Source) companions() string {
	var versions strings.Builder
	for _, path := range append(s.Options.AdapterFiles(), s.Options.Speculation.Model) {
		if path != "" {
			identity, _ := gguf.Identify(path) // opening it says what is wrong
			fmt.Fprint(&versions, identity)
		}
	}
	return versions.String()
}
