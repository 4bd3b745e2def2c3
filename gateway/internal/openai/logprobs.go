package openai

import (
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

const (
	maxTopLogprobs = 20
	// leastLogprob is what OpenAI sends for an impossible token, as JSON has no infinity.
	leastLogprob = -9999
)

func readTopLogprobs(v field.Value) int {
	n := v.Int()
	if n == nil {
		return 0
	}
	if *n < 0 || *n > maxTopLogprobs {
		v.Want(fmt.Sprintf("from 0 to %d", maxTopLogprobs))
	}
	return *n
}

type chatLogprobs struct {
	Content []chatLogprob `json:"content"`
	Refusal []chatLogprob `json:"refusal"`
}

type chatLogprob struct {
	Token   string        `json:"token"`
	Logprob float64       `json:"logprob"`
	Bytes   []int         `json:"bytes"`
	Top     []chatLogprob `json:"top_logprobs,omitzero"`
}

func chatLogprobsOf(tokens []engine.TokenLogprob) *chatLogprobs {
	convert := func(l engine.Logprob) chatLogprob {
		return chatLogprob{Token: tokenText(l.Bytes), Logprob: max(l.Logprob, leastLogprob), Bytes: api.ByteValues(l.Bytes)}
	}
	content := make([]chatLogprob, len(tokens))
	for i, token := range tokens {
		content[i] = convert(token.Logprob)
		content[i].Top = make([]chatLogprob, len(token.Top))
		for j, top := range token.Top {
			content[i].Top[j] = convert(top)
		}
	}
	return &chatLogprobs{Content: content}
}

type textLogprobs struct {
	Tokens   []string             `json:"tokens"`
	Logprobs []float64            `json:"token_logprobs"`
	Top      []map[string]float64 `json:"top_logprobs"`
	Offsets  []int                `json:"text_offset"`
}

// textLogprobsOf counts offsets in characters from *offset, and moves that past the tokens.
func textLogprobsOf(tokens []engine.TokenLogprob, offset *int) *textLogprobs {
	n := len(tokens)
	l := &textLogprobs{make([]string, n), make([]float64, n), make([]map[string]float64, n), make([]int, n)}
	for i, token := range tokens {
		l.Tokens[i], l.Logprobs[i], l.Offsets[i] = tokenText(token.Bytes), max(token.Logprob.Logprob, leastLogprob), *offset
		l.Top[i] = map[string]float64{}
		for _, top := range slices.Backward(token.Top) { // of two tokens with one text, the likelier stays
			l.Top[i][tokenText(top.Bytes)] = max(top.Logprob, leastLogprob)
		}
		l.Top[i][l.Tokens[i]] = l.Logprobs[i] // the specification always includes the token that was drawn
		for _, b := range token.Bytes {
			if utf8.RuneStart(b) {
				*offset++
			}
		}
	}
	return l
}

// tokenText spells out a token that is only part of a character, so that two such tokens do not look the same.
func tokenText(piece []byte) string {
	if utf8.Valid(piece) {
		return string(piece)
	}
	text := []byte("bytes:")
	for _, b := range piece {
		text = fmt.Appendf(text, `\x%02x`, b)
	}
	return string(text)
}
