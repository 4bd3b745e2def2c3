package jinja

var globals = map[string]builtin{
	"raise_exception": func(r *renderer, _ Value, a arguments) Value {
		panic(&Raised{Message: r.str(a.bind("message", required)[0]).s})
	},
	"strftime_now": func(r *renderer, _ Value, a arguments) Value {
		return r.strftime(mustText(a.bind("format", required)[0]))
	},
	"range": makeRange,
	"dict":  func(r *renderer, _ Value, a arguments) Value { return r.makeDict(a) },
	"namespace": func(r *renderer, _ Value, a arguments) Value {
		return &namespace{*r.makeDict(a)}
	},
	"cycler": func(r *renderer, _ Value, a arguments) Value {
		if len(a.list) == 0 {
			fail("a cycler needs something to cycle through")
		}
		return &cycler{items: r.newList(tuple, a.list...).items}
	},
	"joiner": func(r *renderer, _ Value, a arguments) Value {
		r.allocate(1, objectBytes)
		separator, next := a.bind("sep", Trusted(", "))[0], Value(Text{})
		return &function{builtin: func(*renderer, Value, arguments) (v Value) {
			v, next = next, separator
			return v
		}}
	},
}

func makeRange(_ *renderer, _ Value, a arguments) Value {
	p := a.bind("start", required, "stop", nil, "step", 1)
	if len(a.list) == 1 {
		p[0], p[1] = 0, p[0]
	}
	g := newRange(mustInt(p[0]), mustInt(p[1]), mustInt(p[2]))
	if g.stride == 0 {
		fail("a range's step cannot be zero")
	}
	if g.count > maxRange {
		fail("a range may have at most %d items", maxRange)
	}
	return g
}

// makeDict is Python's dict(): a mapping or pairs, and then keywords.
func (r *renderer) makeDict(a arguments) *Dict {
	d := new(Dict)
	switch source := (arguments{list: a.list}).bind("source", new(Dict))[0].(type) {
	case *Dict:
		for _, e := range source.entries {
			r.store(d, e.key, e.value)
		}
	default:
		for _, item := range r.iterate(source) {
			pair := r.iterate(item)
			if len(pair) != 2 {
				fail("a dict is made of pairs")
			}
			r.store(d, pair[0], pair[1])
		}
	}
	for _, e := range a.named.all() {
		r.store(d, e.key, e.value)
	}
	return d
}

// A namespace is the one object whose attributes a template may set.
type namespace struct{ Dict }

type cycler struct {
	items []Value
	at    int
}

func (c *cycler) attribute(name string) (Value, bool) {
	switch name {
	case "current":
		return c.items[c.at], true
	case "next":
		return &function{builtin: func(*renderer, Value, arguments) Value {
			current := c.items[c.at]
			c.at = (c.at + 1) % len(c.items)
			return current
		}}, true
	case "reset":
		return &function{builtin: func(*renderer, Value, arguments) Value {
			c.at = 0
			return nil
		}}, true
	}
	return nil, false
}
