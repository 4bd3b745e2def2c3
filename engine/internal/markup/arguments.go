package markup

import (
	"regexp"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
)

const (
	// mostHinted is how many bytes of the schemas that are not strict are worth compiling for one request.
	mostHinted = 16 << 10
	// mostCompiled bounds the bytes of one request's grammars of arguments, and so the time that they take.
	mostCompiled = 32 << 20
)

// argumentsOf matches a tool's arguments. Where a call is forced on a model, which may have nothing in mind, a schema
// that is not strict is enforced too if that is possible and cheap.
func (b *builder) argumentsOf(t *tool, forced bool) (grammar.Expr, error) {
	if !t.strict {
		return b.hint(t, forced), nil
	}
	g, err := b.arguments(t)
	if err != nil {
		return nil, refuse(t.field+".parameters", "the tool %s is strict: %v", t.name, err)
	}
	if b.compiled += g.Bytes(); b.compiled > mostCompiled {
		return nil, refuse("tools", "the strict tools' grammars are together over the limit of %d MiB: make fewer of them strict", mostCompiled>>20)
	}
	return g.Expr(), nil
}

func (b *builder) hint(t *tool, forced bool) grammar.Expr {
	if !forced || b.hinted+len(t.parameters) > mostHinted {
		return b.anyArguments()
	}
	b.hinted += len(t.parameters)
	g, err := b.arguments(t)
	if err != nil || b.compiled+g.Bytes() > mostCompiled/4 {
		b.hinted += mostHinted / 4 // finding that out can take long
		return b.anyArguments()
	}
	b.compiled += g.Bytes()
	return g.Expr()
}

// arguments compiles a tool's schema in the format's notation.
func (b *builder) arguments(t *tool) (*grammar.Grammar, error) {
	s := b.syntax
	return b.model.Grammars.Get("arguments of "+s.name, string(t.parameters), func() (*grammar.Grammar, error) {
		var n schema.Notation
		if s.quote != "" {
			n.Quote, n.RawUntil = b.exact(s.quote), s.quote
		}
		if s.parameter != "" {
			n.Parameter, n.RawUntil = b.parameter, s.valueClose
			n.Avoid = func(key string) string { return lookalikes(t.typesOf(key)) }
		}
		return schema.CompileArguments(t.parameters, n)
	})
}

func (b *builder) anyArguments() grammar.Expr {
	const key = "$arguments"
	if b.literals[key] == nil {
		if b.syntax.parameter != "" {
			name := grammar.Repeat(grammar.Char(grammar.ClassOf("<>\n").Not()), 1, longestWord/4)
			b.literals[key] = grammar.Repeat(b.parameter(name, grammar.AnyText(b.syntax.valueClose)), 0, grammar.Unbounded)
		} else {
			g, _ := b.arguments(&tool{parameters: []byte("{}")}) // it has nothing to refuse
			b.literals[key] = g.Expr()
		}
	}
	return b.literals[key]
}

func (b *builder) parameter(key, value grammar.Expr) grammar.Expr {
	s := b.syntax
	return grammar.Sequence(
		b.exact(s.keyOpen), key, b.pattern(s.keyClose, nil, nil), b.exact(s.pad), value, b.exact(s.pad+s.valueClose), b.space)
}

// lookalikes returns a regular expression for the raw strings that the parser might read as one of the other types.
func lookalikes(types typeSet) string {
	var ways []string
	for _, way := range []struct {
		typeSet
		start string
	}{
		{number, `-?\d[\d.eE+-]*\s*$`}, {boolean, `(true|True|false|False)\s*$`}, {null, `(null|None)\s*$`},
		{array, regexp.QuoteMeta("[")}, {object, regexp.QuoteMeta("{")},
	} {
		if types&way.typeSet != 0 {
			ways = append(ways, way.start)
		}
	}
	if ways == nil {
		return ""
	}
	return `^\s*(` + strings.Join(ways, "|") + ")"
}
