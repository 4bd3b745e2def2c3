package schema_test

import (
	"encoding/json"
	"errors"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/grammar/grammartest"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
)

// otherDialect matches what the judge reads by other rules: OpenAPI's keyword, older drafts, and Unicode in patterns.
var otherDialect = regexp.MustCompile(`nullable|\$schema|\$id|\(\?i\)|\\\\[pPu]`)

// FuzzCompile requires a schema to be refused on one line, or else to lead to no dead end, and only to JSON that an
// independent validator passes. Each § in the source stands for a jumble of keywords, which bytes alone seldom make.
func FuzzCompile(f *testing.F) {
	for _, source := range []string{
		`§`, `{"allOf":[§,§]}`, `{"$defs":{"a":§},"oneOf":[{"$ref":"#/$defs/a"},{"type":"null"}]}`,
		`{"type":"number","exclusiveMinimum":-1.5e1,"maximum":20.25,"multipleOf":0.05}`,
		`{"type":"integer","minimum":-100,"exclusiveMaximum":1000,"not":{"type":"null"}}`,
		`{"type":"string","pattern":"^(?!ab)(a|[^b-d\\s]{2,3}|\\d+?)*\\b.$","minLength":2,"maxLength":20}`,
		`{"type":"string","format":"ipv4","maxLength":9}`,
		`{"type":"array","items":{"enum":[1,1.0,"a",[{}],{"a":null}]},"uniqueItems":true,"minItems":2}`,
		`{"type":"array","prefixItems":[{"const":"é"},true],"items":{"$ref":"#"},"maxItems":3}`,
		`{"type":"object","properties":{"a":§,"b":false},"required":["a"],"patternProperties":{"^c":§},"maxProperties":2}`,
		`{"type":"object","propertyNames":{"maxLength":1},"additionalProperties":{"type":["boolean"],"nullable":true}}`,
	} {
		f.Add(source, uint64(1))
	}
	f.Fuzz(func(t *testing.T, source string, seed uint64) {
		for random := rand.New(rand.NewPCG(seed, 1)); strings.Contains(source, "§"); {
			source = strings.Replace(source, "§", jumble(random, 1), 1)
		}
		g, err := schema.Compile([]byte(source))
		if err != nil {
			if strings.Contains(err.Error(), "\n") {
				t.Fatalf("%q", err)
			}
			return
		}
		text, ended := grammartest.Follow(t, g, seed, 40)
		if !ended {
			return
		}
		if !json.Valid([]byte(text)) {
			t.Fatalf("%s allows %q", source, text)
		}
		if judge, err := grammartest.NewJudge(source); err == nil && !otherDialect.MatchString(source) {
			if err := judge(text); err != nil && !errors.Is(err, grammartest.ErrUndecided) {
				t.Fatalf("%s allows %q: %v", source, text, err)
			}
		}
	})
}
