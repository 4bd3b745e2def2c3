package api

import (
	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// readFormat reads the constraint on a reply, from llama-server's fields and those of a dialect. It returns nil if there is none.
func readFormat(body field.Object, typed []field.Value) *engine.Format {
	var chosen *engine.Format
	choose := func(v field.Value, f engine.Format) {
		switch {
		case !f.JSON && f.Schema == nil && f.Grammar == "":
		case chosen == nil, chosen.JSON && f.Schema != nil: // llama-server lets a schema narrow JSON mode
			chosen = &f
		default:
			v.Fail("is a second format for the reply: give only one")
		}
	}
	for _, v := range append(typed, body.Get("response_format")) {
		choose(v, readTypedFormat(v.Object()))
	}
	schema, grammar := body.Get("json_schema"), body.Get("grammar")
	choose(schema, engine.Format{Schema: ReadSchema(schema)})
	choose(grammar, engine.Format{Grammar: grammar.Text()})
	return chosen
}

// readTypedFormat reads {"type": ...}, whose schema is beside the type or, in chat completions, one level down.
func readTypedFormat(o field.Object) engine.Format {
	schema := o.Get("schema")
	if wrapper := o.Get("json_schema"); wrapper.Given() {
		schema = wrapper.Object().Get("schema")
	}
	kind := o.Get("type")
	switch name := kind.Text(); {
	case name == "text", name == "" && !schema.Given():
	case name == "json_object" && !schema.Given():
		return engine.Format{JSON: true}
	case name == "json_object", name == "json_schema":
		if !schema.Given() {
			schema.Want("a JSON Schema")
		}
		return engine.Format{Schema: ReadSchema(schema)}
	default:
		kind.Fail("must be text, json_object or json_schema, not %.32q", name)
	}
	return engine.Format{}
}

// ReadSchema returns a JSON Schema as it was sent, or nil. Whether it can be enforced is for the engine to say.
func ReadSchema(v field.Value) []byte {
	if v.Given() && !v.IsObject() && !v.IsBool() {
		v.Want("a JSON Schema")
	}
	return v.Raw()
}
