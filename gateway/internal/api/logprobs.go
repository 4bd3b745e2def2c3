package api

import (
	"fmt"
	"unicode/utf8"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

const (
	maxTopLogprobs = 20
	// leastLogprob is what OpenAI sends for an impossible token, as JSON has no infinity.
	leastLogprob = -9999
)

// ReadTopLogprobs reads how many of the likeliest tokens to report.
func ReadTopLogprobs(v field.Value) int {
	n := Or(v.Int(), 0)
	if n < 0 || n > maxTopLogprobs {
		v.Want(fmt.Sprintf("from 0 to %d", maxTopLogprobs))
	}
	return n
}

// A Logprob is a token's entry in OpenAI's shape, with llama-server's id.
type Logprob struct {
	ID      engine.Token `json:"id"`
	Token   string       `json:"token"`
	Logprob float64      `json:"logprob"`
	Bytes   []int        `json:"bytes"`
	Top     []Logprob    `json:"top_logprobs,omitzero"`
}

// LogprobsOf returns the entries of some tokens. The result is never nil.
func LogprobsOf(tokens []engine.TokenLogprob) []Logprob {
	convert := func(l engine.Logprob) Logprob {
		return Logprob{ID: l.Token, Token: tokenText(l.Bytes), Logprob: max(l.Logprob, leastLogprob), Bytes: ByteValues(l.Bytes)}
	}
	entries := make([]Logprob, len(tokens))
	for i, token := range tokens {
		entries[i] = convert(token.Logprob)
		entries[i].Top = make([]Logprob, len(token.Top))
		for j, top := range token.Top {
			entries[i].Top[j] = convert(top)
		}
	}
	return entries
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
