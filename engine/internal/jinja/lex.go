package jinja

import (
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

type tokenKind int

const (
	endToken      tokenKind = iota
	dataToken               // text outside any tag
	nameToken               // keywords too
	stringToken             // with its escapes decoded
	numberToken             // as written
	operatorToken           // punctuation, and the delimiters of tags
)

type token struct {
	kind tokenKind
	text string
	line int
}

var (
	rawStart      = regexp.MustCompile(`^\s*raw\s*-?%}`)
	rawEnd        = regexp.MustCompile(`{%([-+]?)\s*endraw\s*([-+]?)%}`)
	tagStart      = regexp.MustCompile(`{[{%#][-+]?`)
	integerSyntax = regexp.MustCompile(`^(?i)(0b(_?[01])+|0o(_?[0-7])+|0x(_?[\da-f])+|[1-9](_?\d)*|0(_?0)*)`)
	floatSyntax   = regexp.MustCompile(`^\d(_?\d)*((\.\d(_?\d)*)?[eE][-+]?\d(_?\d)*|\.\d(_?\d)*)`)
)

type lexer struct {
	source string
	at     int
	line   *int
	tokens []token
}

// lex splits a template into tokens, and applies the rules for whitespace. It keeps *line up to date for errors.
func lex(source string, line *int) []token {
	source = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(source, "\ufeff"))
	l := lexer{source: strings.TrimSuffix(source, "\n"), line: line}
	*line = 1
	if !utf8.ValidString(source) || strings.Contains(source, "{\x00") {
		fail("the template is not UTF-8 text; save it as UTF-8")
	}
	for {
		found := tagStart.FindStringIndex(l.rest())
		if found == nil {
			l.emit(dataToken, l.rest(), len(l.rest()))
			l.emit(endToken, "", 0)
			return l.tokens
		}
		opener := l.rest()[found[0]:found[1]]
		l.data(found[0], opener[2:], opener[1] != '{')
		l.advance(len(opener))
		switch {
		case opener[1] == '#':
			l.comment()
		case opener[1] == '{':
			l.tag("{{", "}}")
		case rawStart.MatchString(l.rest()):
			l.raw()
		default:
			l.tag("{%", "%}")
		}
	}
}

func (l *lexer) rest() string { return l.source[l.at:] }

func (l *lexer) advance(n int) {
	*l.line += strings.Count(l.rest()[:n], "\n")
	l.at += n
}

// emit adds a token that took n bytes of source.
func (l *lexer) emit(kind tokenKind, text string, n int) {
	if kind != dataToken || text != "" {
		l.tokens = append(l.tokens, token{kind, text, *l.line})
	}
	l.advance(n)
}

func (l *lexer) skipSpace() {
	l.advance(len(l.rest()) - len(strings.TrimLeftFunc(l.rest(), isSpace)))
}

// data emits the n bytes before a tag that opens with the given sign.
func (l *lexer) data(n int, sign string, block bool) {
	text := l.rest()[:n]
	trimmed := strings.TrimRightFunc(text, isSpace)
	if sign == "-" {
		text = trimmed
	} else if sign == "" && block { // lstrip_blocks
		lineStart := strings.LastIndexByte(text, '\n') + 1
		if len(trimmed) <= lineStart && (lineStart > 0 || l.at == 0 || l.source[l.at-1] == '\n') {
			text = text[:lineStart]
		}
	}
	l.emit(dataToken, text, n)
}

// afterTag drops the whitespace that follows a tag which closed with the given sign.
func (l *lexer) afterTag(sign string, block bool) {
	if sign == "-" {
		l.skipSpace()
	} else if sign != "+" && block && strings.HasPrefix(l.rest(), "\n") { // trim_blocks
		l.advance(1)
	}
}

func (l *lexer) comment() {
	body, _, ok := strings.Cut(l.rest(), "#}")
	if !ok {
		fail("the comment is never closed")
	}
	l.advance(len(body) + 2)
	l.afterTag(body[max(len(body)-1, 0):], true)
}

