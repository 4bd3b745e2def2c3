package jinja

import "slices"

// findTest returns the test of that name, as in "x is name". An unknown one fails when it is applied.
func findTest(name string) builtin {
	if test := knownTest(name); test != nil {
		return test
	}
	return func(*renderer, Value, arguments) Value { return fail("there is no test %.50q", name) }
}

func knownTest(name string) builtin {
	switch name {
	case "defined":
		return predicate(func(v Value) bool { return typeName(v) != "Undefined" })
	case "undefined":
		return isType("Undefined")
	case "none":
		return isType("None")
	case "boolean":
		return isType("bool")
	case "integer":
		return isType("int")
	case "float":
		return isType("float")
	case "number":
		return isType("bool", "int", "float")
	case "string":
		return isType("str")
	case "mapping":
		return isType("dict")
	case "sequence":
		return isType("str", "list", "tuple", "group", "dict", "range", "Undefined")
	case "callable":
		return isType("function", "LoopContext", "Undefined")
	case "iterable":
		return predicate(func(v Value) bool {
			switch v.(type) {
			case Text, *List, *Dict, intRange, *loop, undefined:
				return true
			}
			return false
		})
	case "true", "false":
		return predicate(func(v Value) bool { return v == (name == "true") })
	case "escaped":
		return predicate(func(v Value) bool { t, _ := v.(Text); return t.markup })
	case "lower", "upper":
		return stringMethods["is"+name]
	case "even":
		return plain(func(r *renderer, v Value) Value { return r.equal(r.operate("%", v, 2), 0) })
	case "odd":
		return plain(func(r *renderer, v Value) Value { return r.equal(r.operate("%", v, 2), 1) })
	case "divisibleby":
		return relation(func(r *renderer, x, y Value) bool { return r.equal(r.operate("%", x, y), 0) })
	case "sameas":
		return relation(same)
	case "filter":
		return predicate(func(v Value) bool {
			name := shortName(v)
			return scalarFilters[name] != nil || sequenceFilter(name) != nil
		})
	case "test":
		return predicate(func(v Value) bool { return knownTest(shortName(v)) != nil })
	}
	if operator, ok := comparisonTests[name]; ok {
		return relation(func(r *renderer, x, y Value) bool { return r.compare(operator, x, y) })
	}
	return nil
}

var comparisonTests = map[string]string{
	"==": "==", "eq": "==", "equalto": "==", "!=": "!=", "ne": "!=", "in": "in",
	"<": "<", "lt": "<", "lessthan": "<", "<=": "<=", "le": "<=",
	">": ">", "gt": ">", "greaterthan": ">", ">=": ">=", "ge": ">=",
}

func shortName(v Value) string {
	t, _ := v.(Text)
	return t.s[:min(len(t.s), maxName)]
}

func predicate(holds func(Value) bool) builtin {
	return plain(func(_ *renderer, v Value) Value { return holds(v) })
}

func isType(names ...string) builtin {
	return predicate(func(v Value) bool { return slices.Contains(names, typeName(v)) })
}

func relation(holds func(r *renderer, x, y Value) bool) builtin {
	return func(r *renderer, v Value, a arguments) Value { return holds(r, v, a.bind("other", required)[0]) }
}

// same is Python's "is". Strings and numbers have no identity here, so equal ones are the same.
func same(r *renderer, x, y Value) bool {
	switch x.(type) {
	case *List, *Dict:
		return x == y
	}
	return typeName(x) == typeName(y) && r.equal(x, y)
}
