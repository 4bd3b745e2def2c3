package jinja_test

import (
	"maps"
	"os"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine/internal/jinja"
)

// FuzzRender requires a template to fail for a reason of its own or else to give UTF-8, to give the same a second time,
// which it would not if it changed its variables, and never to pass a caller's character off as its own.
func FuzzRender(f *testing.F) {
	const callers = "🦙"
	sources, _ := snippets()
	for _, source := range sources {
		f.Add(source, "null")
	}
	for _, operation := range stringOperations {
		f.Add("{{ "+strings.ReplaceAll(operation, "@", "input.a")+" }}", `{"a": "ж🦙 <", "b": [1e3, -0, {}]}`)
	}
	common := parseVariables(must(os.ReadFile("testdata/variables.json")))
	options := jinja.Options{Limits: jinja.Limits{Steps: 20_000, Bytes: 1 << 20}}
	f.Fuzz(func(t *testing.T, source, input string) {
		template, err := jinja.Parse(source)
		if isInternal(err) {
			t.Fatal(err)
		} else if err != nil {
			return
		}
		variables := maps.Clone(common)
		if value, err := jinja.ParseJSON([]byte(input)); err == nil {
			variables["input"] = value
		}
		text, err := template.Render(variables, options)
		if isInternal(err) && !strings.Contains(source+input, "internal error") {
			t.Fatal(err)
		}
		again, errAgain := template.Render(variables, options)
		if bracketed(again) != bracketed(text) || (err == nil) != (errAgain == nil) {
			t.Fatalf("it gives %q, %v, and then %q, %v", text, err, again, errAgain)
		}
		own, at := "", 0
		for _, r := range append(text.Caller(), [2]int{len(text.String()), 0}) {
			own, at = own+text.String()[at:r[0]]+"\n", r[1]
		}
		if !utf8.ValidString(text.String()) || !utf8.ValidString(own) {
			t.Fatalf("%q is not whole characters", bracketed(text))
		}
		if strings.Contains(own, callers) && !strings.Contains(source, callers) && !strings.Contains(source, `\U`) {
			t.Fatalf("the caller's text is the template's in %q", bracketed(text))
		}
	})
}
