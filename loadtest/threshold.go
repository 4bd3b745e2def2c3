package loadtest

import (
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Threshold is a demand on a run, such as "ttft.p99<500ms", "goodput>=2" or "errors<1%". One that starts with a
// tenant's or a model's name and a colon is a demand on its requests alone.
type Threshold struct {
	text, group, operator string
	figure                figure
	limit                 float64
}

// A figure is something that a threshold can be about.
type figure struct {
	unit unit
	of   func(*Figures) (value float64, measured bool)
}

type unit struct {
	example string
	parse   func(string) (float64, error)
	format  func(float64) string
}

func parseNumber(text string) (float64, error) { return strconv.ParseFloat(text, 64) }

var (
	rateUnit = unit{"2.5", parseNumber, func(x float64) string { return Round(x) + "/s" }}
	timeUnit = unit{"500ms", func(text string) (float64, error) {
		d, err := time.ParseDuration(text)
		return float64(InMilliseconds(d)), err
	}, func(x float64) string { return Milliseconds(x).String() }}
	percentUnit = unit{"1%", func(text string) (float64, error) {
		number, marked := strings.CutSuffix(text, "%")
		if !marked && text != "0" { // it could mean a count, a fraction or a percentage
			return 0, strconv.ErrSyntax
		}
		return parseNumber(number)
	}, func(x float64) string { return Round(x) + "%" }}
)

func findFigure(name string) (figure, bool) {
	rate := func(of func(*Figures) float64) figure {
		return figure{rateUnit, func(f *Figures) (float64, bool) { return of(f), true }}
	}
	share := func(of func(*Figures) int) figure {
		return figure{percentUnit, func(f *Figures) (float64, bool) { return 100 * float64(of(f)) / float64(f.Requests), f.Requests > 0 }}
	}
	figures := map[string]figure{
		"goodput":  rate(func(f *Figures) float64 { return f.Goodput }),
		"requests": rate(func(f *Figures) float64 { return f.RequestRate }),
		"tokens":   rate(func(f *Figures) float64 { return f.OutputRate }),
		"errors":   share(func(f *Figures) int { return f.Failed }),
		"good":     share(func(f *Figures) int { return f.Good }),
	}
	for _, latency := range latencies {
		for statistic, of := range map[string]func(Distribution) Milliseconds{
			"mean": func(d Distribution) Milliseconds { return d.Mean },
			"p50":  func(d Distribution) Milliseconds { return d.P50 },
			"p90":  func(d Distribution) Milliseconds { return d.P90 },
			"p95":  func(d Distribution) Milliseconds { return d.P95 },
			"p99":  func(d Distribution) Milliseconds { return d.P99 },
			"max":  func(d Distribution) Milliseconds { return d.Max },
		} {
			figures[latency.key+"."+statistic] = figure{timeUnit, func(f *Figures) (float64, bool) {
				d := latency.Of(f)
				return float64(of(d)), d.Count > 0
			}}
		}
	}
	f, ok := figures[name]
	return f, ok
}

// A Latency is one of the times that a run measures.
type Latency struct {
	key, Name string
	Of        func(*Figures) Distribution
}

var latencies = []Latency{
	{"ttft", "first token", func(f *Figures) Distribution { return f.FirstToken }},
	{"itl", "between tokens", func(f *Figures) Distribution { return f.Between }},
	{"tpot", "per token", func(f *Figures) Distribution { return f.PerToken }},
	{"total", "total", func(f *Figures) Distribution { return f.Total }},
}

// Latencies returns the times that a run measures, in the order that reports show them.
func Latencies() []Latency { return slices.Clone(latencies) }

var thresholdForm = regexp.MustCompile(`^\s*(?:(.+):)?\s*([a-z0-9.]+)\s*([<>]=?)\s*(\S+)\s*$`)

// UnmarshalText implements [encoding.TextUnmarshaler].
func (t *Threshold) UnmarshalText(text []byte) error {
	parts := thresholdForm.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf("%q is not a threshold; write one such as 'ttft.p99<500ms', in quotes", text)
	}
	f, ok := findFigure(parts[2])
	if !ok {
		return fmt.Errorf("%q is not a figure; use goodput, requests, tokens, errors or good, "+
			"or one of ttft, itl, tpot and total with .mean, .p50, .p90, .p95, .p99 or .max", parts[2])
	}
	limit, err := f.unit.parse(parts[4])
	if err != nil || math.IsNaN(limit) {
		return fmt.Errorf("%q is not a limit for %s; write one such as %s", parts[4], parts[2], f.unit.example)
	}
	*t = Threshold{text: strings.TrimSpace(parts[0]), group: parts[1], operator: parts[3], figure: f, limit: limit}
	return nil
}

// Check returns how a run misses the threshold, or nil. A figure that was not measured misses it.
func (t Threshold) Check(r *Result) error {
	figures := &r.Figures
	if t.group != "" {
		groups := slices.Concat(r.Tenants, r.Models)
		i := slices.IndexFunc(groups, func(g Group) bool { return g.Name == t.group })
		if i < 0 {
			return fmt.Errorf("%s: no request was of a tenant or a model of that name", t.text)
		}
		figures = &groups[i].Figures
	}
	value, measured := t.figure.of(figures)
	switch {
	case !measured:
		return fmt.Errorf("%s: no request gave that figure", t.text)
	case value < t.limit && t.operator[0] == '<', value > t.limit && t.operator[0] == '>', value == t.limit && len(t.operator) == 2:
		return nil
	}
	return fmt.Errorf("%s: it was %s", t.text, t.figure.unit.format(value))
}
