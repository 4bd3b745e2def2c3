package jinja_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"unicode"

	"github.com/hotseat/hotseat/engine/internal/jinja"
)

// bracketed shows a text with «» around what came from the caller.
func bracketed(t jinja.Text) string {
	var b strings.Builder
	s, at := t.String(), 0
	for _, r := range t.Caller() {
		b.WriteString(s[at:r[0]] + "«" + s[r[0]:r[1]] + "»")
		at = r[1]
	}
	return b.String() + s[at:]
}

func TestOrigins(t *testing.T) {
	variables := parseVariables([]byte(`{"u": "<é>", "n": 60, "d": {"<k>": "v"}, "f": "<{}>", "empty": ""}`))
	variables["role"] = jinja.Trusted("user")
	for source, want := range map[string]string{
		`<a>{{ u }}{{ u }}{{ empty }}<b>{{ empty }}<c>`: `<a>«<é><é>»<b><c>`,
		`{{ '<|' + role | upper + '|>' }}`:              `<|USER|>`,
		`{{ ('a' + u).replace('é', '<t>') }}`:           `a«<»<t>«>»`,
		`{{ '<t>'.replace('t', u[1]) }}`:                `<«é»>`,
		`{{ '<é>'.replace(u, u) }}`:                     `«<é>»`,
		`{{ f.format('t') }}`:                           `«<»t«>»`,
		`{{ '%c%s' % (n, n) }}{{ 't'.ljust(2, u[0]) }}`: `«<60»t«<»`,
		`{% for k in d %}{{ k }}{% endfor %}`:           `«<k>»`,
		`{{ {'t': d} | tojson }}`:                       `«{"»t«": {"<k>": "v"}}»`,
		`{{ ('é' + u) | tojson(ensure_ascii=true) }}`:   `«"»\u00e9«<\u00e9>"»`,
		`{{ ('<' + u) | urlencode }}`:                   `%3C«%3C%C3%A9%3E»`,
		`{{ {'<é>': '<t>'}[u] }}`:                       `<t>`,
		`{{ strftime_now('t%Y' + u) }}`:                 `t«2026<é>»`,
	} {
		if got, err := render(source, variables); err != nil || bracketed(got) != want {
			t.Errorf("%s gives %s, %v; want %s", source, bracketed(got), err, want)
		}
	}
}

// In these, each @ is a string, and each letter of the template's that can reach the output is Greek.
var stringOperations = []string{
	"@ + @", "@ ~ n ~ @", "@ * 2", "@[1:]", "@[:-2]", "@[::-1]", "@[1::2]", "(@ + @ + 'α')[0]", "@ or @", "@ if @ else @",
	"@.strip()", "@.lstrip('αж<')", "@.rstrip(@)", "@ | trim", "@.removeprefix(@[:1])", "@.removesuffix(@[-1:])",
	"@.split() | join(@)", "@.split('ж')[-1]", "@.rsplit('β', 1)[0]", "@.join(@.splitlines())", "@.partition('<') | join",
	"@.replace('α', @)", "@.replace('ж', @, 1)", "@[:4].replace('', @)", "@ | replace(@[:1], @)",
	"@.upper()", "@ | lower", "@.title()", "@ | title", "@.capitalize()", "@.swapcase()", "@.casefold()",
	"'α%sβ%5.3s%r' % (@, @, @)", "'α%(k)s' | format(k=@)", "'α{}β{k:^9}{!r}'.format(@, @, k=@)", "@.center(9)", "@.zfill(9)",
	"@ | tojson", "{@: [@, n]} | tojson(indent=@[:1])", "[@, @] | tojson(separators=(@, @))", "{@: (@,)} | string", "d | tojson",
	"@ | indent(@, true)", "@ | truncate(4, end='ω', leeway=0)", "@ | e ~ ''", "(@ | safe + @) ~ ''", "@ | reverse",
	"@ | list | sort | join", "@ | unique | join", "[@, @] | max", "[@, @] | map('upper') | select | join", "d | first",
	"d | dictsort | string", "@ | batch(2, @) | map('join') | join", "namespace(a=@).a", "missing | default(@)",
	"wrap(@)", "spell(@)", "called(@)",
}

const stringMacros = `{% macro wrap(s) %}α{% set t | trim %}{{ s }}{% endset %}{{ t }}{{ caller() if caller }}{% endmacro %}
{% macro spell(s) %}{% set ns = namespace(t='') %}{% for c in s %}{% set ns.t = ns.t + c + 'β' %}{% endfor %}{{ ns.t }}{% endmacro %}
{% macro called(s) %}{% call wrap(s) %}{% filter upper %}γ{{ s }}{% endfilter %}{% endcall %}{% endmacro %}
`

func randomString(rng *rand.Rand, depth int) string {
	if depth == 0 || rng.IntN(5) == 0 {
		return pick(rng, "u", "v", "'αβ'", "'Γαδ'", "''", "('α' + u + 'β')")
	}
	parts := strings.Split(pick(rng, stringOperations...), "@")
	for i := range parts[1:] {
		parts[i] += randomString(rng, depth-1)
	}
	return "(" + strings.Join(parts, "") + ")"
}

// The template writes only Greek and the caller never does, so the origin of every character is known.
func TestOriginsSurviveRandomPrograms(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	callers := func() string {
		var s string
		for range rng.IntN(7) {
			s += pick(rng, "ж", "Ж", "<|", "a", "ß", " ", "\n", `"`, "'", `\`, "%s", "{}", "🦙", "\x00")
		}
		return s
	}
	for range 3000 {
		source := stringMacros + fmt.Sprintf("{{ %s }}", randomString(rng, 3))
		data := must(json.Marshal(map[string]any{"u": callers(), "v": callers(), "n": 1.5, "d": map[string]any{callers(): callers()}}))
		text, err := render(source, parseVariables(data))
		if err != nil {
			t.Fatalf("%s with %s: %v", source, data, err)
		}
		inside := false
		for _, c := range bracketed(text) {
			if c == '«' || c == '»' {
				inside = c == '«'
			} else if inside == unicode.Is(unicode.Greek, c) {
				t.Fatalf("%s with %s gives %s", source, data, bracketed(text))
			}
		}
	}
}
