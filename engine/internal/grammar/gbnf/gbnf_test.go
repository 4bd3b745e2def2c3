package gbnf_test

import (
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/grammar/gbnf"
	"github.com/hotseat/hotseat/engine/internal/grammar/grammartest"
	"github.com/hotseat/hotseat/gguf/testenv"
)

func check(t *testing.T, source, yes, no string) {
	t.Helper()
	g, err := gbnf.Compile(source, grammartest.Tokenizer{})
	if err != nil {
		t.Fatalf("%s: %v", source, err)
	}
	if !grammartest.Matches(g, yes) || grammartest.Matches(g, no) {
		t.Errorf("%s should allow %q and not %q", source, yes, no)
	}
	grammartest.Walk(t, g, rand.New(rand.NewPCG(1, 1)), 200)
}

func TestPublishedGrammars(t *testing.T) {
	for name, texts := range map[string][2]string{
		"arithmetic": {"(a+1)*b_2 = 3\nx=y\n", "(a+1=3\n"},
		"chess":      {"1. e4 Nf6\n2. exd8=Q+ O-O-O\n", "1. e4 e9\n2. a1 a2\n"},
		"japanese":   {"こんにちは、 世界", "こんにちは a"},
		"json":       {"{\n  \"a\": [1.5, \"\\u00e9\", {}]\n}", `{"a": [1,]}`},
		"list":       {"- é\n- b\n", "- a\u2028\n"},
	} {
		source, err := os.ReadFile(testenv.Shared(t, "grammars", name+".gbnf"))
		if err != nil {
			t.Fatal(err)
		}
		check(t, string(source), texts[0], texts[1])
		check(t, "\uFEFF"+strings.ReplaceAll(string(source), "\n", "\r\n"), texts[0], texts[1])
	}
}

func TestNotation(t *testing.T) {
	for _, c := range [][3]string{
		{`root ::= "ab"{2} "c"{1,} [de]{ 0, 1000000 }`, "ababcde", "abc"},
		{`root ::= "\x41\u00e9\U0001F600\t\"\\" [\[\]a-] .`, "Aé😀\t\"\\-日", "Aé😀\t\"\\b日"},
		{"root ::= # why\n \"a\" |\n \"b\"\n | (\n\"c\" # \"d\"\n)\n", "c", "cd"},
		{`root ::= root "+" n | n` + "\nn ::= [0-9]", "1+2+3", "1+"},
		{`root ::= "(" root ")" root |`, "(()())()", "(()"},
		{`root ::= ("a"?)* ""*`, "aa", "b"},
		{`root ::= "a" | "b" loop` + "\n" + `loop ::= "c" loop`, "a", "bc"},
		{`root ::= <[97]> !<[98]> <control>?`, "ac", "ab"},
	} {
		check(t, c[0], c[1], c[2])
	}
}

func TestRefusals(t *testing.T) {
	for source, want := range map[string]string{
		`a ::= "a"`:                            "no rule named root",
		"root ::= a\n\na ::= b":                `line 3 of the grammar: the rule "b" is not defined`,
		"root ::= \"a\"\nroot ::= \"b\"":       "defined twice",
		`root = "a"`:                           "expected ::=",
		`root ::= "a`:                          `expected "`,
		`root ::= [a`:                          "expected ]",
		`root ::= ("a"`:                        "expected )",
		`root ::= "a")`:                        "expected the end of the line",
		`root ::= "\q"`:                        "not an escape",
		`root ::= "\u12`:                       "4 hexadecimal digits",
		`root ::= "\ud800"`:                    "surrogate",
		`root ::= [z-a]`:                       "backwards",
		`root ::= "a"{3,2}`:                    "larger number first",
		`root ::= <think>`:                     "not one token",
		`root ::= <[999]>`:                     "not in this model's vocabulary",
		`root ::= "a" root`:                    "no text matches",
		"root ::= a | \"\"\na ::= \"x\"? root": `is left-recursive`,
		"root ::= " + strings.Repeat("(", 999): "nested more than",
		"root ::= " + strings.Repeat(".", 1e6): "more than 131072 elements",
		"root ::= \"\xff\"":                    "not UTF-8",
	} {
		if _, err := gbnf.Compile(source, grammartest.Tokenizer{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.60q: got %v, want %s", source, err, want)
		}
	}
}
