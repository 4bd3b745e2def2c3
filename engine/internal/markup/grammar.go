package markup

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
)

const (
	// widestGap bounds the white space in a constrained reply's markup. A model that may pad without end sometimes does.
	widestGap = 16
	// hintBytes is how much of the schemas that are not strict is worth compiling for one request.
	hintBytes = 16 << 10
)

// constrain sets the plan's grammar, if the request asks for anything that the model might not do by itself.
func (plan *Plan) constrain(r Request, format *grammar.Grammar, mayThink bool) error {
	mustCall := r.MustCall || r.Tool != ""
	hasStrict := slices.ContainsFunc(plan.tools, func(t *tool) bool { return t.strict })
	forbidsCalls := plan.syntax != nil && !plan.readsCalls
	if format == nil && !mustCall && !hasStrict && !forbidsCalls {
		return nil
	}
	if plan.syntax == nil && plan.frame.answer == "" && (!mayThink || plan.start == midAnswer) {
		plan.Grammar = format
		return nil
	}
	b := &builder{Plan: plan, space: grammar.Repeat(oneOf(" \t\n"), 0, widestGap), literals: map[string]grammar.Expr{}}
	calls, answer := grammar.Choice(), grammar.Choice()
	if plan.readsCalls {
		var err error
		if calls, err = b.calls(r.Tool, mustCall); err != nil {
			return err
		}
	}
	switch {
	case mustCall:
	case format != nil:
		answer = b.framed(format.Expr())
	case plan.leading:
		answer = b.framed(b.prose())
	case plan.frame.answer != "" && !plan.frame.bare:
		answer = grammar.Sequence(b.framed(b.prose()), grammar.Optional(calls))
	default:
		prose := b.prose()
		answer = grammar.Sequence(prose, grammar.Repeat(grammar.Sequence(calls, prose), 0, grammar.Unbounded))
	}
	whole := grammar.Choice(answer, grammar.Sequence(b.space, calls))
	if plan.start != midAnswer {
		whole = b.afterThinking(whole, calls, mayThink || format == nil && !mustCall)
	}
	g, err := grammar.Compile(whole)
	if err != nil {
		return refuse("tools", "the reply cannot be held to these: %v", err)
	}
	plan.Grammar = g
	return nil
}

// A builder makes the grammar of a plan's replies.
type builder struct {
	*Plan
	space    grammar.Expr
	literals map[string]grammar.Expr
}

func oneOf(chars string) grammar.Expr { return grammar.Char(classOf(chars)) }

func classOf(chars string) grammar.Class {
	var ranges []grammar.Range
	for _, r := range chars {
		ranges = append(ranges, grammar.Range{Low: r, High: r})
	}
	return grammar.NewClass(ranges...)
}

// exact matches text, and those of its markers that are control tokens as such.
func (b *builder) exact(text string) grammar.Expr {
	if b.literals[text] == nil {
		var parts []grammar.Expr
		done := 0
		for _, at := range markers.FindAllStringIndex(text, -1) {
			if id, ok := b.model.token(text[at[0]:at[1]]); ok && b.model.Tokens.IsControl(id) {
				parts, done = append(parts, grammar.Literal(text[done:at[0]]), grammar.Token(id)), at[1]
			}
		}
		b.literals[text] = grammar.Sequence(append(parts, grammar.Literal(text[done:]))...)
	}
	return b.literals[text]
}

// afterThinking puts before an answer whatever reasoning the model may do.
func (b *builder) afterThinking(answer, calls grammar.Expr, mayThink bool) grammar.Expr {
	f := b.frame
	block := grammar.Sequence(grammar.AnyText(f.thought), b.exact(f.thought), b.space, answer)
	if b.readsCalls && !b.syntax.unmarked {
		block = grammar.Choice(block, grammar.Sequence(grammar.AnyText(append(b.triggers(), f.thought)...), calls))
	}
	switch {
	case b.start == opened || b.start == midThought:
		return block
	case b.start == closed:
		return grammar.Sequence(b.space, answer)
	case mayThink && f.think != "":
		return grammar.Choice(answer, grammar.Sequence(b.space, b.exact(f.think), block))
	}
	return answer
}

func (b *builder) triggers() []string { return slices.Clone(b.syntax.triggers) }

