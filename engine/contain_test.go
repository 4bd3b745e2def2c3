package engine

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

// A brokenContext panics when it is asked whether it has ended.
type brokenContext struct{ context.Context }

func (brokenContext) Err() error { panic("broken") }

func wantInternalError(t *testing.T, s *sequence) {
	t.Helper()
	if !s.ended || !strings.Contains(fmt.Sprint(s.err), "internal error at ") {
		t.Fatalf("request %d: ended is %v, with %v", s.arrival, s.ended, s.err)
	}
	for range s.results { // which must be closed
	}
	<-s.dequeued
}

func TestAPanicBetweenStepsFailsOnlyThatModelsRequests(t *testing.T) {
	paths := []string{randomFile(t, small, 1), randomFile(t, small, 2)}
	request := scored(randomTokens(1, 70), 5)
	for name, damage := range map[string]func(*rig, *sequence){
		"reaping":   func(_ *rig, s *sequence) { s.ctx = brokenContext{s.ctx} },
		"surveying": func(_ *rig, s *sequence) { s.account = nil },
		"in failing it too": func(_ *rig, s *sequence) {
			s.kv.Release(0)
			s.kv = nil
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, RuntimeOptions{})
			m, other := r.load(paths[0], Options{Parallel: 1}), r.load(paths[1], Options{})
			running, queued, bystander := r.start(m, request), r.start(m, request), r.start(other, request)
			r.turn()
			r.turn()
			damage(r, running.sequence)
			r.finish(bystander)
			wantInternalError(t, running.sequence)
			wantInternalError(t, queued.sequence)
			sameBits(t, bystander.reply, alone(t, paths[1], Options{}, request))
			sameBits(t, r.serve(m, request), alone(t, paths[0], Options{}, request))
		})
	}
}

func TestAPanicInWhatModelsShareSparesLaterRequests(t *testing.T) {
	path, r := randomFile(t, small, 1), newRig(t, RuntimeOptions{})
	m, request := r.load(path, Options{}), scored(randomTokens(1, 70), 5)
	victim := r.start(m, request)
	r.turn()
	r.tenants.byName["broken"] = nil
	if r.turn() {
		t.Error("the loop would spin on its fault")
	}
	wantInternalError(t, victim.sequence)
	delete(r.tenants.byName, "broken")
	sameBits(t, r.serve(m, request), alone(t, path, Options{}, request))
}
