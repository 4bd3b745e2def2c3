package gateway

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

func TestSeveralChoices(t *testing.T) {
	source := random(t)
	source.Options.Parallel = 2 // fewer slots than choices, and replies longer than a reader may lag
	f := serve(t, source)
	for _, c := range [][4]string{{chatPath, sayHi, "message.content", "delta.content"}, {textPath, `"prompt":"hi"`, "text", "text"}} {
		fields := `"seed":1,"max_tokens":80,"ignore_eos":true,"cache_prompt":false,` + c[1] + "}"
		one := f.post(c[0], "{"+fields).is(200)
		whole := f.post(c[0], `{"n":3,`+fields).is(200, "choices.#.index", "[0,1,2]", "usage.completion_tokens", "240",
			"usage.prompt_tokens", one.json("usage.prompt_tokens").Raw, "choices.0."+c[2], one.json("choices.0."+c[2]).Str)
		chunks := f.post(c[0], `{"n":3,`+streamWithUsage+fields).chunks().is(200, "@reverse.0.usage", whole.json("usage").Raw)
		texts := map[string]bool{}
		for i, text := range whole.json("choices.#." + c[2]).Array() {
			choice := fmt.Sprintf("#.choices.0|#(index==%d)#.", i)
			equal(t, "streamed text", chunks.joined(choice+c[3]), text.Str)
			equal(t, "finish reason", chunks.joined(choice+"finish_reason"), "length")
			texts[text.Str] = true
		}
		equal(t, "different texts", len(texts), 3)
	}
}

func TestSeveralPrompts(t *testing.T) {
	f := serve(t, greeter(t))
	f.post(textPath, `{"prompt":["a",[98,99]],"n":2,"echo":true,"max_tokens":1}`).is(200,
		"choices.#.text", `["aHello","aHello","bcHello","bcHello"]`, "usage.prompt_tokens", "3", "usage.completion_tokens", "4")
	f.post(textPath, `{"stream":true,"prompt":["a","`+strings.Repeat("x", 5000)+`"]}`).is(400, "error.code", "context_length_exceeded")
}

func TestLeavingFreesEveryChoice(t *testing.T) {
	f := serve(t, endless(t))
	for _, stream := range []string{"false", "true"} {
		w := f.dial().send(rawPost(chatPath, `{"n":3,"stream":`+stream+","+sayHi+"}"))
		eventually(t, "three choices in the engine", func() bool { return len(f.pool.Models()[0].Slots) == 3 })
		w.Close()
		f.awaitSlots()
	}
}

// lm-evaluation-harness sends token ids with echo and max_tokens 1, and sums token_logprobs[context:-1].
func TestEchoAsEvaluationHarnessesSendIt(t *testing.T) {
	f := serve(t, saying(t, "m", "He", "llo"))
	// The second prompt strays from the script, and the third is followed by the end of the text.
	const fields = `"prompt":[[120,256],[120,121,256],[120,256,257]],"temperature":0,"max_tokens":1,"logprobs":1,"seed":1234,"echo":true}`
	whole := f.post(textPath, "{"+fields).is(200, "choices.#.text", `["xHello","xyHello","xHello"]`,
		"choices.#.logprobs.text_offset", "[[0,1,3],[0,1,2,4],[0,1,3,6]]", "choices.2.logprobs.tokens.3", "<|im_end|>")
	chunks := f.post(textPath, `{"stream":true,`+fields).chunks()
	for i, want := range []float64{0, -50, 0} {
		logprobs := whole.json(fmt.Sprint("choices.", i, ".logprobs"))
		values := logprobs.Get("token_logprobs").Array()
		equal(t, "the first token's logprob and rivals", values[0].Raw+logprobs.Get("top_logprobs.0").Raw, "nullnull")
		sum, greedy := 0.0, true
		for j := 1; j < len(values)-1; j++ {
			sum += values[j].Num
			for _, rival := range logprobs.Get(fmt.Sprint("top_logprobs.", j)).Map() {
				greedy = greedy && rival.Num <= values[j].Num
			}
		}
		if !(math.Abs(sum-want) < 0.1) || greedy != (want == 0) {
			t.Errorf("prompt %d scores %v and greedy is %v, want %v", i, sum, greedy, want)
		}
		for _, name := range []string{"tokens", "token_logprobs", "text_offset"} {
			chunks.is(200, fmt.Sprintf("#.choices.0|#(index==%d)#.logprobs.%s|@flatten", i, name), logprobs.Get(name).Raw)
		}
	}
	f.post(textPath, `{"prompt":"né","echo":true,"logprobs":0,"max_tokens":0}`).
		is(200, "choices.0.text", "né", "choices.0.logprobs.text_offset", "[0,1,2]")
}

