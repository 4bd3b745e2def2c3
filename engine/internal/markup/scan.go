package markup

import "slices"

// A span is where a token ends in the reply's bytes.
type span struct {
	end     int
	control bool // its spelling can be part of a marker, but is no part of any text
}

// A scanner reads a reply that is still being written. Its methods wait for as many bytes as they need to be sure.
type scanner struct {
	bytes  []byte
	tokens []span
	pos    int

	wait    func() // returns when there is another token, or the end
	ended   bool
	starved bool // the end came while it was looking for something

	horizon int // see retreat
}

// has reports whether there are n more bytes.
func (s *scanner) has(n int) bool {
	for s.pos+n > len(s.bytes) && !s.ended {
		s.wait()
	}
	if s.pos+n > len(s.bytes) {
		s.starved = true
		return false
	}
	return true
}

// peek returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	if !s.has(1) {
		return 0
	}
	return s.bytes[s.pos]
}

// at reports whether text comes next. The empty text never does.
func (s *scanner) at(text string) bool {
	for i := range len(text) {
		if !s.has(i+1) || s.bytes[s.pos+i] != text[i] {
			return false
		}
	}
	return text != ""
}

func (s *scanner) atAny(texts []string) bool { return slices.ContainsFunc(texts, s.at) }

// tokensBefore counts the tokens that begin before a byte.
func (s *scanner) tokensBefore(pos int) int {
	if pos == 0 {
		return 0
	}
	last, _ := slices.BinarySearchFunc(s.tokens, pos, func(t span, pos int) int { return t.end - pos })
	return last + 1
}

// inControl reports whether the next byte, which has come, is of a control token.
func (s *scanner) inControl() bool { return s.tokens[s.tokensBefore(s.pos+1)-1].control }

// accept moves past text, if that comes next.
func (s *scanner) accept(text string) bool {
	found := s.at(text)
	if found {
		s.pos += len(text)
	}
	return found
}

// run moves past the bytes that pass a test, up to a number of them, and returns them.
func (s *scanner) run(most int, test func(byte) bool) []byte {
	start := s.pos
	for s.pos-start < most && s.has(1) && test(s.bytes[s.pos]) {
		s.pos++
	}
	return s.bytes[start:s.pos]
}

// longestSpace bounds the white space within markup, so that looking past it takes constant time.
const longestSpace = 256

func (s *scanner) space() []byte { return s.run(longestSpace, isSpace) }

// afterSpace reports what test says once white space is skipped, and does not move.
func (s *scanner) afterSpace(test func() bool) bool {
	start := s.pos
	s.space()
	found := test()
	s.pos = start
	return found
}

// retreat goes back after a wrong guess. Nothing is guessed again within a long stretch that was read in vain, which
// keeps the time linear in the reply.
func (s *scanner) retreat(to int) {
	const cheap = 256
	if s.pos-to > cheap {
		s.horizon = max(s.horizon, s.pos)
	}
	s.pos, s.starved = to, false
}

func (s *scanner) mayGuess() bool { return s.pos >= s.horizon }

func isSpace(b byte) bool { return b == ' ' || b == '\n' || b == '\t' || b == '\r' }
func isDigit(b byte) bool { return '0' <= b && b <= '9' }

// isWord reports whether b can be part of a name or a number.
func isWord(b byte) bool {
	return isDigit(b) || 'a' <= b|0x20 && b|0x20 <= 'z' || b == '_' || b == '-' || b == '.' || b == '+'
}
