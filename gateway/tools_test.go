package gateway

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
	"github.com/hotseat/hotseat/gateway/internal/openai"
	"github.com/hotseat/hotseat/pool"
)

const (
	citySchema = `{"type":"object","properties":{"city":{"type":"string"}},"required":["city"],"additionalProperties":false}`
	// osloSchema allows one value, so that a model which wants to say something else ends all the same.
	osloSchema = `{"type":"object","properties":{"city":{"const":"Oslo"}},"required":["city"],"additionalProperties":false}`
	chatTools  = `"tools":[{"type":"function","function":{"name":"weather","parameters":` + citySchema + `}}],`

	agentThought = "Look it up."
	agentAnswer  = "It rains."
	oslo, tromso = `{"city": "Oslo"}`, `{"city": "Tromsø"}`
	// intoFirstCall is how many tokens of the agent's reply end within its first call's arguments.
	intoFirstCall = 14
)

// agent thinks, says "Checking." and calls weather twice. Given a tool's result, it answers.
func agent(t testing.TB) pool.Source {
	return scripted(t, "agent", enginetest.Script{
		Pieces: slices.Concat(
			enginetest.Thought("Look", " it up."), []string{"Checking."},
			enginetest.Call("weather", `{"city"`, `: "Os`, `lo"}`), []string{"\n"},
			enginetest.Call("weather", `{"city": "Troms`, "\xc3", "\xb8", `"}`),
		),
		AfterResult: []string{"It", " rains."},
	})
}

func isOslo(t testing.TB, document string) {
	t.Helper()
	if !gjson.Valid(document) || gjson.Get(document, "@ugly").Raw != `{"city":"Oslo"}` {
		t.Errorf("%q does not follow the schema", document)
	}
}

// translated returns what a dialect makes of a body.
func translated(t testing.TB, handler api.Handler, body string) *api.Generation {
	t.Helper()
	parsed, err := field.Parse([]byte(body))
	check(t, err)
	job, err := handler(t.Context(), &api.Call{Body: parsed})
	check(t, err)
	return job.(*api.Generation)
}

func chatOf(t testing.TB, handler api.Handler, body string) *engine.Chat {
	t.Helper()
	return translated(t, handler, body).Requests[0].Chat
}

func TestToolCalls(t *testing.T) {
	f := serve(t, agent(t))
	const fields = `"cache_prompt":false,` + chatTools + sayHi + "}"
	whole := f.post(chatPath, "{"+fields).is(200, content, "Checking.", "choices.0.finish_reason", "tool_calls",
		"choices.0.message.reasoning_content", agentThought, "choices.0.message.tool_calls.#.function.name", `["weather","weather"]`,
		"choices.0.message.tool_calls.0.function.arguments", oslo, "choices.0.message.tool_calls.1.function.arguments", tromso)
	equal(t, "reasoning tokens are counted", whole.json("usage.completion_tokens_details.reasoning_tokens").Int() > 0, true)

	chunks := f.post(chatPath, "{"+streamWithUsage+fields).chunks()
	equal(t, "content", chunks.joined(deltas), "Checking.")
	equal(t, "reasoning", chunks.joined("#.choices.0.delta.reasoning_content"), agentThought)
	equal(t, "finish reason", chunks.joined("#.choices.0.finish_reason"), "tool_calls")
	equal(t, "usage", chunks.joined("#.usage"), whole.json("usage").Raw)
	pieces := chunks
	pieces.body = chunks.json("#.choices.0.delta.tool_calls|@flatten").Raw
	equal(t, "pieces with an index", pieces.json("#.index|#").Int(), pieces.json("#").Int())
	for i, arguments := range []string{oslo, tromso} {
		call := fmt.Sprintf("#(index==%d)#", i)
		equal(t, "arguments", pieces.joined(call+".function.arguments"), arguments)
		equal(t, "they came in pieces", pieces.json(call+"|#").Int() > 2, true)
		pieces.is(200, call+".id|#", "1", call+".function.name", `["weather"]`, call+"|0.type", "function")
	}
	ids := pieces.json("#.id").Array()
	equal(t, "the ids differ", ids[0].Str != ids[1].Str, true)
}

