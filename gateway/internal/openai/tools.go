package openai

import (
	"slices"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

const onlyFunctions = "chat completions take only functions, so make it one, or use /v1/responses for a custom tool"

// usesFunctions reports whether a request has tools in their deprecated form, and so expects a function_call.
func usesFunctions(body field.Object) bool {
	return body.Get("functions").Given() && !body.Get("tools").Given()
}

func readTools(body field.Object, chat *engine.Chat) {
	var functions []api.Function
	legacy := usesFunctions(body)
	for _, item := range body.Get("tools", "functions").Items(api.MaxTools) {
		if !legacy {
			item = functionOf(item.Object())
		}
		functions = append(functions, api.ReadFunction(item.Object(), "parameters"))
	}

	choice := body.Get("tool_choice", "function_call")
	if !choice.IsObject() {
		chat.ToolChoice.Mode = ReadToolMode(choice)
	} else if o := choice.Object(); legacy {
		chat.ToolChoice.Name = o.Get("name").RequiredText()
	} else if o.Get("type").Is(`"allowed_tools"`) {
		chat.ToolChoice.Mode, functions = ReadAllowedTools(o.Get("allowed_tools").Object(), functions, nameOf)
	} else {
		chat.ToolChoice.Name = nameOf(o)
	}
	chat.Tools = api.EncodeTools(functions)
	chat.SingleCall = legacy || !body.Get("parallel_tool_calls").Bool(true)
}

// functionOf returns what is inside {"type": "function", "function": ...}.
func functionOf(tool field.Object) field.Value {
	if kind := tool.Get("type"); kind.Given() && kind.Text() != "function" {
		kind.Unsupported(onlyFunctions)
	}
	return tool.Get("function")
}

func nameOf(tool field.Object) string { return functionOf(tool).Object().Get("name").RequiredText() }

// ReadToolMode reads a tool choice that is a word, or absent.
func ReadToolMode(v field.Value) engine.ToolMode {
	modes := map[string]engine.ToolMode{"none": engine.ToolNone, "required": engine.ToolRequired}
	return modes[api.ReadWord(v, "auto", "none", "required")]
}

// ReadAllowedTools reads {"mode": ..., "tools": ...}, and returns just the functions that it names.
func ReadAllowedTools(o field.Object, all []api.Function, nameOf func(field.Object) string) (engine.ToolMode, []api.Function) {
	allowed := make(map[string]bool, len(all))
	for _, f := range all {
		allowed[f.Name] = false
	}
	for _, item := range o.Get("tools").Items(api.MaxTools) {
		name := nameOf(item.Object())
		if _, known := allowed[name]; !known {
			item.Fail("names %.80q, which is not among the tools", name)
		}
		allowed[name] = true
	}
	return ReadToolMode(o.Get("mode")), slices.DeleteFunc(all, func(f api.Function) bool { return !allowed[f.Name] })
}
