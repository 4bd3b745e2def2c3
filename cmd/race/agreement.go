//go:build linux

package main

import (
	"context"
	"fmt"
	"slices"
)

// agreement checks that the engines which were timed compute the same thing, since their benchmarks print no output.
// Random weights have many near ties, so it compares the sets of likeliest tokens.
func agreement(ctx context.Context, m *meet, peer contestant, target model) ([]figure, error) {
	const top, least = 20, 14
	var likeliest [2][]string
	for i, c := range []contestant{hotseat, peer} {
		s, err := m.serve(ctx, c, service{models: []model{target}, context: 512})
		if err != nil {
			return nil, err
		}
		likeliest[i], err = s.likeliest(ctx, top)
		s.stop()
		if err != nil {
			return nil, err
		}
	}
	shared := len(slices.DeleteFunc(likeliest[0], func(token string) bool { return !slices.Contains(likeliest[1], token) }))
	if shared < least {
		return nil, fmt.Errorf("hotseat and %s share only %d of their %d likeliest tokens", peer, shared, top)
	}
	return []figure{{Row: fmt.Sprintf("%d likeliest tokens shared with hotseat", top), Value: 100 * float64(shared) / top, Unit: percent}}, nil
}

func (s *server) likeliest(ctx context.Context, top int) (tokens []string, err error) {
	var answer struct {
		Choices []struct {
			Logprobs struct {
				Content []struct {
					Top []struct{ Bytes []int } `json:"top_logprobs"`
				}
			}
		}
	}
	err = s.call(ctx, "/v1/chat/completions", object{
		"messages":   []object{{"role": "user", "content": "Which seat is the hottest?"}},
		"max_tokens": 1, "temperature": 0, "logprobs": true, "top_logprobs": top, "logit_bias": wholeCharacters(),
	}, &answer)
	for _, choice := range answer.Choices {
		for _, position := range choice.Logprobs.Content {
			for _, alternative := range position.Top {
				tokens = append(tokens, fmt.Sprint(alternative.Bytes))
			}
		}
	}
	return tokens, err
}

func llamaAlone(_ *meet, _ model, field []contestant) []contestant {
	return slices.DeleteFunc(field, func(c contestant) bool { return c != llama })
}
