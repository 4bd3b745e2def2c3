package chat

import (
	"slices"
	"strings"
)

// habits are the ways in which a template departs from the usual shape of messages. They are found by trying it on
// small conversations, since its source could say them in any number of ways.
type habits struct {
	works           bool     // it renders something simple
	omitsNone       bool     // it fails on tools=None, and wants no such variable
	partsFor        []string // the roles whose content must be a list of parts
	arguments       argumentForm
	nullBesideCalls bool // it shows tool calls only if the content is None
	reasoning       reasoningForm
}

// A reasoningForm is where a template looks for an assistant's reasoning, if not in reasoning_content.
type reasoningForm int

const (
	thinkingField reasoningForm = iota + 1
	thinkingPart
)

type argumentForm int

const (
	objectOrText argumentForm = iota
	onlyObject
	onlyText
)

const (
	probeText  = "Probe7text"
	probeID    = "probe1234" // Mistral's templates demand nine characters
	probeTools = `[{"type": "function", "function": {"name": "probe", "description": "A probe.", "parameters": {
		"type": "object", "properties": {"key": {"type": "string", "description": "A key."}}, "required": ["key"]}}}]`
)

// shows says whether the template writes probeText from these messages as text, and not within a dump of the list or
// the dict that holds it.
func (t *Template) shows(h habits, messages ...Message) bool {
	in := Input{Messages: messages, BOS: "<s>", EOS: "</s>", AddGenerationPrompt: true}
	if slices.ContainsFunc(messages, func(m Message) bool { return m.Role == tool }) {
		in.Tools = []byte(probeTools)
	}
	c, _ := newConversation(in) // the probes are well formed
	text, _ := t.run(c, h)      // a failure shows nothing
	has := func(before string) bool { return strings.Contains(text.String(), before+probeText) }
	return has("") && !has("': '") && !has(`"thinking": "`)
}

func (t *Template) probe() (h habits) {
	question := Message{Role: user, Content: "q"}
	probe := func(role string) Message { return Message{Role: role, Content: probeText} }
	exchange := func(arguments, result string) []Message {
		return []Message{
			question,
			{Role: assistant, ToolCalls: []ToolCall{{ID: probeID, Name: "probe", Arguments: arguments}}},
			{Role: tool, ToolCallID: probeID, Name: "probe", Content: result},
		}
	}
	// adopt keeps the first change, after none at all, with which the template shows the probe.
	adopt := func(messages []Message, changes ...func(*habits)) bool {
		for _, change := range slices.Insert(changes, 0, func(*habits) {}) {
			changed := h
			if change(&changed); t.shows(changed, messages...) {
				h = changed
				return true
			}
		}
		return false
	}
	parts := func(role string) func(*habits) {
		return func(h *habits) { h.partsFor = append(slices.Clip(h.partsFor), role) }
	}
	omitNone := func(h *habits) { h.omitsNone = true }
	text := func(h *habits) { h.arguments = onlyText }
	null := func(h *habits) { h.nullBesideCalls = true }

	if !adopt([]Message{probe(user)}, omitNone, parts(user), both(omitNone, parts(user))) {
		return h
	}
	h.works = true
	adopt([]Message{probe(system), question}, parts(system))
	adopt([]Message{question, probe(assistant), question}, parts(assistant))
	adopt(exchange(`{"key": "`+probeText+`"}`, "r"), text, null, both(text, null))
	adopt(exchange(`{"key": "k"}`, probeText), parts(tool))
	thoughtful := exchange(`{"key": "k"}`, "r")
	thoughtful[1].Reasoning = probeText
	adopt(thoughtful, func(h *habits) { h.reasoning = thinkingField }, func(h *habits) { h.reasoning = thinkingPart })
	if h.arguments == objectOrText {
		adopt(exchange(probeText, "r"), func(h *habits) { h.arguments = onlyObject })
	}
	return h
}

func both(first, second func(*habits)) func(*habits) {
	return func(h *habits) {
		first(h)
		second(h)
	}
}
