package schema_test

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/internal/grammar/grammartest"
	"github.com/hotseat/hotseat/engine/internal/grammar/schema"
	"github.com/hotseat/hotseat/gguf/testenv"
)

// enforce takes schemas by name, and returns texts of each that the judge has passed. refused gives the keyword that
// some must be refused for.
func enforce(t *testing.T, emitted []byte, refused map[string]string) map[string][]string {
	var schemas map[string]json.RawMessage
	if err := json.Unmarshal(emitted, &schemas); err != nil || len(schemas) == 0 {
		t.Fatalf("%v: %s", err, emitted)
	}
	random, texts := rand.New(rand.NewPCG(4, 1)), map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(schemas)) {
		g, err := schema.Compile(schemas[name])
		if keyword, ok := refused[name]; ok || err != nil {
			if !ok || err == nil || !strings.Contains(err.Error(), `cannot enforce "`+keyword) {
				t.Errorf("%s: got %v", name, err)
			}
			continue
		}
		if texts[name] = walk(t, g, string(schemas[name]), random, 20); len(texts[name]) < 5 {
			t.Errorf("%s: only %d texts ended", name, len(texts[name]))
		}
	}
	return texts
}

func TestWhatZodEmits(t *testing.T) {
	emitted, err := os.ReadFile("testdata/zod.json")
	if err != nil {
		t.Fatal(err)
	}
	enforce(t, emitted, map[string]string{"emoji": "pattern"})
}

func TestPydanticTakesWhatItsSchemasAllow(t *testing.T) {
	python := testenv.Oracle(t, "python")
	run := func(input []byte, args ...string) []byte {
		cmd := exec.Command(python, append([]string{"testdata/pydantic_models.py"}, args...)...)
		cmd.Stdin = bytes.NewReader(input)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, out)
		}
		return out
	}
	texts, _ := json.Marshal(enforce(t, run(nil), map[string]string{"set of strings": "uniqueItems"}))
	if complaints := run(texts, "check"); len(complaints) > 0 {
		t.Errorf("%s", complaints)
	}
}

func TestGeneratedInstancesAreAllowed(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 1))
	for range 100 {
		if source, instance := grammartest.Schema(random); !grammartest.Matches(compile(t, source), instance) {
			t.Errorf("%s does not allow %s", source, instance)
		}
	}
}
