package tokenizer

import (
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/dlclark/regexp2/v2"
)

// A splitter appends to words the matches of a pattern in text and the stretches between them. A byte that is not
// UTF-8 is matched as U+FFFD, and stays as it is.
type splitter func(words []string, text string) []string

// newSplitter takes a pattern of the table. The common ones are written out, which spares compiling them at load.
func newSplitter(pattern string) splitter {
	switch pattern {
	case patternDigit:
		return splitDigits
	case patternGPT2:
		return splitBy(gpt2Word)
	case patternLlama3:
		return splitBy(func(text string) int { return llama3Word(text, 3) })
	case patternQwen2:
		return splitBy(func(text string) int { return llama3Word(text, 1) })
	case patternTrailingSpaces:
		return splitTrailingSpaces // as a regular expression it takes quadratic time
	}
	return splitByRegexp(pattern)
}

func splitByRegexp(pattern string) splitter {
	re := regexp2.MustCompile(pattern, regexp2.OptionMaxBacktrackingStackSize(-1))
	return func(words []string, text string) []string {
		done := 0 // runes cut off text
		cutAt := func(end int) {
			size := 0
			for ; done < end; done++ {
				_, n := utf8.DecodeRuneInString(text[size:])
				size += n
			}
			words, text = appendWord(words, text[:size]), text[size:]
		}
		// Matching fails only at a limit of time or stack, and neither is set.
		_ = re.FindRunesMatches([]rune(text), 0, func(m regexp2.MatchView) bool {
			start, length, _ := m.GroupRange(0)
			cutAt(start)
			cutAt(start + length)
			return true
		})
		return appendWord(words, text)
	}
}

func appendWord(words []string, word string) []string {
	if word == "" {
		return words
	}
	return append(words, word)
}

func splitDigits(words []string, text string) []string {
	start := 0
	for i, r := range text {
		if unicode.IsNumber(r) {
			end := i + utf8.RuneLen(r)
			words, start = append(appendWord(words, text[start:i]), text[i:end]), end
		}
	}
	return appendWord(words, text[start:])
}

func splitTrailingSpaces(words []string, text string) []string {
	body := strings.TrimRightFunc(text, unicode.IsSpace)
	return appendWord(appendWord(words, body), text[len(body):])
}

// splitBy serves a pattern that matches at every position, given the length of its match at the start of a text.
func splitBy(word func(text string) int) splitter {
	return func(words []string, text string) []string {
		for text != "" {
			n := word(text)
			words, text = append(words, text[:n]), text[n:]
		}
		return words
	}
}

// gpt2Word matches patternGPT2.
func gpt2Word(text string) int {
	if n := contraction(text, false); n > 0 {
		return n
	}
	lead := 0
	if text[0] == ' ' {
		lead = 1
	}
	if class, _ := classAt(text, lead); class != classSpace && class != classEnd {
		return runEnd(text, lead, class)
	}
	return spaceWord(text, runEnd(text, 0, classSpace))
}

// llama3Word matches patternLlama3, with numbers of up to the given digits.
func llama3Word(text string, digits int) int {
	if n := contraction(text, true); n > 0 {
		return n
	}
	first, n := classAt(text, 0)
	second, _ := classAt(text, n)
	switch {
	case first == classNumber:
		for ; digits > 1; digits-- {
			if class, size := classAt(text, n); class == classNumber {
				n += size
			}
		}
		return n
	case first == classLetter, second == classLetter && text[0] != '\r' && text[0] != '\n':
		return runEnd(text, n, classLetter)
	case first == classOther, second == classOther && text[0] == ' ':
		return len(text) - len(strings.TrimLeft(text[runEnd(text, n, classOther):], "\r\n"))
	}
	end := runEnd(text, n, classSpace)
	if i := strings.LastIndexAny(text[:end], "\r\n"); i >= 0 {
		return i + 1
	}
	return spaceWord(text, end)
}

// spaceWord matches `\s+(?!\S)|\s+` in a text whose white space stops at end: the last space goes to the next word.
func spaceWord(text string, end int) int {
	if _, last := utf8.DecodeLastRuneInString(text[:end]); end < len(text) && last < end {
		return end - last
	}
	return end
}

// contraction returns the length of the English contraction that begins text, or 0.
func contraction(text string, anyCase bool) int {
	if text[0] != '\'' {
		return 0
	}
	for _, ending := range [...]string{"s", "t", "re", "ve", "m", "ll", "d", "ſ"} {
		if n := 1 + len(ending); n <= len(text) {
			if anyCase && strings.EqualFold(text[1:n], ending) || text[1:n] == ending && ending != "ſ" {
				return n
			}
		}
	}
	return 0
}

type class uint8

const (
	classEnd class = iota
	classLetter
	classNumber
	classSpace
	classOther
)

func classAt(text string, at int) (_ class, size int) {
	r, size := utf8.DecodeRuneInString(text[at:])
	switch {
	case size == 0:
		return classEnd, 0
	case unicode.IsLetter(r):
		return classLetter, size
	case unicode.IsSpace(r):
		return classSpace, size
	case unicode.IsNumber(r):
		return classNumber, size
	}
	return classOther, size
}

// runEnd returns where the characters of one class that begin at the given byte stop.
func runEnd(text string, at int, of class) int {
	for {
		class, size := classAt(text, at)
		if class != of {
			return at
		}
		at += size
	}
}
