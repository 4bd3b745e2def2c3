package jinja_test

import (
	"errors"
	"runtime"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/jinja"
)

func wantOverBudget(t *testing.T, source string, err error) {
	t.Helper()
	if fault, ok := errors.AsType[*jinja.Error](err); !ok || !fault.OverBudget {
		t.Errorf("%.120s gives %v, and should be over budget", source, err)
	}
}

func TestRunawayTemplatesAreStopped(t *testing.T) {
	repeated := func(start, step string) string {
		return "{% set ns = namespace(x=" + start + ") %}{% for i in range(100000) %}{% set ns.x = " + step + " %}{% endfor %}"
	}
	const doubled = "{% set ns = namespace(a=[], b=[]) %}{% for i in range(60) %}{% set ns.a = [ns.a, ns.a] %}{% set ns.b = [ns.b, ns.b] %}{% endfor %}"
	deep := func(opener, middle, closer string) string {
		return strings.Repeat(opener, 20_000) + middle + strings.Repeat(closer, 20_000)
	}
	limits := jinja.Limits{Steps: 500_000, Bytes: 4 << 20}
	for _, source := range []string{
		"{% for i in range(100000) %}{% for j in range(100000) %}{% endfor %}{% endfor %}",
		"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
		"{% macro m(n) %}{% if n %}{{ m(n - 1) }}{{ m(n - 1) }}{% endif %}{% endmacro %}{{ m(60) }}",
		"{% for i in [1] recursive %}{{ loop([1]) }}{% endfor %}",
		"{% set ns = namespace() %}{% set ns.x = ns %}{{ ns }}",
		repeated("'a'", "ns.x ~ ns.x"), repeated("[1]", "ns.x + ns.x"), repeated("'aa'", "ns.x.replace('a', ns.x)"),
		repeated("'\\\\'", "ns.x | tojson"), repeated("'ab'", "ns.x.join(ns.x)"), repeated("0", "loop"),
		doubled + "{{ ns.a }}", doubled + "{{ ns.a | tojson }}", doubled + "{{ ns.a == ns.b }}", doubled + "{{ ns.a < ns.b }}",
		"{{ 'a' * 10 ** 18 }}", "{{ [1, 2] * (2 ** 62) }}", "{{ 'a'.center(10 ** 18) }}", "{{ '%999999999999s' % 1 }}",
		"{{ '%.999999999999f' % 1 }}", "{{ '{:999999999999}'.format(1) }}", "{{ 'a' | indent(10 ** 12) }}",
		"{{ [1] | tojson(indent=10 ** 12) }}", "{{ [1] | batch(10 ** 12, 0) }}", "{{ [1] | slice(10 ** 12) }}",
		"{{ " + deep("(", "1", ")") + " }}", "{{ " + deep("[", "1", "]") + " }}", "{{ " + deep("-", "1", "") + " }}",
		"{{ " + deep("not ", "1", "") + " }}", "{{ " + deep("1 if 0 else ", "1", "") + " }}", "{{ " + deep("1+", "1", "") + " }}",
		"{{ " + deep("", "1", "|abs") + " }}", deep("{%if 1%}", "", "{%endif%}"), "{% set " + deep("(", "a", ")") + " = 1 %}",
	} {
		template, err := jinja.Parse(source)
		if err == nil {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, err = template.Render(nil, jinja.Options{Limits: limits})
			runtime.ReadMemStats(&after)
			if used := after.TotalAlloc - before.TotalAlloc; used > 16*uint64(limits.Bytes) {
				t.Errorf("%.120s allocated %d bytes before it was stopped", source, used)
			}
		}
		wantOverBudget(t, source, err)
	}
}

// One call on a large value must cost in proportion, or a loop around it would run for hours within its steps.
func TestBuiltinsPayForTheirWork(t *testing.T) {
	const n = 200_000
	variables := parseVariables([]byte(`{"l": [` + strings.Repeat("1,", n/10) + `1]}`))
	variables["s"], variables["s2"] = jinja.Untrusted(strings.Repeat(" ", n)), jinja.Untrusted(strings.Repeat(" ", n))
	for _, expression := range []string{
		"s | length", "s[199999]", "s[-199999:]", "s[::-1]", "'x' in s", "s == s2", "s < s2", "{s: 1}", "s + s", "s.strip()",
		"'  '.strip(s)", "s.split()", "s.split('x')", "s.rsplit('x')", "s.splitlines()", "s.find('x')", "s.rfind('x')",
		"s.count('x')", "s.startswith(s2)", "s.removeprefix(s2)", "s.replace('x', '')", "s.upper()", "s.title()", "s.isspace()",
		"s is lower", "s | int", "s | wordcount", "s | e", "s | tojson", "s % ()", "s.format()", "strftime_now(s)", "s | list",
		"2 in l", "l[::2]", "l + l", "l * 2", "l.count(1)", "l | sort", "l | max", "l | sum", "l | unique", "l | join", "l | reverse",
		"l | select", "l | map('abs')", "l | string", "l | batch(1)", "cycler(*l)", "range(20000) | list",
	} {
		source := "{% set x = " + expression + " %}"
		_, err := must(jinja.Parse(source)).Render(variables, jinja.Options{Limits: jinja.Limits{Steps: 500, Bytes: 1 << 30}})
		wantOverBudget(t, source, err)
	}
}

func TestAccumulatingIsLinear(t *testing.T) {
	got, err := render(`{% set ns = namespace(text='', items=[]) %}
		{%- for i in range(20000) %}{% set ns.text = ns.text + 'item ' ~ i %}{% set ns.items = ns.items + [i] %}{% endfor %}
		{{- ns.text[-10:] }} {{ ns.items | sum }}`, nil)
	if err != nil || got.String() != "item 19999 199990000" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestErrors(t *testing.T) {
	variables := parseVariables([]byte(`{"secret": "hunter2", "d": {}}`))
	for source, want := range map[string]string{
		"a\r\n{# \n #}\n{{ 1 +\n }}":                              `line 5: expected an expression, found "}}"`,
		"\n{{ 1\n\n":                                              `line 2: "{{" is never closed by "}}"`,
		"{% if 1 %}\n{% endfor %}":                                `line 2: unknown tag "endfor" where elif or else or endif may come`,
		"{% if 0 %}\n{% elif a.b %}{% endif %}":                   `line 2: "a" is undefined`,
		"{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}\n{{ m() }}": `line 2: cannot compute int + str`,
		"{{ d[secret].a }}":                                       `line 1: a value is undefined`,
		"{{ d.update({}) }}":                                      `line 1: "update" would change its object, which the sandbox forbids`,
		"{{ 2 ** 63 }}":                                           `line 1: an integer does not fit in 64 bits`,
		"\xff\xfe{\x00{\x00":                                      `line 1: the template is not UTF-8 text; save it as UTF-8`,
	} {
		_, err := render(source, variables)
		if fault, ok := errors.AsType[*jinja.Error](err); !ok || fault.Error() != want {
			t.Errorf("%q gives %v, want %s", source, err, want)
		}
	}
	_, err := render("\n{{ raise_exception('no ' ~ 1) }}", nil)
	if raised, ok := errors.AsType[*jinja.Raised](err); !ok || *raised != (jinja.Raised{Line: 2, Message: "no 1"}) {
		t.Errorf("raise_exception gives %v", err)
	}
	if _, err := jinja.Parse(strings.Repeat("a", jinja.MaxSource+1)); err == nil {
		t.Error("a template over the limit is accepted")
	}
}