// framed puts an answer between the frame's marks.
func (b *builder) framed(answer grammar.Expr) grammar.Expr {
	f := b.frame
	if f.bare {
		return grammar.Choice(answer, grammar.Sequence(b.exact(f.answer), answer, b.exact(f.answered)))
	}
	if b.start == midAnswer {
		return grammar.Sequence(answer, b.exact(f.answered))
	}
	return grammar.Sequence(b.exact(f.answer), answer, b.exact(f.answered))
}

// prose matches text in which the parser finds no call.
func (b *builder) prose() grammar.Expr {
	if !b.syntax.leading {
		return grammar.AnyText(append(b.triggers(), b.frame.think)...)
	}
	if b.start == midAnswer {
		return grammar.AnyText()
	}
	// Such a call is a JSON object with a name, at the very start.
	plainStart := grammar.Sequence(b.space, grammar.Char(classOf("{< \t\r\n").Not()), grammar.AnyText())
	return grammar.Choice(plainStart, grammar.AnyText(`"name"`, b.frame.think))
}

// calls matches a run of calls, of one tool if only is set. Where a call is forced on a model, a schema that is not
// strict is enforced too if it can be, since the model may have nothing in mind.
func (b *builder) calls(only string, forced bool) (grammar.Expr, error) {
	var ways []grammar.Expr
	hints := 0
	for _, t := range b.tools {
		if only != "" && t.name != only {
			continue
		}
		var arguments grammar.Expr
		if hints += len(t.parameters); t.strict || forced && hints <= hintBytes {
			g, err := b.arguments(t)
			if err == nil {
				arguments = g.Expr()
			} else if t.strict {
				return nil, refuse(t.field+".parameters", "the tool %s is strict: %v", t.name, err)
			}
		}
		if arguments == nil {
			arguments = b.anyArguments()
		}
		for _, spelling := range b.syntax.calls {
			if spelling.index(nameHole) < spelling.index(argumentsHole) {
				ways = append(ways, b.pattern(spelling.fromLiteral(), t.name, arguments))
			}
		}
	}
	s, call := b.syntax, grammar.Choice(ways...)
	parts := []grammar.Expr{call}
	if s.open != "" {
		parts = []grammar.Expr{b.pattern(s.opening, "", nil), b.space, call}
	}
	if !b.single {
		parts = append(parts, grammar.Repeat(grammar.Sequence(b.spaced(s.joint), call), 0, grammar.Unbounded))
	}
	return grammar.Sequence(append(parts, b.spaced(s.closing), grammar.Optional(b.exact(s.ends)))...), nil
}

// spaced matches a pattern with white space on both sides.
func (b *builder) spaced(p pattern) grammar.Expr {
	if p.index(literal) < 0 {
		return b.space
	}
	return grammar.Sequence(b.space, b.pattern(p.fromLiteral(), "", nil), b.space)
}

func (b *builder) pattern(p pattern, name string, arguments grammar.Expr) grammar.Expr {
	const digits, letters = "0123456789", "abcdefghijklmnopqrstuvwxyz"
	parts := make([]grammar.Expr, len(p))
	for i, a := range p {
		switch a.kind {
		case literal:
			parts[i] = b.exact(a.text)
		case gap:
			if parts[i] = b.space; a.text != "" && i > 0 && p[i-1].kind == nameHole {
				parts[i] = grammar.Repeat(oneOf(" \t\n"), 1, widestGap) // or the name would run on
			}
		case nameHole:
			parts[i] = grammar.Literal(name)
		case idHole:
			parts[i] = grammar.Repeat(oneOf(digits+letters+strings.ToUpper(letters)), shortID, shortID)
		case indexHole:
			parts[i] = grammar.Repeat(oneOf(digits), 1, 6)
		case argumentsHole:
			parts[i] = arguments
		}
	}
	return grammar.Sequence(parts...)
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
			name := grammar.Repeat(grammar.Char(classOf("<>\n").Not()), 1, longestWord/4)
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
		b.exact(s.keyOpen), key, b.pattern(s.keyClose, "", nil), b.exact(s.pad), value, b.exact(s.pad+s.valueClose), b.space)
}

// lookalikes returns a regular expression for the raw strings that the parser might read as one of the other types.
func lookalikes(types typeSet) string {
	var ways []string
	for _, way := range []struct {
		typeSet
		start string
	}{
		{number, `-?\d[\d.eE+-]*\s*$`}, {boolean, `([tT]rue|[fF]alse)\s*$`}, {null, `(null|None)\s*$`},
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
