package kernels

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// An OpTime is the time spent in the ops of one kind and shape.
type OpTime struct {
	Op   string
	Time time.Duration
}

// StartProfile makes the steps that follow time each op.
func (e *Executor) StartProfile() { e.setProfile(make([]time.Duration, len(e.stages))) }

func (e *Executor) setProfile(times []time.Duration) {
	e.profile = times
	for _, g := range e.guests {
		g.program.Profile(times)
	}
}

// StopProfile returns the times since [Executor.StartProfile], in the program's order.
func (e *Executor) StopProfile() (times []OpTime) {
	for i, spent := range e.profile {
		words := []string{opName(e.program.Ops[i])}
		for _, m := range e.program.factors(e.program.Ops[i]) {
			words = append(words, fmt.Sprintf("%d×%d %v", m.Rows, m.Cols, m.Type))
		}
		name := strings.Join(words, " ")
		if at := slices.IndexFunc(times, func(t OpTime) bool { return t.Op == name }); at >= 0 {
			times[at].Time += spent
		} else {
			times = append(times, OpTime{name, spent})
		}
	}
	e.setProfile(nil)
	return times
}
