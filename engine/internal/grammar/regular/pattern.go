package regular

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine/internal/grammar"
)

// A Pattern is a regular expression, to be matched from the start of a text.
type Pattern struct {
	kind        kind
	class       grammar.Class
	parts       []*Pattern
	least, most int
}

type kind uint8

const (
	char kind = iota
	sequence
	choice
	repeat
	ahead
	notAhead
	atStart
	atEnd
)

const maxDepth = 100

// Words matches exactly the given texts.
func Words(words []string) *Pattern {
	all := &Pattern{kind: choice}
	for _, word := range words {
		p := &Pattern{kind: sequence}
		for _, r := range word {
			p.parts = append(p.parts, &Pattern{class: only(r)})
		}
		p.parts = append(p.parts, &Pattern{kind: atEnd})
		all.parts = append(all.parts, p)
	}
	return all
}

// Parse reads an ECMAScript regular expression, as with the u flag. It matches anywhere in a text unless it is anchored.
func Parse(text string, b *Budget) (*Pattern, error) {
	p := &parser{rest: text, budget: b}
	pattern := p.alternatives(0)
	if p.rest != "" {
		p.fail("it has a ) with no (")
	}
	if p.err != nil {
		return nil, p.err
	}
	if !pattern.anchored() {
		before := &Pattern{kind: repeat, most: grammar.Unbounded, parts: []*Pattern{{class: grammar.Class{}.Not()}}}
		pattern = &Pattern{kind: sequence, parts: []*Pattern{before, pattern}}
	}
	return pattern, nil
}

func (p *Pattern) anchored() bool {
	switch p.kind {
	case sequence:
		return len(p.parts) > 0 && p.parts[0].anchored()
	case choice:
		return !slices.ContainsFunc(p.parts, func(part *Pattern) bool { return !part.anchored() })
	}
	return p.kind == atStart
}

// A parser keeps its first error, and then skips to the end of the text.
type parser struct {
	rest   string
	budget *Budget
	err    error
}

func (p *parser) fail(format string, args ...any) {
	if p.rest = ""; p.err == nil {
		p.err = fmt.Errorf(format, args...)
	}
}

func (p *parser) spend(work int) {
	if !p.budget.Spend(work) {
		p.fail("%w", ErrTooLarge)
	}
}

func (p *parser) eat(mark string) (found bool) {
	p.rest, found = strings.CutPrefix(p.rest, mark)
	return found
}

// take consumes a match of an anchored expression, and returns its groups.
func (p *parser) take(syntax *regexp.Regexp) []string {
	groups := syntax.FindStringSubmatch(p.rest)
	if groups != nil {
		p.rest = p.rest[len(groups[0]):]
	}
	return groups
}

func (p *parser) next() rune {
	r, size := utf8.DecodeRuneInString(p.rest)
	if p.rest = p.rest[size:]; size == 0 {
		p.fail("it ends within a class or an escape")
	}
	return r
}

var (
	countSyntax    = regexp.MustCompile(`^\{(\d+)(,?)(\d*)\}`)
	groupSyntax    = regexp.MustCompile(`^\?(?::|P?<\w+>)`)
	codeSyntax     = regexp.MustCompile(`^(?:x([[:xdigit:]]{2})|u([[:xdigit:]]{4})|u\{([[:xdigit:]]{1,6})\})`)
	lowHalfSyntax  = regexp.MustCompile(`^\\u([dD][c-fC-F][[:xdigit:]]{2})`)
	propertySyntax = regexp.MustCompile(`^([pP])\{(?:(?:Script|sc|General_Category|gc)=)?(\w+)\}`)
)

func (p *parser) alternatives(depth int) *Pattern {
	if depth > maxDepth {
		p.fail("its groups are nested more than %d deep", maxDepth)
	}
	all := &Pattern{kind: choice}
	for more := true; more; more = p.eat("|") {
		one := &Pattern{kind: sequence}
		for p.spend(4); p.rest != "" && p.rest[0] != '|' && p.rest[0] != ')'; p.spend(4) {
			one.parts = append(one.parts, p.repeated(p.atom(depth)))
		}
		all.parts = append(all.parts, one)
	}
	if len(all.parts) == 1 {
		return all.parts[0]
	}
	return all
}

func (p *parser) atom(depth int) *Pattern {
	if p.take(countSyntax) != nil {
		p.fail("a count has nothing to repeat")
	}
	switch r := p.next(); r {
	case '^':
		return &Pattern{kind: atStart}
	case '$':
		return &Pattern{kind: atEnd}
	case '.':
		return &Pattern{class: ranges("\n\n\r\r\u2028\u2029").Not()}
	case '[':
		return &Pattern{class: p.class()}
	case '\\':
		class, _ := p.escape()
		return &Pattern{class: class}
	case '(':
		return p.group(depth)
	case '*', '+', '?':
		p.fail("%c has nothing to repeat", r)
		fallthrough
	default:
		return &Pattern{class: only(r)}
	}
}

func (p *parser) group(depth int) *Pattern {
	group := &Pattern{kind: sequence}
	switch {
	case p.eat("?="):
		group.kind = ahead
	case p.eat("?!"):
		group.kind = notAhead
	case p.take(groupSyntax) == nil && p.eat("?"):
		p.fail("look-behind and flags, as in %.6q, are not supported", "(?"+p.rest)
	}
	inner := p.alternatives(depth + 1)
	if !p.eat(")") {
		p.fail("it has a ( with no )")
	}
	if group.kind == sequence {
		return inner
	}
	group.parts = []*Pattern{inner}
	return group
}

