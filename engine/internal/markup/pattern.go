package markup

import (
	"regexp"
	"slices"
	"strings"
)

// An atom is one step of a pattern: a literal, a hole or a gap.
type atom struct {
	kind atomKind
	text string // of a gap: the white space that is usual there
}

type atomKind int

const (
	literal atomKind = iota
	gap              // any white space, or none
	nameHole
	idHole
	indexHole
	argumentsHole
)

var holes = map[string]atomKind{"$name": nameHole, "$id": idHole, "$index": indexHole, "$arguments": argumentsHole}

type pattern []atom

// markerSyntax is the shape of what may be a control token.
const markerSyntax = `<[^<>\s$]+>|\[/?[A-Z_]+\]`

var (
	markers = regexp.MustCompile(markerSyntax)
	atoms   = regexp.MustCompile(`\s+|\$[a-z]+|` + markerSyntax + `|[][{}]|<?[^][{}\s$<]+`)
)

// compilePattern reads text in which $name, $id, $index and $arguments are holes. White space is free wherever the text
// has some, and around its markers and brackets, but does not come between a word and its quotes or tags.
func compilePattern(text string) (p pattern) {
	takesSpace := func(a atom) bool { return a.kind == literal || a.kind == argumentsHole }
	for _, word := range atoms.FindAllString(text, -1) {
		a := atom{holes[word], word}
		if strings.TrimSpace(word) == "" {
			a.kind = gap
		}
		if len(p) > 0 && takesSpace(a) && takesSpace(p[len(p)-1]) {
			p = append(p, atom{kind: gap})
		}
		p = append(p, a)
	}
	return p
}

func (p pattern) index(kind atomKind) int {
	return slices.IndexFunc(p, func(a atom) bool { return a.kind == kind })
}

// fromLiteral returns the pattern from its first literal on.
func (p pattern) fromLiteral() pattern { return p[max(p.index(literal), 0):] }

// A syntax is a callFormat, compiled.
type syntax struct {
	callFormat
	opening, joint, closing pattern
	calls                   []pattern
	triggers                []string // a run of calls begins with one of these

	// Where arguments are parameters, one is keyOpen, its key, keyClose, pad, its value, pad and valueClose.
	keyOpen, pad, valueClose string
	keyClose                 pattern
	afterParameters          string
}

func (f callFormat) compile() *syntax {
	s := &syntax{callFormat: f, opening: compilePattern(f.open), joint: compilePattern(f.between), closing: compilePattern(f.close)}
	for _, spelling := range f.spellings {
		call := compilePattern(spelling)
		s.calls = append(s.calls, call)
		if trigger := slices.Concat(s.opening, call).fromLiteral()[0].text; !slices.Contains(s.triggers, trigger) {
			s.triggers = append(s.triggers, trigger)
		}
	}
	if f.parameter != "" {
		head, tail, _ := strings.Cut(f.parameter, "$value")
		keyOpen, keyClose, _ := strings.Cut(head, "$key")
		s.keyOpen, s.keyClose = keyOpen, compilePattern(strings.TrimSpace(keyClose))
		s.valueClose = strings.TrimSpace(tail)
		s.pad = tail[:strings.Index(tail, s.valueClose)]
		s.afterParameters = s.calls[0][s.calls[0].index(argumentsHole):].fromLiteral()[0].text
	}
	return s
}
