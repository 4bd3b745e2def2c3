package markup

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/chat"
)

// A listing is a way to show a model its tools. Each is tried if the template fails on the one before.
type listing int

const (
	asGiven   listing = iota
	completed         // with the optional fields that many templates take for granted
	inOurWords
)

// fillInTools changes a conversation so that its template neither refuses nor loses any part of the use of tools.
func (p *Protocol) fillInTools(in *chat.Input, own *ownText, how listing) error {
	tools, err := parseTools(in.Tools)
	usesTools := func(m chat.Message) bool { return len(m.ToolCalls) > 0 || m.Role == toolRole }
	if err != nil || len(tools) == 0 && !slices.ContainsFunc(in.Messages, usesTools) {
		return err
	}
	use := p.toolUse()
	if use.syntax.single && use.showsCalls {
		in.Messages = oneCallEach(in.Messages)
	}
	if use.syntax.shortIDs {
		shortenIDs(in.Messages)
	}
	if !use.showsCalls {
		use.syntax.writeCalls(in.Messages, own)
	}
	if !use.showsResults {
		in.Messages = writeResults(in.Messages, own)
	}
	if use.refusesUser {
		in.Messages = foldIntoResults(in.Messages)
	}
	if use.delaysText {
		thinkAloud(in.Messages)
	}
	if how == completed {
		in.Tools = complete(tools)
	}
	if (!use.listsTools || how == inOurWords) && len(tools) > 0 {
		if len(in.Messages) == 0 || in.Messages[0].Role != system && in.Messages[0].Role != "developer" {
			in.Messages = slices.Insert(in.Messages, 0, chat.Message{Role: system})
		}
		in.Messages[0].Content = joinTexts("\n\n", in.Messages[0].Content, use.syntax.instructions(tools, own))
		in.Tools = nil
	}
	return nil
}

func joinTexts(separator string, texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), separator)
}

// instructions tells a model of its tools.
func (s *syntax) instructions(tools []*tool, own *ownText) string {
	var text bytes.Buffer
	text.WriteString("You can call these tools. Each line has a tool's name and the JSON Schema of its arguments.\n")
	for _, t := range tools {
		_ = json.Compact(&text, t.definition) // it has been parsed
		text.WriteByte('\n')
	}
	example := []chat.ToolCall{{ID: probeID, Name: "tool_name", Arguments: `{"argument_name": "value"}`}}
	fmt.Fprintf(&text, "\nTo call a tool, write:\n%s\nThen stop: the result will be sent to you. If no tool is needed, answer as usual.",
		s.write(example, 0, own))
	return text.String()
}

// writeCalls moves each message's calls into its text.
func (s *syntax) writeCalls(messages []chat.Message, own *ownText) {
	count := 0
	for i, m := range messages {
		if len(m.ToolCalls) > 0 {
			messages[i].Content, messages[i].ToolCalls = joinTexts("\n", m.Content, s.write(m.ToolCalls, count, own)), nil
			count += len(m.ToolCalls)
		}
	}
}

// write spells calls as the model would, the first of which has the given index.
func (s *syntax) write(calls []chat.ToolCall, index int, own *ownText) string {
	written := make([]string, len(calls))
	for i, call := range calls {
		written[i] = strings.NewReplacer(
			"$name", call.Name, "$id", call.ID, "$index", strconv.Itoa(index+i), "$arguments", s.writeArguments(call.Arguments, own),
		).Replace(own.hide(s.spellings[0]))
	}
	return own.hide(s.open) + strings.Join(written, s.between) + own.hide(s.close)
}

func (s *syntax) writeArguments(arguments string, own *ownText) string {
	if strings.TrimSpace(arguments) == "" {
		arguments = "{}"
	}
	var members map[string]json.RawMessage
	if s.parameter == "" || json.Unmarshal([]byte(arguments), &members) != nil {
		return arguments
	}
	var text strings.Builder
	for _, key := range slices.Sorted(maps.Keys(members)) {
		value := string(members[key])
		_ = json.Unmarshal(members[key], &value) // only a string loses its quotes
		text.WriteString(strings.NewReplacer("$key", key, "$value", value).Replace(own.hide(s.parameter)))
	}
	return text.String()
}