func (p *parser) repeated(atom *Pattern) *Pattern {
	least, most := 0, grammar.Unbounded
	switch {
	case p.eat("*"):
	case p.eat("+"):
		least = 1
	case p.eat("?"):
		most = 1
	default:
		count := p.take(countSyntax)
		if count == nil {
			return atom
		}
		least, _ = strconv.Atoi(count[1]) // too large a number becomes the largest
		if count[2] == "" {
			most = least
		} else if count[3] != "" {
			if most, _ = strconv.Atoi(count[3]); most < least {
				p.fail("%.40s has its larger number first", count[0])
			}
		}
	}
	p.eat("?") // laziness does not change what matches
	return &Pattern{kind: repeat, parts: []*Pattern{atom}, least: least, most: most}
}

func (p *parser) class() grammar.Class {
	negated := p.eat("^")
	member := func() (grammar.Class, rune) {
		switch {
		case p.eat(`\b`):
			return only('\b'), '\b'
		case p.eat(`\`):
			return p.escape()
		case strings.HasPrefix(p.rest, "[:"):
			if name, _, ok := strings.Cut(p.rest[2:min(12, len(p.rest))], ":]"); ok {
				p.fail("%q is POSIX syntax, which JSON Schema does not have", "[:"+name+":]")
			}
		}
		r := p.next()
		return only(r), r
	}
	var all []grammar.Range
	for p.spend(1); p.err == nil && !p.eat("]"); p.spend(1) {
		class, low := member()
		if low != several && !strings.HasPrefix(p.rest, "-]") && p.eat("-") {
			switch other, high := member(); {
			case high == several:
				class = slices.Concat(class, only('-'), other)
			case high < low:
				p.fail("the range %q-%q is backwards", low, high)
			default:
				class = grammar.Class{{Low: low, High: high}}
			}
		}
		all = append(all, class...)
	}
	if negated {
		return grammar.NewClass(all...).Not()
	}
	return grammar.NewClass(all...)
}

// several stands for the character of an escape that has more than one.
const several = -1

// escape reads what follows a backslash.
func (p *parser) escape() (grammar.Class, rune) {
	if code := p.take(codeSyntax); code != nil {
		r := hex(code[1] + code[2] + code[3])
		if utf16.IsSurrogate(r) && r < 0xDC00 {
			if low := p.take(lowHalfSyntax); low != nil {
				r = utf16.DecodeRune(r, hex(low[1]))
			}
		}
		return only(r), r
	}
	if property := p.take(propertySyntax); property != nil {
		class := p.property(property[2])
		if property[1] == "P" {
			class = class.Not()
		}
		return class, several
	}
	r := p.next()
	if i := strings.IndexRune("dwsDWS", r); i >= 0 {
		class := ranges([]string{"09", "09AZ__az",
			"\t\r  \u00A0\u00A0\u1680\u1680\u2000\u200A\u2028\u2029\u202F\u202F\u205F\u205F\u3000\u3000\uFEFF\uFEFF"}[i%3])
		if unicode.IsUpper(r) {
			class = class.Not()
		}
		return class, several
	}
	if i := strings.IndexRune("tnvfr", r); i >= 0 {
		r = '\t' + rune(i)
	} else if r == '0' && strings.TrimLeft(p.rest, "0123456789") == p.rest {
		r = 0
	} else if r < utf8.RuneSelf && (unicode.IsLetter(r) || unicode.IsDigit(r)) {
		p.fail(`\%c is not supported`, r)
	}
	return only(r), r
}

func (p *parser) property(name string) grammar.Class {
	if alias, ok := unicode.CategoryAliases[name]; ok {
		name = alias
	}
	for _, tables := range []map[string]*unicode.RangeTable{unicode.Categories, unicode.Scripts, unicode.Properties} {
		table := tables[name]
		if table == nil {
			continue
		}
		var all []grammar.Range
		add := func(low, high, stride rune) {
			for ; stride > 1 && low < high; low += stride {
				all = append(all, grammar.Range{Low: low, High: low})
			}
			all = append(all, grammar.Range{Low: low, High: high})
		}
		for _, r := range table.R16 {
			add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
		for _, r := range table.R32 {
			add(rune(r.Lo), rune(r.Hi), rune(r.Stride))
		}
		p.spend(2 * len(all))
		return grammar.NewClass(all...)
	}
	p.fail("the Unicode property %.40s is not supported", name)
	return nil
}

func hex(digits string) rune {
	n, _ := strconv.ParseInt(digits, 16, 32) // they have been checked
	return rune(n)
}

func only(r rune) grammar.Class { return grammar.NewClass(grammar.Range{Low: r, High: r}) }

// ranges returns the class whose ranges are given by their first and last characters.
func ranges(pairs string) grammar.Class {
	var all []grammar.Range
	for pair := range slices.Chunk([]rune(pairs), 2) {
		all = append(all, grammar.Range{Low: pair[0], High: pair[1]})
	}
	return grammar.NewClass(all...)
}
