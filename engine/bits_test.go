package engine

import (
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestEightConcurrentRequestsGiveTheBitsOfEachAlone(t *testing.T) {
	path := randomFile(t, small, 1)
	m := must(Open(path, Options{Batch: 48}, RuntimeOptions{Threads: 2}))
	defer m.Close()
	request := func(i int) Request { return scored(randomTokens(uint64(i), 1+23*i), 80) }
	var replies [8]Reply
	var readers sync.WaitGroup
	for i := range replies {
		stream := must(m.Generate(t.Context(), request(i)))
		readers.Go(func() { replies[i] = must(stream.Collect()) })
	}
	readers.Wait()
	for i, got := range replies {
		sameBits(t, got, alone(t, path, Options{}, request(i)))
	}
}

func TestAnyMixGivesTheBitsOfEachRequestAloneAndCold(t *testing.T) {
	wide := small
	wide.KVHeads = 2 // pages of another size
	paths := []string{randomFile(t, small, 1), randomFile(t, small, 2), randomFile(t, wide, 3)}
	var finished, cached, pauses, shifted, shiftedPauses, right, wrong int
	for seed := range uint64(12) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := newRig(t, RuntimeOptions{Threads: 1 + random.IntN(3), IdleKV: []int64{0, 0, 100 << 10, -1}[random.IntN(4)]})
		options := func() Options {
			types := []string{"f16", "f16", "f32", "q8_0", "q4_0"}
			return Options{
				Context: []int{192, 150}[random.IntN(2)], Keep: random.IntN(60), Parallel: 1 + random.IntN(6), Batch: 1 + random.IntN(70),
				KeyType: types[random.IntN(5)], ValueType: types[random.IntN(5)],
				Speculation: Speculation{NoLookup: random.IntN(4) == 0, Model: append(paths, "", "")[random.IntN(5)], Most: random.IntN(9)},
			}
		}
		if seed%3 > 0 {
			r.budget.limit = 0
		}
		load := func(path string) *Model { // the budget holds one request of full length
			m := r.load(path, options())
			r.budget.limit = max(r.budget.limit, int64(m.Info().Context+31)/32*m.Info().PageBytes)
			return m
		}
		var models []*Model
		for _, path := range paths {
			models = append(models, load(path))
		}

		type job struct {
			*client
			model   *Model
			request Request
			lazy    bool
		}
		var jobs []job
		texts := [][]Token{randomTokens(seed, 100)}
		for range 250 {
			switch i, action := random.IntN(len(models)), random.IntN(60); {
			case action < 6:
				base := texts[random.IntN(len(texts))]
				tokens := slices.Concat(base[:random.IntN(min(len(base), 110))+1], randomTokens(random.Uint64(), random.IntN(2)*random.IntN(30)))
				request := scored(tokens, 1+random.IntN(1+random.IntN(90)))
				request.NoCache, request.Tenant = random.IntN(8) == 0, []string{"", "", "", "other"}[random.IntN(4)]
				if random.IntN(2) == 0 {
					request.Sampling.FrequencyPenalty = new(0.5)
				} else { // a reply that repeats itself
					request.Sampling.LogitBias = map[Token]float64{'a': 30, 'b': 27}
				}
				if request.Truncate = random.IntN(4) == 0; request.Truncate {
					request.Tokens = append(tokens, randomTokens(seed, models[i].Info().Context-len(tokens)-1-random.IntN(9))...)
					*request.MaxTokens += 50
				}
				jobs = append(jobs, job{r.start(models[i], request), models[i], request, random.IntN(5) == 0 || request.Truncate})
			case action == 6 && len(jobs) > 0:
				jobs[random.IntN(len(jobs))].Close()
			case action == 7:
				r.Trim(random.Int64N(50 << 10))
			case action == 8 && len(models[i].Slots()) == 0:
				models[i].Close()
				models[i] = load(paths[i])
			}
			r.turn()
			for _, j := range jobs {
				if j.sequence.paused {
					pauses++
					if j.sequence.reached > j.model.Info().Context {
						shiftedPauses++
					}
				}
				if !j.lazy && !j.done() {
					j.read()
					texts = append(texts, slices.Clone(j.sequence.tokens))
				}
			}
		}

		var clients []*client
		for _, j := range jobs {
			clients = append(clients, j.client)
		}
		r.finish(clients...)
		for _, j := range jobs {
			if j.err != nil && j.sequence.ctx.Err() != nil {
				continue
			}
			sameBits(t, must(j.reply, j.err), alone(t, j.model.file.Path, j.model.blueprint.options, j.request))
			f := j.reply.Finish
			finished, cached, shifted = finished+1, cached+f.CachedTokens, shifted+min(f.DroppedTokens, 1)
			right, wrong = right+f.DraftsAccepted, wrong+f.Drafted-f.DraftsAccepted
		}
		r.turn()
		if active, idle := r.KV(); active != 0 || idle != r.budget.used || idle > r.idleKV {
			t.Fatalf("seed %d: %d bytes are active and %d idle, of %d reserved", seed, active, idle, r.budget.used)
		}
	}
	if finished < 150 || cached < 1000 || pauses < 100 || shifted < 20 || shiftedPauses < 10 || right < 500 || wrong < 200 {
		t.Errorf("the mix is too tame: %d replies, %d cached tokens, %d turns paused, %d replies shifted and %d turns of them paused, "+
			"%d right and %d wrong guesses", finished, cached, pauses, shifted, shiftedPauses, right, wrong)
	}
}

func TestEvaluateGivesTheLogitsThatRepliesAreDrawnFrom(t *testing.T) {
	m := open(t, randomFile(t, small, 1), Options{Context: 150})
	tokens := randomTokens(1, 40)
	reply := collect(t, m, scored(tokens, 200))
	for _, l := range reply.Logprobs {
		tokens = append(tokens, l.Token)
	}
	next := 39
	err := m.Evaluate(t.Context(), tokens, next, func(pos int, logits []float32) {
		if pos != next {
			t.Fatalf("visited position %d, want %d", pos, next)
		}
		if next++; next == len(tokens) {
			return
		}
		total := 0.0
		for _, x := range logits {
			total += math.Exp(float64(x))
		}
		got, want := reply.Logprobs[pos-39].Logprob.Logprob, float64(logits[tokens[next]])-math.Log(total)
		if !(math.Abs(got-want) < 1e-7) {
			t.Errorf("position %d: the reply's logprob is %v, want %v", pos, got, want)
		}
	})
	if err != nil || next != 150 {
		t.Errorf("Evaluate ended before position %d: %v", next, err)
	}
}

func TestSeedAndChoiceDecideTheReply(t *testing.T) {
	m := open(t, randomFile(t, small, 1), Options{})
	text := func(seed *uint64, choice int) string {
		return collect(t, m, Request{Prompt: "a", MaxTokens: new(30), Choice: choice, Sampling: Sampling{Seed: seed}}).Text
	}
	one := new(uint64(1))
	texts := []string{text(one, 0), text(one, 1), text(new(uint64(2)), 0), text(nil, 0), text(nil, 0)}
	if again := text(one, 0); again != texts[0] {
		t.Errorf("one seed gave %q and %q", texts[0], again)
	}
	if slices.Sort(texts); len(slices.Compact(texts)) != 5 {
		t.Errorf("some replies are the same: %q", texts)
	}
}
