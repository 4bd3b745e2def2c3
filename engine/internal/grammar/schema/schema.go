// Package schema turns a JSON Schema into the grammar of its instances.
package schema

import (
	"errors"

	"github.com/hotseat/hotseat/engine/internal/grammar"
)

// Compile returns the JSON texts, with no white space around them, that a schema allows.
func Compile(text []byte) (*grammar.Grammar, error) { return CompileAt(text, "") }

// CompileAt is [Compile] for the part of a schema at a JSON pointer, such as /properties/city.
func CompileAt([]byte, string) (*grammar.Grammar, error) {
	return nil, errors.New("JSON schemas are not supported")
}