func TestHowCallsEnd(t *testing.T) {
	unclosed := saying(t, "unclosed", slices.Concat([]string{"<think>", "\nHm.\n"}, enginetest.Call("weather", oslo))...)
	f := serve(t, agent(t), unclosed)
	for _, c := range []struct{ fields, arguments, reason string }{
		{fmt.Sprint(`"model":"agent","max_tokens":`, intoFirstCall), `{"city": "Os`, "length"},
		{`"model":"agent","parallel_tool_calls":false`, oslo, "tool_calls"},
		{`"model":"unclosed"`, oslo, "tool_calls"},
	} {
		fields := c.fields + "," + chatTools + sayHi + "}"
		f.post(chatPath, "{"+fields).is(200, "choices.0.finish_reason", c.reason, "choices.0.message.tool_calls.#", "1",
			"choices.0.message.tool_calls.0.function.arguments", c.arguments)
		chunks := f.post(chatPath, `{"stream":true,`+fields).chunks()
		equal(t, "finish reason", chunks.joined("#.choices.0.finish_reason"), c.reason)
		equal(t, "arguments", chunks.joined("#.choices.0.delta.tool_calls.0.function.arguments"), c.arguments)
	}
	equal(t, "content beside a call alone", f.post(chatPath, `{"model":"unclosed",`+chatTools+sayHi+"}").json(content).Raw, "null")
}

func TestToolChoice(t *testing.T) {
	f := serve(t, agent(t), greeter(t))
	tool := func(name string) string {
		return `{"type":"function","function":{"name":"` + name + `","strict":true,"parameters":` + osloSchema + `}}`
	}
	fields := `"parallel_tool_calls":false,"tools":[` + tool("a") + "," + tool("b") + `],` + sayHi + "}"
	for choice, names := range map[string]string{
		`"required"`: "ab",
		`{"type":"function","function":{"name":"b"}}`: "b",
		`{"type":"allowed_tools","allowed_tools":{"mode":"required","tools":[{"type":"function","function":{"name":"a"}}]}}`: "a",
	} {
		reply := f.post(chatPath, `{"model":"greeter","tool_choice":`+choice+","+fields).is(200, "choices.0.finish_reason", "tool_calls")
		call := reply.json("choices.0.message.tool_calls.0.function")
		equal(t, choice+" chose a tool that it allows", strings.ContainsAny(call.Get("name").Str, names), true)
		isOslo(t, call.Get("arguments").Str)
	}
	none := f.post(chatPath, `{"model":"agent","tool_choice":"none","max_tokens":40,`+chatTools+sayHi+"}").is(200)
	equal(t, "calls under none", none.json("choices.0.message.tool_calls").Exists(), false)
	f.post(chatPath, `{"model":"agent","stream":true,"tool_choice":{"type":"function","function":{"name":"c"}},`+fields).is(400, "error.param", "tool_choice")
}

func TestDeprecatedFunctions(t *testing.T) {
	f := serve(t, agent(t))
	const fields = `"functions":[{"name":"weather","parameters":` + citySchema + `}],` + sayHi + "}"
	f.post(chatPath, "{"+fields).is(200, "choices.0.finish_reason", "function_call", "choices.0.message.function_call.arguments", oslo)
	chunks := f.post(chatPath, `{"stream":true,`+fields).chunks().is(200, "#.choices.0.delta.function_call.name", `["weather"]`)
	equal(t, "arguments", chunks.joined("#.choices.0.delta.function_call.arguments"), oslo)
	equal(t, "the choice", chatOf(t, openai.Chat, `{"function_call":{"name":"weather"},`+fields).ToolChoice.Name, "weather")
}

func TestThinkingBudget(t *testing.T) {
	f := serve(t, saying(t, "m", append(enginetest.Thought("a", "b", "c", "d", "e", "f"), "Done.")...))
	thought := func(fields string) string {
		return f.post(chatPath, "{"+fields+sayHi+"}").is(200, content, "Done.").json("choices.0.message.reasoning_content").Str
	}
	equal(t, "with no limit", thought(`"reasoning_budget_tokens":-1,`), "abcdef")
	for _, name := range []string{"thinking_budget", "thinking_budget_tokens", "reasoning_budget_tokens"} {
		equal(t, name, thought(`"`+name+`":3,`), "ab") // the newline counts
	}
}

func TestContinuingAnAssistantsMessage(t *testing.T) {
	f := serve(t, greeter(t))
	const messages = `"messages":[{"role":"user","content":"hi"},{"role":"assistant","content":"Well "}]}`
	const continued, reopened = hiRendered + "Well ", hiRendered + "Well <|im_end|>\n<|im_start|>assistant\n"
	for fields, want := range map[string]string{
		``: continued,
		`"continue_final_message":true,"add_generation_prompt":false,`: continued,
		`"continue_final_message":false,`:                              reopened,
		`"add_generation_prompt":true,`:                                reopened,
	} {
		f.post("/apply-template", "{"+fields+messages).is(200, "prompt", want)
	}
	f.post(chatPath, "{"+messages).is(200, content, greeting, "usage.prompt_tokens", fmt.Sprint(hiTokens+len("Well ")))
	f.post(chatPath, `{"continue_final_message":true,"add_generation_prompt":true,`+messages).is(400, "error.param", "add_generation_prompt")
	f.post(chatPath, `{"continue_final_message":true,`+sayHi+"}").is(400, "error.param", "messages")
}