// writeResults makes one user's turn of each row of results, and of what the user says right after them.
func writeResults(messages []chat.Message, own *ownText) (written []chat.Message) {
	var row []string
	for i, m := range messages {
		switch {
		case m.Role == toolRole:
			row = append(row, own.hide("<tool_response>\n")+m.Content+own.hide("\n</tool_response>"))
		case m.Role == user && row != nil:
			row = append(row, m.Content)
		default:
			written = append(written, m)
		}
		if row != nil && (i+1 == len(messages) || messages[i+1].Role != toolRole && messages[i+1].Role != user) {
			written, row = append(written, chat.Message{Role: user, Content: strings.Join(row, "\n")}), nil
		}
	}
	return written
}

// foldIntoResults adds what a user says right after a result to that result.
func foldIntoResults(messages []chat.Message) (folded []chat.Message) {
	var texts []string
	for i, m := range messages {
		if m.Role != user || texts == nil {
			folded = append(folded, m)
		}
		if m.Role == toolRole || texts != nil {
			texts = append(texts, m.Content)
		}
		if texts != nil && (i+1 == len(messages) || messages[i+1].Role != user) {
			folded[len(folded)-1].Content, texts = joinTexts("\n\n", texts...), nil
		}
	}
	return folded
}

// thinkAloud makes reasoning of the text beside the calls of the turn that is under way.
func thinkAloud(messages []chat.Message) {
	for i := len(messages) - 1; i >= 0 && messages[i].Role != user; i-- {
		if m := &messages[i]; len(m.ToolCalls) > 0 {
			m.Reasoning, m.Content = joinTexts("\n\n", m.Reasoning, m.Content), ""
		}
	}
}

// oneCallEach splits a message with several calls into a message for each, followed by its result.
func oneCallEach(messages []chat.Message) (split []chat.Message) {
	for i := 0; i < len(messages); {
		m := messages[i]
		if i++; len(m.ToolCalls) < 2 {
			split = append(split, m)
			continue
		}
		results := map[string][]chat.Message{}
		for _, call := range m.ToolCalls {
			results[call.ID] = nil
		}
		var strays []chat.Message
		for ; i < len(messages) && messages[i].Role == toolRole; i++ {
			if own, called := results[messages[i].ToolCallID]; called {
				results[messages[i].ToolCallID] = append(own, messages[i])
			} else {
				strays = append(strays, messages[i])
			}
		}
		for n, call := range m.ToolCalls {
			one := chat.Message{Role: m.Role, Name: m.Name, ToolCalls: []chat.ToolCall{call}}
			if n == 0 {
				one.Content, one.Reasoning = m.Content, m.Reasoning
			}
			split = append(split, one)
			if waiting := results[call.ID]; len(waiting) > 0 { // ids can repeat, or all be empty
				split, results[call.ID] = append(split, waiting[0]), waiting[1:]
			}
		}
		for _, call := range m.ToolCalls {
			split, results[call.ID] = append(split, results[call.ID]...), nil
		}
		split = append(split, strays...)
	}
	return split
}

var isShortID = regexp.MustCompile(fmt.Sprintf(`^[a-zA-Z0-9]{%d}$`, shortID))

// shortenIDs gives a shape that the template takes to the ids that a client or another model made.
func shortenIDs(messages []chat.Message) {
	shorten := func(id string) string {
		if isShortID.MatchString(id) {
			return id
		}
		sum := sha256.Sum256([]byte(id))
		return hex.EncodeToString(sum[:])[:shortID]
	}
	for i, m := range messages {
		if m.Role == toolRole {
			messages[i].ToolCallID = shorten(m.ToolCallID)
		}
		messages[i].ToolCalls = slices.Clone(m.ToolCalls)
		for n, call := range m.ToolCalls {
			messages[i].ToolCalls[n].ID = shorten(call.ID)
		}
	}
}
