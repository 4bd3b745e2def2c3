package jinja

import (
	"slices"
	"strconv"
	"strings"
)

// sequenceFilter returns the filter over sequences of that name, or nil.
func sequenceFilter(name string) builtin {
	switch name {
	case "length", "count":
		return plain(func(r *renderer, v Value) Value { return r.length(v) })
	case "list":
		return plain(func(r *renderer, v Value) Value { return NewList(r.iterate(v)...) })
	case "first":
		return plain(firstFilter)
	case "last":
		return plain(func(r *renderer, v Value) Value { return r.item(r.indexed(v), -1) })
	case "reverse":
		return plain(reverseFilter)
	case "items":
		return plain(itemsFilter)
	case "join":
		return joinFilter
	case "map":
		return mapFilter
	case "select", "reject", "selectattr", "rejectattr":
		return selector(strings.HasPrefix(name, "select"), strings.HasSuffix(name, "attr"))
	case "sort":
		return sortFilter
	case "dictsort":
		return dictSortFilter
	case "groupby":
		return groupByFilter
	case "unique":
		return uniqueFilter
	case "min":
		return extremeFilter("<")
	case "max":
		return extremeFilter(">")
	case "sum":
		return sumFilter
	case "batch":
		return batchFilter
	case "slice":
		return sliceFilter
	}
	return nil
}

// indexed returns v in a form that takes an index.
func (r *renderer) indexed(v Value) Value {
	switch v.(type) {
	case Text, intRange:
		return v
	}
	return NewList(r.iterate(v)...)
}

func firstFilter(r *renderer, v Value) Value {
	if l, ok := v.(*List); ok && l.kind == generator && len(l.items) > 0 {
		first := l.items[0]
		l.items = l.items[1:]
		return first
	}
	return r.item(r.indexed(v), 0)
}

func reverseFilter(r *renderer, v Value) Value {
	if t, ok := v.(Text); ok {
		return r.slice(t, nil, nil, -1)
	}
	reversed := &List{items: r.pick(r.iterate(v), nil, nil, -1), kind: generator}
	if typeName(v) == string(generator) {
		reversed.kind = list
	}
	return reversed
}

func itemsFilter(r *renderer, v Value) Value {
	if _, missing := v.(undefined); missing {
		return r.newList(generator)
	}
	return r.newList(generator, r.pairs(v)...)
}

// pathKey reads one part of a path such as "calls.0.name".
func pathKey(part Text) Value {
	if i, err := strconv.Atoi(part.s); err == nil && i >= 0 {
		return i
	}
	return part
}

// getter returns the function that follows a filter's attribute argument from an item. What is missing becomes
// fallback, unless that is nil.
func (r *renderer) getter(path, fallback Value) func(Value) Value {
	var keys []Value
	if t, ok := path.(Text); ok {
		for _, part := range r.splitAt(t, ".") {
			keys = append(keys, pathKey(mustText(part)))
		}
	} else if path != nil {
		keys = []Value{path}
	}
	return func(v Value) Value {
		r.step(1 + 2*len(keys))
		for _, key := range keys {
			v = r.item(v, key)
			if _, missing := v.(undefined); missing && fallback != nil {
				v = fallback
			}
		}
		return v
	}
}

func (r *renderer) splitAt(t Text, separator string) []Value {
	return r.iterate(splitter(false)(r, t, arguments{list: []Value{Trusted(separator)}}))
}

func sumFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("attribute", nil, "start", 0)
	get, sum := r.getter(p[0], nil), p[1]
	for _, item := range r.iterate(v) {
		sum = r.operate("+", sum, get(item))
	}
	return sum
}

func joinFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("d", Text{}, "attribute", nil)
	get, separator, b := r.getter(p[1], nil), r.str(p[0]), r.builder()
	for i, item := range r.iterate(v) {
		if i > 0 {
			b.write(separator)
		}
		b.write(r.str(get(item)))
	}
	return b.text()
}

// delegate returns the filter or test that the first argument names, with the other arguments bound.
func (r *renderer) delegate(find func(string) builtin, a arguments) func(Value) Value {
	if len(a.list) == 0 {
		fail("the name of a filter or a test is missing")
	}
	name := mustText(a.list[0]).s
	r.scan(len(name))
	f, rest := find(name), arguments{a.list[1:], a.named}
	return func(v Value) Value {
		r.enter()
		defer r.leave()
		r.step(2)
		return f(r, v, rest)
	}
}

func mapFilter(r *renderer, v Value, a arguments) Value {
	if !truth(v) {
		return r.newList(generator)
	}
	var f func(Value) Value
	if len(a.list) == 0 {
		p := a.bind("attribute", required, "default", nil)
		f = r.getter(p[0], p[1])
	} else {
		f = r.delegate(findFilter, a)
	}
	var mapped []Value
	for _, item := range r.iterate(v) {
		mapped = r.push(mapped, f(item))
	}
	return r.newList(generator, mapped...)
}

func selector(keep, byAttribute bool) builtin {
	return func(r *renderer, v Value, a arguments) Value {
		if !truth(v) {
			return r.newList(generator)
		}
		var path Value
		if byAttribute {
			if len(a.list) == 0 {
				fail("the name of an attribute is missing")
			}
			path, a.list = a.list[0], a.list[1:]
		}
		get, test := r.getter(path, nil), func(v Value) Value { return v }
		if len(a.list) > 0 {
			test = r.delegate(findTest, a)
		}
		var kept []Value
		for _, item := range r.iterate(v) {
			if truth(test(get(item))) == keep {
				kept = append(kept, item)
			}
		}
		return r.newList(generator, kept...)
	}
}

func positive(v Value) int {
	n := mustInt(v)
	if n <= 0 {
		fail("expected a positive count")
	}
	return n
}

// filled returns a list of the items, made up to n with fill unless that is nil.
func (r *renderer) filled(items []Value, n int, fill Value) *List {
	for items = slices.Clip(items); fill != nil && len(items) < n; {
		items = r.push(items, fill)
	}
	return r.newList(list, items...)
}

func batchFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("linecount", required, "fill_with", nil)
	var batches []Value
	for batch := range slices.Chunk(r.iterate(v), positive(p[0])) {
		batches = r.push(batches, r.filled(batch, positive(p[0]), p[1]))
	}
	return r.newList(generator, batches...)
}

func sliceFilter(r *renderer, v Value, a arguments) Value {
	p := a.bind("slices", required, "fill_with", nil)
	items, n := r.iterate(v), positive(p[0])
	short, longer := len(items)/n, len(items)%n
	var columns []Value
	for i := range n {
		height := short
		if i < longer {
			height++
		}
		columns, items = r.push(columns, r.filled(items[:height], short+1, p[1])), items[height:]
	}
	return r.newList(generator, columns...)
}
