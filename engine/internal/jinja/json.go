package jinja

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"
)

// ParseJSON reads JSON as Python does, keeping the order of keys. All of its text, keys included, is the caller's.
func ParseJSON(data []byte) (Value, error) {
	if err := json.Unmarshal(data, new(json.RawMessage)); err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decodeJSON(decoder, 0)
}

func decodeJSON(decoder *json.Decoder, depth int) (Value, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("nested more than %d deep", maxNesting)
	}
	token, err := decoder.Token()
	switch token := token.(type) {
	case string:
		return Untrusted(token), nil
	case json.Number:
		if strings.ContainsAny(string(token), ".eE") {
			f, _ := token.Float64() // out of range is infinite, as in Python
			return f, nil
		}
		if n, err := strconv.Atoi(string(token)); err == nil {
			return n, nil
		}
		return bigInt(token), nil
	case json.Delim:
		var items []Value
		for decoder.More() {
			item, err := decodeJSON(decoder, depth+1)
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		if _, err := decoder.Token(); token == '[' || err != nil {
			return NewList(items...), err
		}
		d := new(Dict)
		for pair := range slices.Chunk(items, 2) {
			d.Set(pair[0].(Text), pair[1])
		}
		return d, nil
	}
	return token, err
}

// A jsonWriter is Python's json.dumps.
type jsonWriter struct {
	*builder
	ascii, sorted bool
	indent        *Text // nil for one line
	comma, colon  Text
}

// toJSON is the filter as transformers defines it, which leaves HTML's characters alone.
func toJSON(r *renderer, v Value, a arguments) Value {
	p := a.bind("ensure_ascii", false, "indent", nil, "separators", nil, "sort_keys", false)
	w := jsonWriter{builder: r.builder(), ascii: truth(p[0]), sorted: truth(p[3])}
	w.comma, w.colon = Untrusted(", "), Untrusted(": ")
	if p[1] != nil {
		w.indent, w.comma = new(r.indentation(p[1])), Untrusted(",")
	}
	if p[2] != nil {
		separators := r.iterate(p[2])
		if len(separators) != 2 {
			fail("tojson needs two separators")
		}
		w.comma, w.colon = mustText(separators[0]), mustText(separators[1])
	}
	w.value(v, 0)
	return w.text()
}

// indentation returns width itself if it is a string, else that many spaces.
func (r *renderer) indentation(width Value) Text {
	if t, ok := width.(Text); ok {
		return t
	}
	b := r.builder()
	b.repeat(Untrusted(" "), mustInt(width))
	return b.text()
}

func (w *jsonWriter) value(v Value, level int) {
	w.r.enter()
	defer w.r.leave()
	switch v := v.(type) {
	case Text:
		w.string(v)
	case *Dict:
		entries := v.entries
		if w.sorted {
			entries = slices.Clone(entries)
			slices.SortStableFunc(entries, func(x, y entry) int { return w.r.order(x.key, y.key) })
		}
		w.container("{", "}", len(entries), level, func(i int) {
			key, ok := entries[i].key.(Text)
			if !ok {
				key = Untrusted(jsonScalar(entries[i].key))
			}
			w.string(key)
			w.write(w.colon)
			w.value(entries[i].value, level+1)
		})
	case *List:
		if !v.indexable() {
			mismatch("a value that JSON can hold", v)
		}
		w.container("[", "]", len(v.items), level, func(i int) { w.value(v.items[i], level+1) })
	default:
		w.r.step(4)
		w.invent(jsonScalar(v))
	}
}

func (w *jsonWriter) container(opener, closer string, n, level int, item func(i int)) {
	w.invent(opener)
	for i := range n {
		if i > 0 {
			w.write(w.comma)
		}
		w.newline(level + 1)
		item(i)
	}
	if n > 0 {
		w.newline(level)
	}
	w.invent(closer)
}

func (w *jsonWriter) newline(level int) {
	if w.indent != nil {
		w.invent("\n")
		w.repeat(*w.indent, level)
	}
}

func (w *jsonWriter) string(t Text) {
	w.invent(`"`)
	w.escape(t, func(c rune) string {
		if c >= ' ' && c != '"' && c != '\\' && (c <= '~' || !w.ascii) {
			return ""
		}
		if i := strings.IndexRune("\"\\\n\r\t\b\f", c); i >= 0 {
			return `\` + `"\nrtbf`[i:i+1]
		}
		if c > 0xffff {
			high, low := utf16.EncodeRune(c)
			return fmt.Sprintf(`\u%04x\u%04x`, high, low)
		}
		return fmt.Sprintf(`\u%04x`, c)
	})
	w.invent(`"`)
}

func jsonScalar(v Value) string {
	switch v := v.(type) {
	case nil:
		return "null"
	case bool, int, bigInt:
		return fmt.Sprint(v)
	case float64:
		if math.IsNaN(v) {
			return "NaN"
		}
		return strings.Replace(formatFloat(v), "inf", "Infinity", 1)
	}
	mismatch("a value that JSON can hold", v)
	return ""
}
