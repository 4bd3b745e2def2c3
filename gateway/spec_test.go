package gateway

import (
	"fmt"
	"os"
	"runtime"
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
		delete(node, "$recursiveAnchor") // of an older draft, and only in the filters of file search
		if node["nullable"] == true {
			return map[string]any{"anyOf": []any{node, map[string]any{"type": "null"}}}
		}
	}
	return node
}

// A specification judges documents by the schemas of OpenAI's openapi.json.
type specification struct {
	t        *testing.T
	compiler *jsonschema.Compiler
}

func openSpecification(t *testing.T) specification {
	file, err := os.Open(testenv.Shared(t, "openai", "openapi.json"))
	check(t, err)
	defer file.Close()
	spec, err := jsonschema.UnmarshalJSON(file)
	check(t, err)
	compiler := jsonschema.NewCompiler()
	check(t, compiler.AddResource("openapi.json", honourNullable(spec)))
	return specification{t, compiler}
}

func (s specification) validate(schema, document string) error {
	compiled, err := s.compiler.Compile("openapi.json#/components/schemas/" + schema)
	check(s.t, err)
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(document))
	check(s.t, err)
	return compiled.Validate(value)
}

func (s specification) conforms(schema, document string) {
	s.t.Helper()
	if err := s.validate(schema, document); err != nil {
		s.t.Errorf("%s\n%.3000v", document, err)
	}
}

func TestRepliesMatchOpenAIsSpecification(t *testing.T) {
	spec := openSpecification(t)
	validate, conforms := spec.validate, spec.conforms
	f := serve(t, saying(t, "owner/model:Q8_0", "a\"\\\n\x00", "\xe2\x82", "\xac", "<b>\u2028"))
	for _, extra := range []string{``, `,"max_tokens":2`, `,"max_tokens":0`, `,"logprobs":true,"top_logprobs":3`, `,"logprobs":true`, `,"n":2`} {
		conforms("CreateChatCompletionResponse", f.post(chatPath, `{`+sayHi+extra+`}`).is(200).body)
		for _, usage := range []string{"true", "false"} {
			body := `{"stream":true,"stream_options":{"include_usage":` + usage + `},` + sayHi + extra + `}`
			for _, chunk := range f.post(chatPath, body).chunks().json("@this").Array() {
				conforms("CreateChatCompletionStreamResponse", chunk.Raw)
			}
		}
	}
	for _, extra := range []string{``, `,"logprobs":0`, `,"logprobs":2`, `,"n":2,"echo":true`, `,"echo":true,"logprobs":1`} {
		// OpenAI too sends null for the first token of an echo, though its schema has no place for that.
		filled := strings.NewReplacer(`"token_logprobs":[null`, `"token_logprobs":[0`, `"top_logprobs":[null`, `"top_logprobs":[{}`).Replace
		conforms("CreateCompletionResponse", filled(f.post(textPath, `{"prompt":"hi"`+extra+`}`).is(200).body))
		body := `{"stream":true,"stream_options":{"include_usage":true},"prompt":"hi"` + extra + `}`
		for _, chunk := range f.post(textPath, body).chunks().json("@this").Array() {
			// One schema serves both replies and chunks, and has no finish reason for a chunk that does not finish.
			conforms("CreateCompletionResponse", strings.Replace(filled(chunk.Raw), `"finish_reason":null`, `"finish_reason":"stop"`, 1))
		}
	}
	conforms("CreateEmbeddingResponse", serve(t, pooler(t, "mean")).post(embeddingsPath, `{"input":["a","b"]}`).is(200).body)
	conforms("ListModelsResponse", f.get("/v1/models").is(200).body)
	conforms("Model", f.get("/v1/models/owner/model:Q8_0").is(200).body)
	conforms("ErrorResponse", f.post(chatPath, `{`).is(400).body)
	conforms("ErrorResponse", f.post(chatPath, `{"n":0}`).is(400).body)
	conforms("ErrorResponse", f.get("/v1/nothing").is(404).body)

	if validate("CreateChatCompletionStreamResponse", f.post(chatPath, `{`+sayHi+`}`).body) == nil {
		t.Error("the validator took a whole reply for a chunk")
	}
}

func TestToolCallsAndResponsesMatchOpenAIsSpecification(t *testing.T) {
	spec, f := openSpecification(t), serve(t, agent(t), patcher(t))
	cut := fmt.Sprint(intoFirstCall, ",")
	for _, fields := range []string{chatTools, chatTools + `"n":2,"logprobs":true,`, chatTools + `"max_tokens":` + cut, `"functions":[{"name":"weather"}],`} {
		fields += `"model":"agent",` + sayHi + "}"
		spec.conforms("CreateChatCompletionResponse", f.post(chatPath, "{"+fields).is(200).body)
		for _, chunk := range f.post(chatPath, "{"+streamWithUsage+fields).chunks().json("@this").Array() {
			spec.conforms("CreateChatCompletionStreamResponse", chunk.Raw)
		}
	}

	var events []string
	for _, fields := range []string{
		responseTools,
		responseTools + `"max_output_tokens":` + cut,
		`"max_output_tokens":0,`,
		codexTools + `"model":"patcher",`,
		`"tools":[{"type":"function","name":"weather"}],"top_logprobs":2,"include":["reasoning.encrypted_content"],"instructions":"x",
			"metadata":{"a":"b"},"reasoning":{"effort":"low"},"temperature":0.5,"truncation":"auto","tool_choice":"auto",`,
	} {
		fields = `"model":"agent",` + fields + `"input":"hi"}`
		spec.conforms("Response", f.post(responsesPath, "{"+fields).is(200).body)
		spec.conforms("TokenCountsResource", f.post(responsesPath+"/input_tokens", "{"+fields).is(200).body)
		events = append(events, f.post(responsesPath, `{"stream":true,`+fields).events()...)
	}
	if runtime.GOOS != "windows" {
		failed := failedStream(t, responsesPath).events()
		events = append(events, failed[len(failed)-2:]...)
	}
	for _, event := range events {
		spec.conforms("ResponseStreamEvent", event)
	}
	spec.conforms("ErrorResponse", f.post(responsesPath, `{"previous_response_id":"a"}`).is(400).body)

	if spec.validate("ResponseStreamEvent", strings.Replace(events[0], `"output"`, `"outputs"`, 1)) == nil {
		t.Error("the validator took a response that has no output")
	}
}
