package jinja_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
)

type oracleCase struct {
	Source    string          `json:"source"`
	Variables json.RawMessage `json:"variables"`
}

type oracleResult struct{ Text, Error string }

func askPython(t *testing.T, cases []oracleCase) []oracleResult {
	t.Helper()
	python := exec.CommandContext(t.Context(), testenv.Oracle(t, "python"), "testdata/oracle.py")
	python.Stdin = bytes.NewReader(must(json.Marshal(map[string]any{"now": clock, "cases": cases})))
	python.Stderr = t.Output()
	var results []oracleResult
	if err := json.Unmarshal(must(python.Output()), &results); err != nil || len(results) != len(cases) {
		t.Fatalf("%d results for %d cases: %v", len(results), len(cases), err)
	}
	return results
}

// agrees reports a case unless we render what Python does, or fail where it fails.
func agrees(t *testing.T, c oracleCase, want oracleResult) {
	t.Helper()
	got, err := render(c.Source, parseVariables(c.Variables))
	if got.String() != want.Text || (err != nil) != (want.Error != "") || isInternal(err) {
		t.Errorf("%q\n got %q, %v\nwant %q, %s", c.Source, got, err, want.Text, want.Error)
	}
}

func isInternal(err error) bool { return err != nil && strings.Contains(err.Error(), "internal error") }

func snippets() (sources []string, mustFail []bool) {
	for line := range strings.Lines(string(must(os.ReadFile("testdata/snippets.txt")))) {
		if line = strings.TrimRight(line, "\r\n"); line != "" && line[0] != '#' {
			source, fails := strings.CutPrefix(strings.ReplaceAll(line, "␤", "\n"), "! ")
			sources, mustFail = append(sources, source), append(mustFail, fails)
		}
	}
	return sources, mustFail
}

func TestSnippetsMatchPython(t *testing.T) {
	sources, mustFail := snippets()
	variables := must(os.ReadFile("testdata/variables.json"))
	var cases []oracleCase
	for _, source := range sources {
		cases = append(cases, oracleCase{source, variables})
	}
	for i, want := range askPython(t, cases) {
		if mustFail[i] != (want.Error != "") { // a slip in one expression would hide the rest of its line
			t.Errorf("%q: Python gives %+v", sources[i], want)
		}
		agrees(t, cases[i], want)
	}
}

func pick(rng *rand.Rand, choices ...string) string { return choices[rng.IntN(len(choices))] }

func TestRandomWhitespaceAndSlicesMatchPython(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	var cases []oracleCase
	for range 500 {
		space := func() string { return pick(rng, "", " ", "\n", "\t ", " \n  ", "\r\n", "\n\n", "a", "\na ", "\u00a0") }
		tag := func(opener, inside, closer string) string {
			return space() + opener + pick(rng, "", "", "-", "+") + inside + pick(rng, "", "", "-", "+") + closer + space()
		}
		bound := func() string { return pick(rng, "", "0", "1", "2", "-1", "-2", "5", "-5", "9", "-9") }
		for _, source := range []string{
			tag("{%", " if 1 ", "%}") + tag("{#", " c ", "#}") + tag("{%", " endif ", "%}"),
			tag("{{", " 1 ", "}}") + tag("{%", " raw ", "%}") + tag("{%", " endraw ", "%}"),
			fmt.Sprintf("{{ 'aü世🦙b'[%[1]s] }}{{ [1, 2, 3, 4, 5][%[1]s] }}", bound()+":"+bound()+":"+bound()),
		} {
			cases = append(cases, oracleCase{source, []byte("{}")})
		}
	}
	for i, want := range askPython(t, cases) {
		agrees(t, cases[i], want)
	}
}
