package gbnf_test

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine/internal/grammar/gbnf"
	"github.com/hotseat/hotseat/engine/internal/grammar/grammartest"
)

// byteTokens keeps a grammar from naming the end of the turn, after which nothing can follow.
type byteTokens struct{ grammartest.Tokenizer }

func (byteTokens) Len() int { return int(grammartest.End) }

// FuzzCompile requires a grammar to be refused on one line, or else to lead to no dead end, and to texts that it also
// matches byte by byte.
func FuzzCompile(f *testing.F) {
	for _, source := range []string{
		`root ::= "ab"{2} "a"{1,} [a-c]{ 0, 40 }`,
		`root ::= "\x41\u00e9\U0001F600\t\"\\" [^\[\]a-] .`,
		"root ::= # why\r\n a+ |\n \"b\"\n | (\n\"c\" a?\n)\na ::= [é-日]{17,20} \"\"*",
		"root ::= root \"+\" n | n\nn ::= [0-9] | \"(\" root \")\" n |",
		"root ::= (\"a\"? b*)* | c\nb ::= \"b\"{0} []?\nc ::= \"c\" c",
		`root ::= <[97]> !<[98]>{2,3} <control>?`,
	} {
		f.Add(source, uint64(1))
	}
	f.Fuzz(func(t *testing.T, source string, seed uint64) {
		g, err := gbnf.Compile(source, byteTokens{})
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("%q", err)
			}
			return
		}
		text, ended := grammartest.Follow(t, g, seed, 30)
		if namesTokens := strings.Contains(source, "<"); ended && !namesTokens && (!utf8.ValidString(text) || !grammartest.Matches(g, text)) {
			t.Fatalf("it leads to %q", text)
		}
	})
}
