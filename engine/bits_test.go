package engine

import (
	"math"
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