func TestFormatsBindTheAnswerInEveryDialect(t *testing.T) {
	f := serve(t, greeter(t))
	const typed, sayHiAsInput = `{"type":"json_schema","schema":` + osloSchema + `}`, `"input":"hi"`
	for _, c := range [][3]string{
		{chatPath, `"response_format":{"type":"json_schema","json_schema":{"name":"n","schema":` + osloSchema + `}}`, content},
		{chatPath, `"response_format":{"type":"json_object","schema":` + osloSchema + `}`, content},
		{chatPath, `"response_format":{"type":"json_object"},"json_schema":` + osloSchema, content},
		{chatPath, `"grammar":"root ::= \"{\\\"city\\\": \\\"Oslo\\\"}\""`, content},
		{textPath, `"json_schema":` + osloSchema, "choices.0.text"},
		{"/completion", `"json_schema":` + osloSchema, "content"},
		{messagesPath, `"output_config":{"format":` + typed + `}`, "content.0.text"},
		{messagesPath, `"output_format":` + typed, "content.0.text"},
	} {
		isOslo(t, f.post(c[0], `{"prompt":"hi",`+sayHi+","+c[1]+"}").is(200).json(c[2]).Str)
	}
	isOslo(t, f.post(responsesPath, `{"text":{"format":`+typed+`},`+sayHiAsInput+"}").is(200).json("output.0.content.0.text").Str)
	f.post(chatPath, `{"response_format":{"type":"json_object"},"max_tokens":1,"logit_bias":{"123":40},`+sayHi+"}").is(200, content, "{")
}

func TestSchemasAreEnforcedOrRefused(t *testing.T) {
	const document = `{"kind":"tree","id":"ab","day":"2026-01-31","note":null,"kids":[]}`
	f := serve(t, saying(t, "m", append(enginetest.Thought("Not JSON."), document)...))
	const tree = `{"$ref":"#/$defs/T","$defs":{"T":{"type":"object","required":["kind","id","day","note","kids"],"properties":{
		"kind":{"const":"tree"},"id":{"type":"string","pattern":"^[a-f]+$"},"day":{"type":"string","format":"date"},
		"note":{"anyOf":[{"type":"string","maxLength":524288},{"type":"null"}]},
		"kids":{"type":"array","items":{"$ref":"#/$defs/T"},"maxItems":10000}}}}}`
	f.post(chatPath, `{"json_schema":`+tree+","+sayHi+"}").is(200, content, document, "choices.0.message.reasoning_content", "Not JSON.")

	const unenforceable = `{"type":"object","properties":{"a":{"type":"array","uniqueItems":true}}}`
	f.post(chatPath, `{"stream":true,"response_format":{"type":"json_schema","json_schema":{"schema":`+unenforceable+`}},`+sayHi+"}").
		is(400, "error.param", "response_format").says("uniqueItems")
	f.post(responsesPath, `{"stream":true,"input":"hi","text":{"format":{"type":"json_schema","schema":`+unenforceable+`}}}`).
		is(400, "error.param", "text.format").says("uniqueItems")
	f.post(responsesPath, `{"input":"hi","tools":[{"type":"function","name":"f","strict":true,"parameters":`+unenforceable+`}]}`).
		is(400, "error.param", "tools").says("uniqueItems")
}

func TestATokenAllocatesNothing(t *testing.T) {
	g := serve(t, greeter(t)).Gateway
	buffer := make([]byte, 0, 4096)
	for _, path := range []string{chatPath, textPath, responsesPath, messagesPath, "/completion"} {
		r, _ := g.match("POST", path)
		job := translated(t, r.handler, "{"+inputFor(path)+"}")
		translator := job.Translate(api.Lease{Prompt: func() (int, int) { return 1, 0 }})
		// A response keeps its text, in a buffer whose rare growth rounds to nothing.
		if n := testing.AllocsPerRun(200, func() { translator.AppendEvent(buffer, 0, engine.Event{Text: " \"é\"\n"}) }); n != 0 {
			t.Errorf("%s allocates %v times for a token", path, n)
		}
	}
}
