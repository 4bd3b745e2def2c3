package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/hotseat/hotseat/engine/internal/chat"
	"github.com/hotseat/hotseat/engine/internal/tokenizer"
)

// prompt returns a request's tokens, which leave room for a reply, and how many truncation dropped.
func (m *Model) prompt(r *Request, maxTokens int) (tokens []Token, dropped int, err error) {
	switch {
	case r.Chat != nil && (r.Truncate || m.blueprint.options.Truncate):
		tokens, dropped, err = m.truncate(*r.Chat, maxTokens)
	case r.Chat != nil:
		tokens, err = m.encodeChat(*r.Chat)
	case len(r.Tokens) > 0:
		if err = cmp.Or(m.checkLength(len(r.Tokens)), checkTokens("prompt", m.vocabulary.Len(), r.Tokens...)); err == nil {
			tokens = slices.Clone(r.Tokens)
		}
	default:
		tokens, err = m.encode(chat.Prompt{Text: r.Prompt})
	}
	if err == nil && len(tokens) == 0 {
		err = &RequestError{"prompt", "the prompt is empty, and this model has no token to begin with: give it some text"}
	}
	return tokens, dropped, err
}

// Render returns the prompt that the chat template makes of a conversation.
func (m *Model) Render(c Chat) (string, error) {
	prompt, err := m.render(c)
	return prompt.Text, err
}

func (m *Model) render(c Chat) (chat.Prompt, error) {
	template, err := m.blueprint.template()
	switch {
	case m.ChatTemplate() == "":
		return chat.Prompt{}, templateError("this model has no chat template")
	case err != nil:
		return chat.Prompt{}, templateError(fmt.Sprintf("this model's chat template does not compile (%v)", err))
	case len(c.Messages) == 0:
		return chat.Prompt{}, &RequestError{"messages", "messages is empty: a chat needs at least one"}
	}
	v := m.vocabulary
	in := chat.Input{
		Messages: make([]chat.Message, len(c.Messages)), Tools: c.Tools, Args: c.TemplateArgs,
		BOS: v.special(v.BOS()), EOS: v.special(v.EOS()), AddGenerationPrompt: true,
	}
	for i, message := range c.Messages {
		in.Messages[i] = chat.Message{
			Role: string(message.Role), Content: message.Content, Name: message.Name,
			Reasoning: message.Reasoning, ToolCallID: message.ToolCallID,
		}
		for _, call := range message.ToolCalls {
			in.Messages[i].ToolCalls = append(in.Messages[i].ToolCalls, chat.ToolCall(call))
		}
	}
	prompt, err := template.Render(in)
	if refusal, ok := errors.AsType[*chat.InputError](err); ok {
		return prompt, &RequestError{refusal.Field, refusal.Error()}
	} else if err != nil {
		return prompt, templateError(fmt.Sprintf("the chat template failed on these messages (%v)", err))
	}
	return prompt, nil
}

func templateError(cause string) error {
	return &RequestError{"messages", fmt.Sprintf("%s: choose one with --chat-template (%s), or send a raw prompt", cause, builtinTemplates())}
}

// encodeChat renders and tokenizes a conversation that fits the context.
func (m *Model) encodeChat(c Chat) ([]Token, error) {
	prompt, err := m.render(c)
	if err != nil {
		// A template gives up on a conversation that is too big for it, and then the size is the thing to report.
		var texts []string
		for _, message := range c.Messages {
			texts = append(texts, message.Content)
		}
		return nil, cmp.Or(m.refuseHuge(texts...), err)
	}
	return m.encode(prompt)
}

// encode tokenizes a prompt that fits the context. None of the caller's text becomes a control token.
func (m *Model) encode(p chat.Prompt) ([]Token, error) {
	if err := m.refuseHuge(p.Text); err != nil {
		return nil, err
	}
	tokens := m.vocabulary.tokenizer.Encode(p.Text, tokenizer.Options{
		AddSpecial: true, Unfinished: true, ParseSpecial: true, Plain: p.Caller,
	})
	return tokens, m.checkLength(len(tokens))
}

func (m *Model) checkLength(tokens int) error {
	if context := m.Info().Context; tokens >= context {
		return &ContextError{Prompt: tokens, Context: context}
	}
	return nil
}

// refuseHuge refuses texts that are certain not to fit, in a time that depends on the context and not on their size.
// It passes those that are small enough to count exactly.
func (m *Model) refuseHuge(texts ...string) error {
	const (
		countable = 1 << 20
		piece     = 64 << 10
		cutCost   = 64 // more tokens than cutting a text in two can add
	)
	size := 0
	for _, text := range texts {
		size += len(text)
	}
	if size <= countable {
		return nil
	}
	count, context := 0, m.Info().Context
	for _, text := range texts {
		for start := 0; start < len(text); start += piece {
			count += len(m.vocabulary.Tokenize(text[start:min(start+piece, len(text))], false, true))
			if start > 0 {
				count -= cutCost
			}
			if count > context {
				return &ContextError{Prompt: count, Context: context, AtLeast: true}
			}
		}
	}
	return nil
}
