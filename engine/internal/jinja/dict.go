package jinja

import "math"

// A Dict is a mapping that keeps its keys in order of insertion. The zero value is empty.
type Dict struct {
	entries []entry
	index   map[any]int // by hash, once a search would be slow
}

type entry struct {
	hash       any // a string for a Text, and see renderer.hash
	key, value Value
}

// Set adds or replaces an entry.
func (d *Dict) Set(key Text, v Value) { d.put(entry{key.s, key, v}) }

// Get returns the value of a key.
func (d *Dict) Get(key string) (Value, bool) {
	if d == nil {
		return nil, false
	}
	if d.index != nil {
		return d.lookup(key)
	}
	for i := range d.entries {
		if s, ok := d.entries[i].hash.(string); ok && s == key {
			return d.entries[i].value, true
		}
	}
	return nil, false
}

// All yields the entries whose keys are strings, in order.
func (d *Dict) All(yield func(string, Value) bool) {
	for _, e := range d.all() {
		if key, ok := e.hash.(string); ok && !yield(key, e.value) {
			return
		}
	}
}

func (d *Dict) all() []entry {
	if d == nil {
		return nil
	}
	return d.entries
}

func (d *Dict) find(hash any) (int, bool) {
	if d.index != nil {
		i, ok := d.index[hash]
		return i, ok
	}
	for i := range d.entries {
		if d.entries[i].hash == hash {
			return i, true
		}
	}
	return 0, false
}

func (d *Dict) lookup(hash any) (Value, bool) {
	if i, ok := d.find(hash); ok {
		return d.entries[i].value, true
	}
	return nil, false
}

func (d *Dict) put(e entry) {
	if i, ok := d.find(e.hash); ok {
		d.entries[i].value = e.value
		return
	}
	d.entries = append(d.entries, e)
	if d.index == nil && len(d.entries) > 8 {
		d.index = map[any]int{}
	}
	for i := len(d.index); d.index != nil && i < len(d.entries); i++ {
		d.index[d.entries[i].hash] = i
	}
}

// store pays for an entry and sets it.
func (r *renderer) store(d *Dict, key, v Value) {
	r.allocate(1, entryBytes)
	d.put(entry{r.hash(key), key, v})
}

// hash returns a comparable stand-in for a key, the same for keys that Python holds equal.
func (r *renderer) hash(key Value) any {
	switch key := key.(type) {
	case Text:
		r.scan(len(key.s))
		return key.s
	case bool:
		n, _ := asInt(key)
		return n
	case float64:
		if key == math.Trunc(key) && math.Abs(key) < 1<<63 {
			return int(key)
		}
		return math.Float64bits(key)
	case bigInt:
		r.scan(len(key))
	case undefined:
		return undefined{}
	case *List:
		if key.kind == tuple {
			return [1]string{r.repr(key).s}
		}
		fail("a %s cannot be a key", key.kind)
	case *Dict, *function:
		fail("a %s cannot be a key", typeName(key))
	}
	return key
}
