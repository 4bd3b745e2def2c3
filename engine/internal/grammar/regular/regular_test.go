package regular

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/dlclark/regexp2/v2"

	"github.com/hotseat/hotseat/engine/internal/grammar"
	"github.com/hotseat/hotseat/engine/internal/grammar/grammartest"
)

func build(source string) (*DFA, error) {
	budget := Budget(1 << 20)
	p, err := Parse(source, &budget)
	if err != nil {
		return nil, err
	}
	return Intersect([]*Pattern{p}, nil, &budget)
}

func randomPattern(random *rand.Rand, depth int) string {
	forms := strings.Fields(`a b a b [^a] . ^ $ \b \B [a-b] (?:)`)
	if depth > 0 {
		forms = strings.Fields(`XX XX XXX (X|X) (?:X)* (X)+? (X)? (X){2} (X){1,3} (X){2,} (?=X)X (?!X)X`)
	}
	form := forms[random.IntN(len(forms))]
	for strings.Contains(form, "X") {
		form = strings.Replace(form, "X", randomPattern(random, depth-1), 1)
	}
	return form
}

func TestPatternsAndLengthsAgreeWithRegexp2(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	texts := []string{""}
	for i := 0; len(texts[i]) < 4; i++ {
		texts = append(texts, texts[i]+"a", texts[i]+"b", texts[i]+"-")
	}
	for i := range 400 {
		source := fmt.Sprintf([]string{"%s", "^%s$"}[i%2], randomPattern(random, 3))
		d, err := build(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		oracle := regexp2.MustCompile(source, regexp2.ECMAScript)
		least := random.IntN(5)
		most, budget := least+random.IntN(5-least), Budget(1<<20)
		e, err := d.Expr(least, most, grammar.Char, &budget)
		if err != nil {
			t.Fatal(err)
		}
		for _, text := range texts {
			want, _ := oracle.MatchString(text)
			if d.Matches(text) != want || want && e == nil && least <= len(text) && len(text) <= most {
				t.Fatalf("%s{%d,%d} with %q: want %v", source, least, most, text, want)
			}
		}
		if e != nil {
			g, _ := grammar.Compile(e)
			text, _ := grammartest.Walk(t, g, random, 100)
			if n := len([]rune(text)); !d.Matches(text) || n < least || n > most {
				t.Fatalf("%s{%d,%d} allows %q", source, least, most, text)
			}
		}
	}
}

func TestSyntax(t *testing.T) {
	for _, c := range [][3]string{
		{`^\d\w\s\D\W\S$`, "1_\u00a0a-é", "١_ a-é"},
		{`^[\w-.]+$`, "a-.", ","},
		{`^[^\]\\-]$`, "a", "-"},
		{`^\x41\u00e9\u{1F600}\ud83d\ude00\t\v\r\0\/$`, "Aé😀😀\t\v\r\x00/", "A"},
		{`^\p{Lu}\P{L}\p{Script=Han}$`, "É1日", "é1日"},
		{`^(?<year>a{2})x{,}$`, "aax{,}", "aax"},
		{`(?i)^é\x41[b-c][^d]\W$`, "ÉaCe-", "ÉaCD-"},
		{`(?i)^[^\p{Lu}][\W]$`, "1-", "1k"},
		{`^.$`, "😀", "\n"},
		{`^[^]$|[]`, "\n", ""},
	} {
		if d, err := build(c[0]); err != nil || !d.Matches(c[1]) || d.Matches(c[2]) {
			t.Errorf("%s: %v", c[0], err)
		}
	}
	for _, source := range append(strings.Fields(`( ) [a \ * a** {2} a{2,1} [b-a] \A \1 \k<a> (?<=a) (?s)a a(?i) \p{Nope} [[:alpha:]] \u12
		a{99999999999999999999} (|a){99999999999}`), strings.Repeat("(", 1000)) {
		if _, err := build(source); err == nil {
			t.Errorf("%.30s is accepted", source)
		}
	}
}
