package engine

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/hotseat/hotseat/engine/internal/sample"
)

// A Workload is a benchmark in llama-bench's terms. Each stream reads Depth tokens, which are not timed; then it reads
// Prompt tokens; then it decodes Generate tokens, one at a time.
type Workload struct {
	Depth, Prompt, Generate int
	Streams                 int // at most [Options.Parallel]; 0 is one
}

// Time returns how long a workload takes. The tokens are random, nothing is sampled, and the prefix cache is not used.
func (m *Model) Time(ctx context.Context, w Workload) (time.Duration, error) {
	if err := m.checkWorkload(w); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	rt := m.runtime

	streams := make([]*sequence, max(w.Streams, 1))
	for i := range streams {
		d := &drill{random: rand.New(rand.NewPCG(uint64(i), 0)), vocabulary: int32(m.Info().Vocabulary)}
		streams[i] = &sequence{ctx: ctx, consumer: d, reuse: reuseNone, results: make(chan result, 1), burst: 1}
		if err := m.submit(streams[i], ""); err != nil {
			return 0, err
		}
	}
	// phase sets all streams going in the same step, and waits until the last has finished.
	phase := func(prompt, generate int) (time.Duration, error) {
		if prompt == 0 {
			prompt, generate = 1, generate-1
		}
		rt.mu.Lock()
		for _, s := range streams {
			d := s.consumer.(*drill)
			d.feed(s, prompt)
			d.left = generate
		}
		rt.mu.Unlock()
		start := rt.now()
		end := start
		rt.nudge()
		for _, s := range streams {
			r, err := rt.receive(s)
			if err != nil {
				return 0, err
			}
			end = max(end, r.at)
		}
		return end - start, nil
	}
	if w.Depth > 0 {
		if _, err := phase(w.Depth, 0); err != nil {
			return 0, err
		}
	}
	return phase(w.Prompt, w.Generate)
}

func (m *Model) checkWorkload(w Workload) error {
	info := m.Info()
	switch longest := max(w.Depth, w.Prompt, w.Generate); {
	case min(w.Depth, w.Prompt, w.Generate, w.Streams) < 0 || w.Prompt == 0 && w.Generate == 0:
		return &RequestError{"workload", "a workload needs some tokens to read or generate, and no negative counts"}
	case w.Streams > info.Parallel:
		return &RequestError{"workload", fmt.Sprintf("%d streams need as many slots, and there are %d: raise --parallel", w.Streams, info.Parallel)}
	case longest > math.MaxInt32:
		return &ContextError{Prompt: longest, Context: info.Context, AtLeast: true}
	case w.Depth+w.Prompt+w.Generate > info.Context:
		return &ContextError{Prompt: w.Depth + w.Prompt + w.Generate, Context: info.Context}
	}
	return nil
}

// A drill is the consumer that answers logits with a random token. When it has none left to give, its sequence rests.
type drill struct {
	random     *rand.Rand
	vocabulary int32
	left       int
}

func (d *drill) feed(s *sequence, tokens int) {
	for range tokens {
		s.tokens = append(s.tokens, d.random.Int32N(d.vocabulary))
	}
	s.logitsFrom = len(s.tokens) - 1
}

// take checks a phase's last logits, so that a broken model cannot post a time.
func (d *drill) take(_ *sequence, _ *sample.Sampler, _ int, logits []float32) error {
	if d.left > 0 {
		return nil
	}
	return sample.Check(logits)
}

func (d *drill) publish(s *sequence, _ int, now time.Duration) (done bool) {
	if d.left == 0 {
		s.send(result{at: now})
	} else {
		d.left--
		d.feed(s, 1)
	}
	return false
}
