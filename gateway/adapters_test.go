package gateway

import (
	"path/filepath"
	"testing"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

func TestAKeyReachesOnlyItsFineTune(t *testing.T) {
	sources := []pool.Source{random(t)}
	for i, id := range []string{"mine", "theirs"} {
		s := sources[0]
		s.ID, s.Options.Adapters = id, []engine.Adapter{{Path: filepath.Join(t.TempDir(), id+".gguf"), Scale: 1}}
		check(t, enginetest.WriteAdapter(s.Options.Adapters[0].Path, s.Path, 2, uint64(i)))
		sources = append(sources, s)
	}
	k := serveKeyed(t, sources...)
	key, _ := k.key("acme", `"models":["mine"]`)
	k.get("/v1/models", key).is(200, "data.#.id", `["mine"]`)
	k.get("/lora-adapters?model=mine", key).is(200, "#.path", `["mine.gguf"]`)
	k.get("/lora-adapters?model=theirs", key).is(404)

	const ask = `"prompt":"a","max_tokens":1}`
	k.post("/v1/completions", `{"model":"mine",`+ask, key).is(200, "model", "mine")
	k.post("/v1/completions", `{"model":"theirs",`+ask, key).is(404)
	k.post("/v1/completions", `{"model":"mine","lora":[{"id":1,"scale":1}],`+ask, key).is(400, "error.param", "lora")
	equal(t, "the slots that the key sees", k.get("/slots", key).json("#").Int(), k.get("/slots", k.admin).json("#").Int())
}
