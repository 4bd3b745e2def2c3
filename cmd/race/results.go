//go:build linux

package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"time"
)

// A key names one contestant's turn.
type key struct {
	Setup      string     `json:"setup"` // the machine, instruction set and number of threads
	Race       string     `json:"race"`
	Model      string     `json:"model"`
	Heat       string     `json:"heat"`
	Round      int        `json:"round"`
	Contestant contestant `json:"contestant"`
}

func (k key) String() string {
	return fmt.Sprintf("%s %s %s, round %d, %s", k.Race, k.Model, k.Heat, k.Round, k.Contestant)
}

// A run is what a turn measured. It is one line of the results file.
type run struct {
	key
	Time    time.Time `json:"time"`
	Method  string    `json:"method,omitempty"`
	Version string    `json:"version"`
	Figures []figure  `json:"figures"`
}

// runsOn returns the runs of one setup.
func runsOn(setup string, runs []run) []run {
	return slices.DeleteFunc(slices.Clone(runs), func(r run) bool { return r.Setup != setup })
}

// A figure is one cell of a table, in one round.
type figure struct {
	Row   string  `json:"row"`
	Value float64 `json:"value"`
	Unit  unit    `json:"unit"`
	// Limit is the best value that the machine allows anyone. It is measured in hotseat's turn.
	Limit float64 `json:"limit,omitempty"`
}

func (f figure) String() string { return fmt.Sprintf("(%s: %s %s)", f.Row, number(f.Value), f.Unit) }

type unit string

const (
	tokenRate    unit = "tokens/s"
	requestRate  unit = "requests/s"
	milliseconds unit = "ms"
	mebibytes    unit = "MiB"
	// Contestants are not ranked by these.
	percent unit = "%"
	factor  unit = "×"
)

// advantage returns how many times better a is than b.
func (u unit) advantage(a, b float64) float64 {
	if u == tokenRate || u == requestRate {
		return a / b
	}
	return b / a
}

func (u unit) ranked() bool { return u != percent && u != factor }

func timed(row string, d time.Duration) figure {
	return figure{Row: row, Value: d.Seconds() * 1000, Unit: milliseconds}
}

// results mirrors a file of JSON lines, in which a later run replaces an earlier one with the same key.
type results struct {
	path string
	runs []run
}

func loadResults(path string) (*results, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	all := &results{path: path}
	for line := range bytes.Lines(data) {
		var r run
		if err := json.Unmarshal(line, &r); err != nil {
			return nil, fmt.Errorf("%s: %w; remove the line that starts %.80q", path, err, line)
		}
		all.keep(r)
	}
	return all, nil
}

func (all *results) index(k key) int {
	return slices.IndexFunc(all.runs, func(r run) bool { return r.key == k })
}

func (all *results) has(k key) bool { return all.index(k) >= 0 }

func (all *results) keep(r run) {
	if i := all.index(r.key); i >= 0 {
		all.runs[i] = r
	} else {
		all.runs = append(all.runs, r)
	}
}

func (all *results) add(r run) error {
	for _, f := range r.Figures {
		if math.IsInf(f.Value, 0) || math.IsNaN(f.Value) || f.Unit.ranked() && f.Value <= 0 {
			return fmt.Errorf("%s cannot be %v %s", f.Row, f.Value, f.Unit)
		}
	}
	line, err := json.Marshal(r)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(all.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o644)
	if err != nil {
		return err
	}
	all.keep(r)
	_, err = f.Write(append(line, '\n'))
	return errors.Join(err, f.Close())
}
