package markup

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/hotseat/hotseat/engine/internal/chat"
)

// Render returns a request's prompt. The errors are those of [chat.Template.Render].
func (p *Protocol) Render(ctx context.Context, r Request) (prompt chat.Prompt, err error) {
	if r.Args, err = r.thinkingVariables(); err != nil {
		return prompt, err
	}
	for how := asGiven; ; how++ {
		prompt, err = p.render(ctx, r, how)
		if refusal, ok := errors.AsType[*chat.InputError](err); !ok || refusal.Field != "tools" || how == inOurWords {
			return prompt, err
		}
	}
}

func (p *Protocol) render(ctx context.Context, r Request, how listing) (chat.Prompt, error) {
	in, own := r.Input, newOwnText()
	in.AddGenerationPrompt, in.Messages = true, slices.Clone(in.Messages)
	if err := p.fillInTools(&in, own, how); err != nil {
		return chat.Prompt{}, err
	}
	if r.Continue {
		return p.renderUnfinished(ctx, in, r.Messages[len(r.Messages)-1], own)
	}
	return p.renderOpening(ctx, in, own)
}

// renderOpening renders a conversation and the start of the assistant's turn.
func (p *Protocol) renderOpening(ctx context.Context, in chat.Input, own *ownText) (chat.Prompt, error) {
	prompt, err := p.template.Render(ctx, in)
	prompt = own.restore(prompt)
	return prompt.Cut(len(strings.TrimSuffix(prompt.Text, p.frame.withheld))), err
}

// renderUnfinished renders a conversation that breaks off at the end of its last message's text.
func (p *Protocol) renderUnfinished(ctx context.Context, in chat.Input, last chat.Message, own *ownText) (chat.Prompt, error) {
	if last.Role != assistant || len(last.ToolCalls) > 0 {
		return chat.Prompt{}, refuse("messages", "only an assistant's message without tool calls can be continued, and the last is not one")
	}
	thought, answer, isOpen := p.split(last)
	if answer != "" {
		// A stand-in shows where the text goes, and keeps it from a template that would trim it.
		standIn := rand.Text()
		in.Messages[len(in.Messages)-1] = chat.Message{Role: assistant, Name: last.Name, Reasoning: thought, Content: standIn}
		in.AddGenerationPrompt = false
		prompt, err := p.template.Render(ctx, in)
		prompt = own.restore(prompt)
		at := strings.Index(prompt.Text, standIn)
		if err == nil && at < 0 {
			err = refuse("messages", "the model's chat template leaves out the last message, so it cannot be continued")
		}
		return prompt.Cut(max(at, 0)).Add(answer, true), err
	}

	in.Messages = in.Messages[:len(in.Messages)-1]
	prompt, err := p.renderOpening(ctx, in, own)
	if isOpen || thought != "" {
		start, at := p.frame.endOf(prompt.Text)
		if start != opened {
			prompt = prompt.Cut(at).Add(p.frame.think, false)
		}
		prompt = prompt.Add(thought, true)
	}
	if !isOpen && thought != "" {
		prompt = prompt.Add(p.frame.thought, false)
	}
	return prompt, err
}

// split returns the reasoning and the answer of a message that is to be continued, and whether it ends within the
// reasoning. Clients that know nothing of reasoning put the block into the text.
func (p *Protocol) split(m chat.Message) (thought, answer string, isOpen bool) {
	if p.frame.think == "" {
		return "", m.Content, false
	}
	block, hasBlock := strings.CutPrefix(strings.TrimLeft(m.Content, " \n"), p.frame.think)
	if !hasBlock {
		return m.Reasoning, m.Content, m.Reasoning != "" && m.Content == ""
	}
	thought, answer, isClosed := strings.Cut(block, p.frame.thought)
	if isClosed && thought == "" {
		thought = "\n" // there is a block, though it is empty
	}
	return thought, strings.TrimLeft(answer, "\n"), !isClosed
}

const noEffort = "none"

// efforts maps each effort to the nearest of the three that templates know.
var efforts = map[string]string{
	noEffort: "low", "minimal": "low", "low": "low", "medium": "medium", "high": "high", "xhigh": "high", "max": "high",
}

// thinkingVariables returns the request's variables, with its effort and budget under every name that templates have
// for them. Those that the caller set stay as they are.
func (r Request) thinkingVariables() (json.RawMessage, error) {
	effort, known := efforts[r.Effort]
	switch {
	case r.Effort != "" && !known:
		return nil, refuse("reasoning_effort", "%.40q is not an effort: use none, minimal, low, medium, high, xhigh or max", r.Effort)
	case r.Budget != nil && *r.Budget < 0:
		return nil, refuse("thinking_budget", "the budget is %d tokens: give 0 or more, or leave it out for no limit", *r.Budget)
	case r.Effort == "" && r.Budget == nil:
		return r.Args, nil
	}
	thinks := r.Effort != noEffort && (r.Budget == nil || *r.Budget > 0)
	variables := map[string]any{"enable_thinking": thinks, "thinking": thinks}
	if !thinks {
		variables["reasoning_effort"], variables["thinking_budget"] = efforts[noEffort], 0
	} else if r.Budget != nil {
		variables["thinking_budget"] = *r.Budget
	}
	if thinks && known {
		variables["reasoning_effort"] = effort
	}

	var given map[string]json.RawMessage
	if len(bytes.TrimSpace(r.Args)) > 0 && json.Unmarshal(r.Args, &given) != nil {
		return r.Args, nil // for the template to refuse
	}
	if given["enable_thinking"] != nil || given["thinking"] != nil { // they are one switch
		maps.DeleteFunc(variables, func(name string, _ any) bool { return name == "enable_thinking" || name == "thinking" })
	}
	for name, value := range given {
		variables[name] = value
	}
	return json.Marshal(variables)
}

// ownText carries markup that we write through a template, where it lies inside the messages and would count as the
// caller's text. Each marker goes as a stand-in that the caller cannot guess.
type ownText struct {
	fence   string
	markers []string
}

func newOwnText() *ownText { return &ownText{fence: rand.Text()} }

// hide replaces the markers in our text with stand-ins.
func (o *ownText) hide(text string) string {
	return markers.ReplaceAllStringFunc(text, func(marker string) string {
		if !slices.Contains(o.markers, marker) {
			o.markers = append(o.markers, marker)
		}
		return o.fence + strconv.Itoa(slices.Index(o.markers, marker)) + "."
	})
}

// restore puts the markers back, as the template's own text.
func (o *ownText) restore(p chat.Prompt) chat.Prompt {
	if len(o.markers) == 0 {
		return p
	}
	var restored chat.PromptBuilder
	for text, isCallers := range p.Runs {
		for more := true; more; {
			var before string
			before, text, more = strings.Cut(text, o.fence)
			restored.Add(before, isCallers)
			number, after, _ := strings.Cut(text, ".")
			if i, err := strconv.Atoi(number); err == nil && 0 <= i && i < len(o.markers) {
				restored.Add(o.markers[i], false)
				text = after
			}
		}
	}
	return restored.Prompt()
}
