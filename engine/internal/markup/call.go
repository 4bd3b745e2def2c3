package markup

import (
	"encoding/json"
	"strings"
)

// longestWord bounds a name, a key or a number.
const longestWord = 400

// A pendingCall is the call that is being read.
type pendingCall struct {
	name      string
	arguments []byte // JSON text that has not been sent
	guessing  bool   // the last of that may be taken back
	overran   bool   // see stringGoesOn

	announced bool // it is a call for good
	whole     bool // its arguments are all there
	broken    bool // it was announced, and they never will be
}

func (p *Parser) mayCall() bool { return p.readsCalls && p.mayGuess() && p.atAny(p.syntax.triggers) }

// readCalls reads a run of calls. If there is none it does not move.
func (p *Parser) readCalls() bool {
	if !p.readCall(p.syntax.opening) {
		return false
	}
	for !p.call.broken && !p.finished && p.readCall(p.syntax.joint) {
	}
	if !p.call.broken && !p.finished {
		p.salvage(p.syntax.closing)
	}
	if p.kind == Text {
		p.skip()
	}
	return true
}

// readCall reads what leads to a call, and the call in any spelling. If there is none it does not move.
func (p *Parser) readCall(lead pattern) bool {
	start, furthest, cutShort := p.pos, p.pos, false
	for _, spelling := range p.syntax.calls {
		p.pos, p.starved, p.call = start, false, pendingCall{}
		rest := spelling
		if p.space(); len(p.match(lead)) == 0 {
			p.space()
			rest = p.match(spelling)
		}
		if len(rest) == 0 && !p.call.whole {
			p.call.arguments, p.call.whole = append(p.call.arguments, "{}"...), true
		}
		if len(rest) == 0 || p.cut && p.starved {
			p.announce()
		}
		if p.call.announced {
			p.finishCall(rest)
			return true
		}
		furthest, cutShort = max(furthest, p.pos), cutShort || p.cut && p.starved
	}
	if cutShort && p.kind == Text && (!p.syntax.unmarked || p.calls > 0) { // it has no name yet, and its marks are no text
		p.pos, p.call = len(p.bytes), pendingCall{broken: true}
		return true
	}
	p.pos, p.call = furthest, pendingCall{}
	p.retreat(start)
	return false
}

func (p *Parser) finishCall(unread pattern) {
	p.sendArguments()
	if p.call.broken = !p.call.whole; p.call.whole {
		p.salvage(unread)
	} else if p.starved {
		p.pos = len(p.bytes)
	}
	p.finished = p.single && p.kind == Text
}

// salvage reads as much as is there of the marks that close a call, which models often get wrong.
func (p *Parser) salvage(marks pattern) {
	for _, a := range marks {
		if a.kind == gap {
			continue
		}
		start := p.pos
		p.starved = false
		if p.space(); p.read(a) {
			continue
		}
		if p.pos = start; p.starved && p.cut {
			p.pos = len(p.bytes)
		}
	}
}

// match reads a pattern, and returns the part from the first atom that is not there.
func (p *Parser) match(atoms pattern) (unread pattern) {
	for i, a := range atoms {
		if !p.read(a) {
			return atoms[i:]
		}
	}
	return nil
}

func (p *Parser) read(a atom) bool {
	switch a.kind {
	case literal:
		return p.accept(a.text)
	case gap:
		p.space()
		return true
	case nameHole:
		return p.readName()
	case argumentsHole:
		if p.syntax.parameter != "" {
			p.call.whole = p.readParameters()
		} else {
			p.call.whole = p.readObject()
		}
		return p.call.whole
	default:
		return len(p.run(longestWord, isWord)) > 0
	}
}