// coder writes its pieces only after the token that asks for the middle.
func coder(t testing.TB, pieces ...string) pool.Source {
	return saying(t, "coder", append([]string{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"}, pieces...)...)
}

func TestSuffixAndInfill(t *testing.T) {
	f := serve(t, coder(t, "a", " + b"), greeter(t))
	f.post(textPath, `{"model":"coder","prompt":"x = ","suffix":";"}`).is(200, "choices.0.text", "a + b", "usage.prompt_tokens", "8")
	f.post("/infill", `{"model":"coder","input_prefix":"x","prompt":" = ","input_suffix":";"}`).
		is(200, "content", "a + b", "tokens_evaluated", "8", "prompt", "x = ")
	wider := f.post("/infill", `{"model":"coder","input_prefix":"","input_suffix":"","input_extra":[{"filename":"f","text":"`+strings.Repeat("y", 100)+`"}]}`)
	equal(t, "the other file is read", wider.is(200).json("tokens_evaluated").Int() > 100, true)

	f.post(textPath, `{"model":"greeter","prompt":"x","suffix":";"}`).is(400, "error.param", "suffix")
	f.post(textPath, `{"model":"coder","prompt":[1],"suffix":";"}`).is(400, "error.param", "suffix")
	f.post("/infill", `{"model":"coder","input_prefix":"x"}`).is(400, "error.code", "400").says("'input_suffix' is required")
}

func TestInfillAsEditorsSendIt(t *testing.T) {
	f := serve(t, coder(t, "a", "\n  ", "  b\n\n", "    c\n  }", "\n"))
	const fields = `"input_prefix":"","input_suffix":"","n_indent":4,"t_max_prompt_ms":500,"t_max_predict_ms":600000,
		"samplers":["top_k","top_p","infill"],"response_fields":["content","stop_type","timings/predicted_n","absent","a.*"]}`
	const want = "a\n    b\n\n    c\n  "
	equal(t, "the reply", f.post("/infill", "{"+fields).is(200).body, fmt.Sprintf(`{"content":%q,"stop_type":"limit","timings/predicted_n":4}`+"\n", want))
	equal(t, "streamed", f.post("/infill", `{"stream":true,`+fields).listed().joined("#.content"), want)

	slow := serve(t, scripted(t, "m", enginetest.Script{Pieces: []string{"a", "\n", "b"}, Loop: true, Context: 1 << 18}))
	timed := slow.post("/completion", `{"prompt":"x","t_max_predict_ms":1}`).is(200, "stop_type", "limit")
	equal(t, "it ends with a line", strings.HasSuffix(timed.json("content").Str, "a\n"), true)
}

func TestKeystrokesCancelInfills(t *testing.T) {
	source := endless(t)
	check(t, enginetest.WriteScripted(source.Path, enginetest.Script{
		Pieces: []string{"<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>", "on "}, Loop: true, Context: 1 << 18,
	}))
	f := serve(t, source)
	typed := `{"input_suffix":"","input_prefix":"` + strings.Repeat("x", 200)
	for range 10 {
		typed += "y"
		w := f.dial().send(rawPost("/infill", typed+`","stream":true}`))
		w.await("on ") // so the one slot was freed
		w.Close()
	}
	equal(t, "the file stayed cached", f.post("/infill", typed+`","n_predict":1}`).is(200).json("tokens_cached").Int() > 150, true)
}

func TestLlamaCompletion(t *testing.T) {
	f := serve(t, saying(t, "m", "a", "\n", "b", "c"))
	for fields, want := range map[string][]string{
		`"prompt":"hi"`:                      {"content", "a\nbc", "stop_type", "eos", "tokens", "[]", "has_new_line", "true", "tokens_predicted", "5"},
		`"prompt":[104,105],"n_predict":1`:   {"content", "a", "stop_type", "limit", "has_new_line", "false", "prompt", "hi"},
		`"prompt":"hi","stop":["bc"]`:        {"content", "a\n", "stop_type", "word", "stopping_word", "bc"},
		`"prompt":"hi","return_tokens":true`: {"tokens", "[256,257,258,259]"},
		`"prompt":"hi","n_probs":2`:          {"completion_probabilities.#.id", "[256,257,258,259]", "completion_probabilities.0.top_logprobs.#", "2"},
	} {
		whole := f.post("/completion", "{"+fields+"}").is(200, want...).is(200, "stop", "true", "tokens_evaluated", "2", "model", "m")
		parts := f.post("/completion", `{"stream":true,`+fields+"}").listed().is(200, "#(stop==true)#|#", "1",
			"#.tokens|@flatten", whole.json("tokens").Raw, "@reverse.0.stop_type", whole.json("stop_type").Str,
			"@reverse.0.has_new_line", whole.json("has_new_line").Raw, "@reverse.0.timings.predicted_n", whole.json("tokens_predicted").Raw)
		equal(t, "streamed content", parts.joined("#.content"), whole.json("content").Str)
	}
	f.post("/completion", `{"prompt":["x","y"],"n_cmpl":2}`).is(200, "#.index", "[0,1,2,3]", "#.prompt", `["x","x","y","y"]`)
}

func TestEveryEndOfTurnEndsAReply(t *testing.T) {
	for _, end := range []string{"<|eot_id|>", "<end_of_turn>", "<|endoftext|>"} {
		serve(t, saying(t, "m", "a", end, "b")).post(chatPath, "{"+sayHi+"}").is(200, content, "a", "choices.0.finish_reason", "stop")
	}
}
