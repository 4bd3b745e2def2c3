//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/hotseat/hotseat/loadtest"
)

// loadRace sweeps the load harness's chat workload over a server, and takes its best goodput. The models are real, since
// a conversation sends replies back. With several models llama-server is several processes, which may do better with a
// thread each than fighting for all the cores.
var loadRace = race{
	name:   "load",
	models: []string{"smollm2-135m-q8_0"},
	peers:  []contestant{llama, llama + " -t 1"},
	heats: []heat{
		{name: "chat", moreRounds: -1, measure: crowd{name: "chat", clients: []int{4, 8, 16}, seconds: 15}.measure, entrants: firstPeerOnly},
		{name: "mix", moreRounds: -1, measure: crowd{name: "four models", held: 4, clients: []int{3, 8}, seconds: 12}.measure},
		{name: "churn", moreRounds: -1, measure: crowd{name: "four models, two loaded", held: 2, clients: []int{3, 8}, seconds: 12}.measure},
	},
}

// lessPopular follow a heat's own model in a Zipf mix.
var lessPopular = []string{"smollm2-360m-q4_0", "smollm2-135m-q4_0", "smollm2-360m-q8_0"}

func firstPeerOnly(_ *meet, _ model, field []contestant) []contestant {
	return field[:min(len(field), 2)]
}

// A crowd is a sweep of closed loops.
type crowd struct {
	name    string
	held    int // of four models, how many may be loaded at once; 0 for one model
	clients []int
	seconds int // of each load
}

func (cr crowd) service(m *meet, c contestant, first model) (service, error) {
	const longestConversation = 1536
	slots := slices.Max(cr.clients)
	// Replies to made-up text repeat themselves, which would flatter speculation.
	what := service{models: []model{first}, context: longestConversation, flags: append([]string{"-np", strconv.Itoa(slots)}, noSpeculation...)}
	if c.program() == llama { // it divides its context between its slots, and loads soonest with these flags
		what.context, what.flags = slots*longestConversation, append(what.flags, "--no-warmup", "-fit", "off")
	}
	if cr.held == 0 {
		return what, nil
	}
	what.flags = append(what.flags, "--models-max", strconv.Itoa(cr.held))
	for _, name := range lessPopular {
		model, err := m.model(name)
		if err != nil {
			return what, err
		}
		what.models = append(what.models, model)
	}
	return what, nil
}

func (cr crowd) measure(ctx context.Context, m *meet, c contestant, first model) ([]figure, error) {
	what, err := cr.service(m, c, first)
	if err != nil {
		return nil, err
	}
	s, err := m.serve(ctx, c, what)
	if err != nil {
		return nil, err
	}
	defer s.stop()

	workloads := loadtest.Workloads()
	plan := loadtest.Plan{
		URL: s.url, Zipf: 1, Duration: time.Duration(cr.seconds) * time.Second, Timeout: time.Minute,
		Workload:  workloads[slices.IndexFunc(workloads, func(w loadtest.Workload) bool { return w.Name == "chat" })],
		Objective: loadtest.Objective{FirstToken: 2000, PerToken: 100},
	}
	if cr.held > 0 {
		plan.Workload.Users = 12 // or a few clients would ask for only a few models
	}
	if m.Trial {
		plan.Workload.Prefix, plan.Workload.Prompt, plan.Workload.Output = 8, loadtest.Length{Least: 2, Most: 4}, loadtest.Length{Least: 2, Most: 4}
		plan.Duration, plan.Objective = time.Second, loadtest.Objective{}
	}
	for _, model := range slices.Backward(what.models) { // which leaves the most popular loaded
		plan.Models = slices.Insert(plan.Models, 0, model.name)
		if err := s.call(ctx, "/v1/completions", object{"model": model.name, "prompt": "Hello", "max_tokens": 1, "temperature": 0}, nil); err != nil {
			return nil, s.failure(err)
		}
	}
	return cr.sweep(ctx, c, plan)
}

func (cr crowd) sweep(ctx context.Context, c contestant, plan loadtest.Plan) ([]figure, error) {
	var best float64
	var last *loadtest.Result
	for _, plan.Concurrency = range cr.clients {
		plan.Seed++
		r, err := loadtest.Run(ctx, plan)
		if err != nil {
			return nil, err
		}
		log.Printf("%s, %s, %s: %d of %d good, %.2f/s; %.0f tokens/s; %d of %d cached; first token %v; per token %v; errors %v",
			c, cr.name, r.Load(), r.Good, r.Requests, r.Goodput, r.OutputRate, r.CachedTokens, r.PromptTokens, r.FirstToken, r.PerToken, r.Errors)
		best, last = max(best, r.Goodput), r
	}
	if last.Failed == last.Requests {
		return nil, errors.New("every request of the heaviest load failed")
	}
	heaviest := fmt.Sprintf("%s, %s: ", cr.name, last.Load())
	figures := []figure{
		{Row: cr.name + ": best goodput", Value: best, Unit: requestRate},
		{Row: heaviest + "met the objective", Value: 100 * float64(last.Good) / float64(last.Requests), Unit: percent},
		{Row: heaviest + "output", Value: last.OutputRate, Unit: tokenRate},
		{Row: heaviest + "first token, p90", Value: float64(last.FirstToken.P90), Unit: milliseconds},
	}
	if best == 0 { // no ratio can be taken, and the cell stays empty
		figures = figures[1:]
	}
	return figures, nil
}
