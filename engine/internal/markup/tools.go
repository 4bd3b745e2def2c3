package markup

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"unicode"
)

// A tool is a function that the model may call.
type tool struct {
	field      string // where it is in the request
	name       string
	definition json.RawMessage
	parameters json.RawMessage // a JSON Schema
	strict     bool

	schema map[string]any // parameters, decoded when a parameter's type is first wanted
}

// parseTools reads definitions in OpenAI's shape. It passes over what is not a function, and over a name's second use.
func parseTools(data json.RawMessage) (tools []*tool, err error) {
	var entries []struct{ Function json.RawMessage }
	if len(bytes.TrimSpace(data)) > 0 && json.Unmarshal(data, &entries) != nil {
		return nil, refuse("tools", "must be an array of objects")
	}
	seen := map[string]bool{}
	for i, entry := range entries {
		if entry.Function == nil {
			continue
		}
		var f struct {
			Name       string
			Parameters *json.RawMessage
			Strict     bool
		}
		field := fmt.Sprintf("tools[%d].function", i)
		if json.Unmarshal(entry.Function, &f) != nil {
			return nil, refuse(field, "must be an object, whose name is a string and whose strict is true or false")
		}
		if f.Name == "" || len(f.Name) > longestWord || strings.ContainsFunc(f.Name, breaksName) {
			return nil, refuse(field+".name", "%.80q cannot be a tool's name: use letters, digits, _ and -", f.Name)
		}
		t := &tool{field: field, name: f.Name, definition: entry.Function, strict: f.Strict, parameters: []byte(`{"properties":{}}`)}
		if f.Parameters != nil {
			t.parameters = *f.Parameters
		}
		if !seen[t.name] {
			seen[t.name], tools = true, append(tools, t)
		}
	}
	return tools, nil
}

func breaksName(r rune) bool { return unicode.IsControl(r) || strings.ContainsRune(`"\<>[]{}`, r) }

func (plan *Plan) tool(name string) *tool {
	for _, t := range plan.tools {
		if t.name == name {
			return t
		}
	}
	return nil
}

// A typeSet is the types that a parameter may have. A string is written there without quotes, so only the schema can
// tell 42 from "42".
type typeSet int

const (
	rawString typeSet = 1 << iota
	number
	boolean
	null
	array
	object
	anyType = object<<1 - 1
)

var typeNames = map[string]typeSet{
	"string": rawString, "number": number, "integer": number, "boolean": boolean, "null": null, "array": array, "object": object,
}

// typeOf returns the type of the JSON value that begins with a byte, and none for a string.
func typeOf(first byte) typeSet {
	if first == '-' || isDigit(first) {
		return number
	}
	return map[byte]typeSet{'t': boolean, 'f': boolean, 'n': null, '[': array, '{': object}[first]
}

// typesOf returns all types that a parameter may have, and perhaps more. The tool may be nil.
func (t *tool) typesOf(key string) typeSet {
	if t == nil {
		return anyType
	}
	if t.schema == nil && (json.Unmarshal(t.parameters, &t.schema) != nil || t.schema == nil) {
		t.schema = map[string]any{}
	}
	properties, _ := t.schema["properties"].(map[string]any)
	visits := 256 // references can be circular
	return t.typesIn(properties[key], &visits)
}

func (t *tool) typesIn(part any, visits *int) typeSet {
	schema, _ := part.(map[string]any)
	if *visits--; *visits < 0 || schema == nil {
		return anyType
	}
	types := anyType
	// narrow keeps the types of any of a keyword's values.
	narrow := func(value any, typesOf func(any) typeSet) {
		options, isList := value.([]any)
		if !isList {
			options = []any{value}
		}
		var union typeSet
		for _, option := range options {
			union |= typesOf(option)
		}
		if union != 0 {
			types &= union
		}
	}
	within := func(part any) typeSet { return t.typesIn(part, visits) }
	for _, keyword := range []string{"type", "enum", "const", "$ref", "anyOf", "oneOf", "allOf"} {
		switch value, given := schema[keyword]; {
		case !given:
		case keyword == "type":
			narrow(value, func(name any) typeSet { return typeNames[strings.ToLower(fmt.Sprint(name))] })
		case keyword == "enum":
			narrow(value, typeOfValue)
		case keyword == "const":
			types &= typeOfValue(value)
		case keyword == "$ref":
			types &= within(t.follow(fmt.Sprint(value)))
		default:
			narrow(value, within)
		}
	}
	if schema["nullable"] == true {
		types |= null
	}
	return types
}

func typeOfValue(value any) typeSet {
	if _, ok := value.(string); ok {
		return rawString
	}
	text, _ := json.Marshal(value) // it came from JSON
	return typeOf(text[0])
}

// follow returns the part of the schema at a plain reference such as #/$defs/City, or nil.
func (t *tool) follow(reference string) (part any) {
	part = map[string]any{"#": t.schema}
	for name := range strings.SplitSeq(reference, "/") {
		members, _ := part.(map[string]any)
		part = members[name]
	}
	return part
}