// readName reads the longest name of a tool that is there, or else a word: a client can tell a model that a tool does
// not exist only if it gets the call.
func (p *Parser) readName() bool {
	start, name := p.pos, ""
	for _, tool := range p.tools {
		if len(tool.name) > len(name) && p.accept(tool.name) && p.has(1) && !isWord(p.peek()) {
			name = tool.name
		}
		p.pos = start
	}
	if p.pos += len(name); name == "" && !p.syntax.unmarked {
		name = string(p.run(longestWord, isWord))
	}
	if p.has(1) {
		p.call.name = name
	}
	return p.call.name != ""
}

// announce settles that this is a call, if its name is known by now.
func (p *Parser) announce() {
	if p.call.announced || p.call.name == "" {
		return
	}
	if p.kind == Text {
		p.send(p.sure)
	}
	p.call.announced = true
	p.calls++
	p.sendOfCall(Call, p.call.name)
}

func (p *Parser) sendArguments() {
	if c := &p.call; c.announced && !c.guessing && len(c.arguments) > 0 {
		p.sendOfCall(Arguments, string(c.arguments))
		c.arguments = c.arguments[:0]
	}
}

func (p *Parser) sendOfCall(kind Kind, text string) {
	if p.kind == Reasoning {
		p.doubtful = append(p.doubtful, Piece{Kind: kind, Text: text})
	} else {
		p.ready = append(p.ready, Piece{Kind: kind, Text: text})
	}
}

// readObject reads arguments that are an object, or a string that holds one, as in OpenAI's API.
func (p *Parser) readObject() bool {
	if p.at(`"{`) {
		var encoded string
		if !p.readQuoted(false) || json.Unmarshal(p.call.arguments, &encoded) != nil || !json.Valid([]byte(encoded)) {
			p.call.arguments = nil
			return false
		}
		p.call.arguments = []byte(encoded)
	} else if p.peek() != '{' || !p.readValue(0) {
		return false
	}
	p.announce()
	return true
}

// readParameters reads arguments that are a row of tags, as a JSON object.
func (p *Parser) readParameters() bool {
	s, separator := p.syntax, ""
	p.write("{")
	for p.space(); p.accept(s.keyOpen); p.space() {
		key := string(p.run(longestWord, func(b byte) bool { return !strings.ContainsRune("<>\n", rune(b)) }))
		if len(p.match(s.keyClose)) > 0 {
			return false
		}
		p.announce()
		p.write(separator)
		p.writeString(key)
		p.write(":")
		p.accept(s.pad)
		if !p.readTyped(p.tool(p.call.name).typesOf(key)) && !p.readRaw(p.acceptValueClose) {
			return false
		}
		separator = ","
	}
	if !p.at(s.afterParameters) && p.starved && p.cut {
		return false
	}
	p.write("}")
	return true
}

// readTyped reads a parameter's value if it is of one of the types, and else does not move.
func (p *Parser) readTyped(types typeSet) (found bool) {
	isQuoted := func() bool { return p.at(`"`) || p.at("'") }
	if types&^rawString == 0 || !p.mayGuess() || p.afterSpace(isQuoted) {
		return false
	}
	start, written := p.pos, len(p.call.arguments)
	p.call.guessing = true
	if p.space(); p.readValue(0) && types&typeOf(p.call.arguments[written]) != 0 {
		p.space()
		found = p.acceptValueClose()
	}
	p.call.guessing = false
	if p.cut && p.starved && !found && types&rawString == 0 {
		return true // half of an array is not a string
	}
	if !found {
		p.call.arguments = p.call.arguments[:written]
		p.retreat(start)
	}
	return found
}

// acceptValueClose moves past the end of a parameter. A value is not escaped and can hold the closing tag, so that
// counts only where another parameter or the end of the call follows.
func (p *Parser) acceptValueClose() bool {
	s, start := p.syntax, p.pos
	p.accept(s.pad)
	if p.accept(s.valueClose) && p.afterSpace(func() bool {
		p.starved = false
		return p.at(s.keyOpen) || p.at(s.afterParameters) || p.starved
	}) {
		return true
	}
	p.pos = start
	return false
}
