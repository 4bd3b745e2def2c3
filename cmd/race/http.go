//go:build linux

package main

import "context"

// httpRace sets a stream through the gateway, with default sampling, against the bare engine. The difference is small,
// so it has many short rounds.
var httpRace = race{
	name:   "http",
	models: []string{"135m-q8_0", "1b-q4_k_m"},
	peers:  []contestant{hotseat + " bench"},
	heats:  []heat{{name: "stream", moreRounds: 4, measure: stream}},
}

func stream(ctx context.Context, m *meet, c contestant, target model) ([]figure, error) {
	const row, prompt = "decode, one stream", 8
	steps := m.size(target.steps(64))
	if c != hotseat {
		all, err := m.benchmark(ctx, c, target, pass{prompt: prompt, steps: steps, streams: []int{1}})
		if err != nil {
			return nil, err
		}
		return []figure{{Row: row, Value: all[0].decode, Unit: tokenRate}}, nil
	}
	s, err := m.serve(ctx, c, service{models: []model{target}, context: 4096, flags: noSpeculation})
	if err != nil {
		return nil, err
	}
	defer s.stop()
	if _, err := s.ask(ctx, target); err != nil {
		return nil, err
	}
	// The first token comes from the prompt's step.
	r, err := s.complete(ctx, completion{model: target, prompt: freshPrompt(prompt), tokens: steps + 1, fields: object{"logit_bias": nil}})
	if err != nil {
		return nil, err
	}
	elapsed := r.chunks[len(r.chunks)-1].Sub(r.chunks[0])
	return []figure{{Row: row, Value: float64(steps) / elapsed.Seconds(), Unit: tokenRate}}, nil
}

var noSpeculation = []string{"--spec-type", "none"}
