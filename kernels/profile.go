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
func (e *Executor) StartProfile() { e.profile = make([]time.Duration, len(e.stages)) }

// StopProfile returns the times since [Executor.StartProfile], in the program's order.
func (e *Executor) StopProfile() (times []OpTime) {
	for i, spent := range e.profile {
		words := []string{strings.TrimPrefix(fmt.Sprintf("%T", e.program.Ops[i]), "kernels.")}
		for m := range matrices(e.stages[i]) {
			words = append(words, fmt.Sprintf("%d×%d %v", m.Rows, m.Cols, m.Type))
		}
		name := strings.Join(words, " ")
		if at := slices.IndexFunc(times, func(t OpTime) bool { return t.Op == name }); at >= 0 {
			times[at].Time += spent
		} else {
			times = append(times, OpTime{name, spent})
		}
	}
	e.profile = nil
	return times
}
