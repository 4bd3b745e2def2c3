package markup

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
)

const deepestValue = 128

// readValue copies a value to the call's arguments as JSON. Besides JSON it reads Python's spelling, which templates
// put before models and so teach them, the format's own quotes, and the slips that leave no doubt of what is meant.
func (p *Parser) readValue(depth int) bool {
	switch next := p.peek(); {
	case depth > deepestValue:
		return false
	case next == '{':
		return p.readItems("}", func() bool { return p.readMember(depth) })
	case next == '[':
		return p.readItems("]", func() bool { return p.readValue(depth + 1) })
	case next == '"' || next == '\'':
		return p.readQuoted(depth > 0)
	case p.accept(p.syntax.quote):
		return p.readRaw(func() bool { return p.accept(p.syntax.quote) })
	}
	word := string(p.run(longestWord, isWord))
	switch word {
	case "True", "False":
		word = strings.ToLower(word)
	case "None":
		word = "null"
	}
	if !json.Valid([]byte(word)) {
		return false
	}
	p.write(word)
	return true
}

// readItems reads an object or an array.
func (p *Parser) readItems(closer string, readItem func() bool) bool {
	p.write(string(p.peek()))
	p.pos++
	for separator := ""; ; separator = "," {
		space := string(p.space())
		if p.accept(closer) { // also after a comma
			p.write(space + closer)
			return true
		}
		if p.write(separator + space); !readItem() {
			return false
		}
		p.write(string(p.space()))
		if !p.accept(",") && !p.at(closer) {
			return false
		}
	}
}

func (p *Parser) readMember(depth int) bool {
	if next := p.peek(); next == '"' || next == '\'' || p.at(p.syntax.quote) {
		if !p.readValue(0) {
			return false
		}
	} else {
		key := p.run(longestWord, func(b byte) bool { return !strings.ContainsRune(":,{}[]<\"\n", rune(b)) })
		if len(key) == 0 || !p.has(1) {
			return false
		}
		p.writeString(strings.TrimSpace(string(key)))
	}
	if p.space(); !p.accept(":") {
		return false
	}
	p.write(":" + string(p.space()))
	// It is a call once a value begins that may be long. One that fails before then is still text.
	if next := p.peek(); strings.IndexByte(`"'{[`, next) >= 0 || p.at(p.syntax.quote) {
		p.announce()
	}
	return p.readValue(depth + 1)
}

// readQuoted reads a string. Within an object or an array, a quote that no punctuation follows is part of it.
func (p *Parser) readQuoted(nested bool) bool {
	quote := p.peek()
	isEnd := func() bool { return !nested || !p.has(1) || strings.IndexByte(",]}", p.peek()) >= 0 }
	p.pos++
	p.write(`"`)
	for p.stringGoesOn() {
		b := p.bytes[p.pos]
		p.pos++
		switch {
		case b == quote && p.afterSpace(isEnd):
			p.write(`"`)
			return true
		case b == '\\':
			p.readEscape(quote == '\'')
		default:
			p.writeByte(b)
		}
	}
	return false
}

// stringGoesOn reports whether a string can have another byte. Within reasoning, one that runs past the end of the block
// is a draft's if another call follows, or if a budget may have forced that end.
func (p *Parser) stringGoesOn() bool {
	if p.kind == Reasoning {
		p.call.overran = p.call.overran || p.at(p.frame.thought)
	}
	isDraft := p.call.overran && (p.budget >= 0 || p.atAny(p.syntax.triggers))
	return !isDraft && p.has(1)
}

// readEscape reads what follows a backslash. One that escapes nothing stands for itself.
func (p *Parser) readEscape(python bool) {
	next, digits := p.peek(), 0
	switch {
	case strings.IndexByte(`"\/bfnrt`, next) >= 0:
		p.write(`\` + string(next))
		p.pos++
		return
	case p.accept("'"):
		p.write("'")
		return
	case next == 'u':
		digits = 4
	case next == 'x' && python:
		digits = 2
	case next == 'U' && python:
		digits = 8
	}
	if digits > 0 && p.has(1+digits) {
		hex := string(p.bytes[p.pos+1:][:digits])
		if code, err := strconv.ParseUint(hex, 16, 31); err == nil {
			if p.pos += 1 + digits; next == 'U' {
				p.writeText(string(rune(code)))
			} else {
				p.write(`\u` + "0000"[digits:] + hex)
			}
			return
		}
	}
	p.write(`\\`)
}

// readRaw reads a string that has no escapes, up to and including its end.
func (p *Parser) readRaw(acceptEnd func() bool) bool {
	p.write(`"`)
	for p.stringGoesOn() {
		if p.starved = false; acceptEnd() {
			p.write(`"`)
			return true
		} else if p.cut && p.starved {
			break // within what may be the end
		}
		p.writeByte(p.bytes[p.pos])
		p.pos++
	}
	return false
}

func (p *Parser) write(text string) { p.call.arguments = append(p.call.arguments, text...) }

func (p *Parser) writeString(text string) {
	p.write(`"`)
	p.writeText(text)
	p.write(`"`)
}

func (p *Parser) writeText(text string) {
	for i := range len(text) {
		p.writeByte(text[i])
	}
}

// writeByte adds one byte of a string. Characters may come in parts, so no JSON encoder can do this.
func (p *Parser) writeByte(b byte) {
	switch i := strings.IndexByte("\"\\\n\r\t", b); {
	case i >= 0:
		p.write(`\` + `"\nrt`[i:i+1])
	case b < ' ':
		p.call.arguments = fmt.Appendf(p.call.arguments, `\u%04x`, b)
	default:
		p.call.arguments = append(p.call.arguments, b)
	}
}
