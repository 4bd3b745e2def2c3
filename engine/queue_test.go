package engine

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine/enginetest"
)

func TestOnlyARequestThatFindsNoSlotMeetsItsDeadline(t *testing.T) {
	path, past := scriptedFile(t, enginetest.Script{Pieces: []string{"a"}, Loop: true}), time.Unix(1, 0)
	m := open(t, path, Options{Parallel: 1})
	start := func() *Stream { return must(m.Generate(t.Context(), Request{Prompt: "x"})) }
	holder, refused, patient := start(), start(), start()
	if err := holder.AwaitSlot(past); err != nil {
		t.Fatalf("with a free slot: %v", err)
	}
	eventually(t, "the loop slept", func() bool { return slices.Equal(states(m), []string{"paused", "queued", "queued"}) })
	if err := refused.AwaitSlot(past); !errors.Is(err, ErrBusy) || len(m.Slots()) != 2 {
		t.Errorf("with no free slot: %v, and the slots are %v", err, states(m))
	}
	holder.Close()
	if err := patient.AwaitSlot(time.Time{}); err != nil {
		t.Errorf("with no deadline: %v", err)
	}
}

func TestADeadlineHoldsOnlyForTheFirstInput(t *testing.T) {
	m := open(t, randomFile(t, small, 1), Options{Parallel: 1, Embedding: true})
	request := EmbedRequest{Inputs: slices.Repeat([]EmbedInput{{Text: "some text"}}, 20), Deadline: time.Unix(1, 0)}
	if result, err := m.Embed(t.Context(), request); err != nil || len(result.Vectors) != 20 {
		t.Errorf("got %d vectors and %v", len(result.Vectors), err)
	}

	holder := &sequence{ctx: t.Context(), results: make(chan result), burst: 1, tokens: []Token{1}} // it stalls at once
	if err := m.submitAll([]*sequence{holder}, ""); err != nil {
		t.Fatal(err)
	}
	if _, err := m.Embed(t.Context(), request); !errors.Is(err, ErrBusy) {
		t.Errorf("with no free slot: %v", err)
	}
}
