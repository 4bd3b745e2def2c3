package jinja_test

import (
	"encoding/json"
	"errors"
	"maps"
	"os"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine/internal/jinja"
	"github.com/hotseat/hotseat/gguf/testenv"
)

const clock = "2026-03-04T09:06:03"

var roomy = jinja.Limits{Steps: 1 << 22, Bytes: 1 << 25}

// must is for what the test's own data guarantees.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func parseVariables(object []byte) map[string]jinja.Value {
	return maps.Collect(must(jinja.ParseJSON(object)).(*jinja.Dict).All)
}

func renderAt(now, source string, variables map[string]jinja.Value) (jinja.Text, error) {
	template, err := jinja.Parse(source)
	if err != nil {
		return jinja.Text{}, err
	}
	return template.Render(variables, jinja.Options{Limits: roomy, Now: must(time.Parse("2006-01-02T15:04:05", now))})
}

func render(source string, variables map[string]jinja.Value) (jinja.Text, error) {
	return renderAt(clock, source, variables)
}

func TestPublishedTemplates(t *testing.T) {
	var cases struct {
		Now           string
		Common        json.RawMessage
		Conversations map[string]json.RawMessage
		Expected      map[string]map[string]struct{ Text, Error string }
	}
	if err := json.Unmarshal(must(os.ReadFile(testenv.Shared(t, "templates", "cases.json"))), &cases); err != nil {
		t.Fatal(err)
	}
	checked := 0
	for name, results := range cases.Expected {
		source := string(must(os.ReadFile(testenv.Shared(t, "templates", name))))
		for conversation, want := range results {
			variables := parseVariables(cases.Common)
			maps.Copy(variables, parseVariables(cases.Conversations[conversation]))
			got, err := renderAt(cases.Now, source, variables)
			if raised, ok := errors.AsType[*jinja.Raised](err); ok && raised.Message == want.Error {
				err = nil
			}
			if err != nil || got.String() != want.Text {
				t.Errorf("%s, %s:\n got %q, %v\nwant %q, %s", name, conversation, got, err, want.Text, want.Error)
			}
			checked++
		}
	}
	if checked < 200 {
		t.Errorf("only %d cases were found", checked)
	}
	t.Logf("%d cases", checked)
}
