package gateway

import (
	"os"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/hotseat/hotseat/gguf/testenv"
)

// honourNullable rewrites "nullable": true, which validators ignore, as a choice of null.
func honourNullable(node any) any {
	switch node := node.(type) {
	case []any:
		for i := range node {
			node[i] = honourNullable(node[i])
		}
	case map[string]any:
		for key := range node {
			node[key] = honourNullable(node[key])
		}
		if node["nullable"] == true {
			return map[string]any{"anyOf": []any{node, map[string]any{"type": "null"}}}
		}
	}
	return node
}

func TestRepliesMatchOpenAIsSpecification(t *testing.T) {
	file, err := os.Open(testenv.Shared(t, "openai", "openapi.json"))
	check(t, err)
	defer file.Close()
	spec, err := jsonschema.UnmarshalJSON(file)
	check(t, err)
	compiler := jsonschema.NewCompiler()
	check(t, compiler.AddResource("openapi.json", honourNullable(spec)))
	validate := func(schema, document string) error {
		compiled, err := compiler.Compile("openapi.json#/components/schemas/" + schema)
		check(t, err)
		value, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
		check(t, err)
		return compiled.Validate(value)
	}
	conforms := func(schema, document string) {
		t.Helper()
		if err := validate(schema, document); err != nil {
			t.Errorf("%s\n%v", document, err)
		}
	}

	f := serve(t, saying(t, "owner/model:Q8_0", "a\"\\\n\x00", "\xe2\x82", "\xac", "<b>\u2028"))
	for _, extra := range []string{``, `,"max_tokens":2`, `,"max_tokens":0`, `,"logprobs":true,"top_logprobs":3`, `,"logprobs":true`} {
		conforms("CreateChatCompletionResponse", f.post(chatPath, `{`+sayHi+extra+`}`).is(200).body)
		for _, usage := range []string{"true", "false"} {
			body := `{"stream":true,"stream_options":{"include_usage":` + usage + `},` + sayHi + extra + `}`
			for _, chunk := range f.post(chatPath, body).chunks().json("@this").Array() {
				conforms("CreateChatCompletionStreamResponse", chunk.Raw)
			}
		}
	}
	for _, extra := range []string{``, `,"logprobs":0`, `,"logprobs":2`} {
		conforms("CreateCompletionResponse", f.post(textPath, `{"prompt":"hi"`+extra+`}`).is(200).body)
		body := `{"stream":true,"stream_options":{"include_usage":true},"prompt":"hi"` + extra + `}`
		for _, chunk := range f.post(textPath, body).chunks().json("@this").Array() {
			// One schema serves both replies and chunks, and has no finish reason for a chunk that does not finish.
			conforms("CreateCompletionResponse", strings.Replace(chunk.Raw, `"finish_reason":null`, `"finish_reason":"stop"`, 1))
		}
	}
	conforms("ListModelsResponse", f.get("/v1/models").is(200).body)
	conforms("Model", f.get("/v1/models/owner/model:Q8_0").is(200).body)
	conforms("ErrorResponse", f.post(chatPath, `{`).is(400).body)
	conforms("ErrorResponse", f.post(chatPath, `{"n":2}`).is(400).body)
	conforms("ErrorResponse", f.get("/v1/nothing").is(404).body)

	if validate("CreateChatCompletionStreamResponse", f.post(chatPath, `{`+sayHi+`}`).body) == nil {
		t.Error("the validator took a whole reply for a chunk")
	}
}