func (l *lexer) raw() {
	opening := rawStart.FindString(l.rest())
	l.advance(len(opening))
	if strings.HasSuffix(opening, "-%}") {
		l.skipSpace()
	}
	rest := l.rest()
	m := rawEnd.FindStringSubmatchIndex(rest)
	if m == nil {
		fail("the raw block is never closed")
	}
	l.data(m[0], rest[m[2]:m[3]], true)
	l.advance(m[1] - m[0])
	l.afterTag(rest[m[4]:m[5]], true)
}

func (l *lexer) tag(opener, closer string) {
	l.emit(operatorToken, opener, 0)
	opened, block := *l.line, closer == "%}"
	for braces := 0; ; {
		l.skipSpace()
		rest, sign := l.rest(), ""
		if rest == "" {
			*l.line = opened
			fail("%q is never closed by %q", opener, closer)
		}
		if rest[0] == '-' || rest[0] == '+' && block {
			sign = rest[:1]
		}
		if braces <= 0 && strings.HasPrefix(rest[len(sign):], closer) {
			l.emit(operatorToken, closer, len(sign)+2)
			l.afterTag(sign, block)
			return
		}
		switch rest[0] {
		case '{':
			braces++
		case '}':
			braces--
		}
		l.token(rest)
	}
}

func inName(c rune) bool { return c == '_' || unicode.IsLetter(c) || unicode.IsDigit(c) }

func (l *lexer) token(rest string) {
	c, _ := utf8.DecodeRuneInString(rest)
	switch two := rest[:min(2, len(rest))]; {
	case '0' <= c && c <= '9':
		number := floatSyntax.FindString(rest)
		if number == "" || l.source[l.at-1] == '.' { // x.0.1 is two subscripts
			number = integerSyntax.FindString(rest)
		}
		l.emit(numberToken, number, len(number))
	case inName(c):
		name := rest[:len(rest)-len(strings.TrimLeftFunc(rest, inName))]
		if len(name) > maxName {
			fail("a name is longer than %d bytes", maxName)
		}
		l.emit(nameToken, name, len(name))
	case c == '"' || c == '\'':
		text, n := unquote(rest)
		l.emit(stringToken, text, n)
	case two == "//" || two == "**" || two == "==" || two == "!=" || two == "<=" || two == ">=":
		l.emit(operatorToken, two, 2)
	case strings.ContainsRune("+-*/%~[](){}<>=.:|,", c):
		l.emit(operatorToken, rest[:1], 1)
	default:
		fail("unexpected character %q", c)
	}
}

// unquote decodes the string literal that s starts with, and returns its length in s.
func unquote(s string) (string, int) {
	var b strings.Builder
	for i := 1; i < len(s); {
		switch {
		case s[i] == s[0]:
			return b.String(), i + 1
		case s[i] == '\\' && i+1 < len(s):
			text, n := unescape(s[i:])
			b.WriteString(text)
			i += n
		default:
			b.WriteByte(s[i])
			i++
		}
	}
	fail("the string is never closed")
	return "", 0
}

// unescape decodes the escape that s starts with, by Python's rules, and returns its length.
func unescape(s string) (string, int) {
	if i := strings.IndexByte(`\'"abfnrtv`, s[1]); i >= 0 {
		return "\\'\"\a\b\f\n\r\t\v"[i : i+1], 2
	}
	if i := strings.IndexByte("xuU", s[1]); i >= 0 {
		end := 2 + 2<<i
		code, err := strconv.ParseUint(s[2:min(end, len(s))], 16, 32)
		if err != nil || end > len(s) || code > unicode.MaxRune {
			fail(`bad \%c escape in a string`, s[1])
		}
		return string(rune(code)), end
	}
	code, end := 0, 1
	for ; end < min(4, len(s)) && '0' <= s[end] && s[end] <= '7'; end++ {
		code = code*8 + int(s[end]-'0')
	}
	switch {
	case end > 1:
		return string(rune(code)), end
	case s[1] == '\n':
		return "", 2
	}
	return `\`, 1
}
