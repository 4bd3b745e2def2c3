package main_test

import (
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine/enginetest"
)

func TestAdapters(t *testing.T) {
	u := newUser(t)
	u.random("base.gguf", "q8_0")
	must(t, os.Mkdir(u.path("tunes"), 0o700))
	for i, name := range []string{"a.gguf", "b.gguf", "tunes/sql.gguf"} {
		must(t, enginetest.WriteAdapter(u.path(name), u.path("base.gguf"), 4, uint64(i)))
	}
	run := func(flags string) string { return u.run(words("run base.gguf -p Who --temp 0 -n 12 " + flags)...) }
	if base := run(""); run("--lora a.gguf") == base || run("--lora-scaled a.gguf:0") != base {
		t.Error("run ignores an adapter, or its scale")
	}
	u.fails(words("run base.gguf -p Who --lora-scaled a.gguf"), "FILE:SCALE")
	u.fails(words("run base.gguf -p Who --lora base.gguf"), "not a LoRA adapter")
	u.fails(words("serve --lora a.gguf"), "no model is named")

	s := u.serve(words("base.gguf --lora a.gguf --lora-scaled b.gguf:0.5 --lora-dir tunes")...)
	_, listing := s.call("/lora-adapters?model=base", "")
	equal(t, "the listing", gjson.Get(listing, "[#.id,#.path,#.scale]").Raw, `[[0,1],["a.gguf","b.gguf"],[1,0.5]]`)
	complete := func(model, lora string) (int, string) {
		return s.call("/v1/completions", fmt.Sprintf(`{"model":%q,"prompt":"Who","max_tokens":12,"temperature":0,"logprobs":1,"lora":%s}`, model, lora))
	}
	scores := func(model, lora string) string {
		status, reply := complete(model, lora)
		equal(t, reply, status, http.StatusOK)
		equal(t, "the model", gjson.Get(reply, "model").Str, model)
		return gjson.Get(reply, "choices.0.logprobs.token_logprobs").Raw
	}
	const both = `[{"id":0,"scale":1},{"id":1,"scale":0.5}]`
	usual := scores("base", "[]")
	equal(t, "the default scales, spelled out", scores("base", both), usual)
	equal(t, "a fine-tune without its own adapter", scores("sql", both), usual)
	if scores("base", `[{"id":0,"scale":1}]`) == usual || scores("sql", "null") == usual {
		t.Error("a request's scales, or a fine-tune's adapter, changed nothing")
	}
	for _, lora := range []string{`[{"id":2,"scale":1}]`, `[{"id":0}]`, `[0]`, `"a"`} {
		status, reply := complete("base", lora)
		equal(t, reply, status, http.StatusBadRequest)
		contains(t, gjson.Get(reply, "error.param").Str, "lora")
	}
}
