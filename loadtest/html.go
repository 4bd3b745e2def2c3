package loadtest

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
)

var (
	//go:embed report.html
	pageText string
	//go:embed report.css
	styleText string
)

// WriteHTML writes one page that compares the runs. It has no scripts, and loads nothing.
func (r Report) WriteHTML(w io.Writer) error {
	t, err := template.New("report").Funcs(template.FuncMap{
		"round":     Round,
		"latencies": Latencies,
		"style":     func() template.CSS { return template.CSS(styleText) },
		"of":        func(l Latency, f Figures) Distribution { return l.Of(&f) },
	}).Parse(pageText)
	if err != nil {
		return err
	}
	return t.Execute(w, newPage(r.Runs))
}

// colours is how many the style sheet has.
const colours = 6

type page struct {
	Servers    []swatch
	Objectives []string
	Bars       []barChart
	Curves     []lineChart
	Runs       []pageRun
}

type swatch struct {
	Name   string
	Colour int
}

type pageRun struct {
	*Result
	Colour   int
	Timeline []lineChart
}

// Trial names what the run was, which runs of other servers can be compared on.
func (r pageRun) Trial() string { return r.Workload.Name + ", " + r.Load() }

func newPage(results []*Result) page {
	var p page
	for _, result := range results {
		server := slices.IndexFunc(p.Servers, func(s swatch) bool { return s.Name == result.Label })
		if server < 0 {
			server = len(p.Servers)
			p.Servers = append(p.Servers, swatch{result.Label, server % colours})
		}
		if objective := result.Objective.String(); !slices.Contains(p.Objectives, objective) {
			p.Objectives = append(p.Objectives, objective)
		}
		run := pageRun{Result: result, Colour: server % colours}
		run.Timeline = []lineChart{
			run.overTime("Output tokens a second", func(s Second) float64 { return s.OutputTokens }),
			run.overTime("Requests in flight", func(s Second) float64 { return s.InFlight }),
		}
		p.Runs = append(p.Runs, run)
	}
	trials := groupRuns(p.Runs, pageRun.Trial)
	p.Bars = []barChart{
		rateBars("Goodput", "requests a second that met the objective", trials, func(f *Figures) float64 { return f.Goodput }),
		rateBars("Throughput", "output tokens a second", trials, func(f *Figures) float64 { return f.OutputRate }),
	}
	for _, latency := range latencies {
		p.Bars = append(p.Bars, latencyBars(latency, trials))
	}
	sweeps := groupRuns(p.Runs, func(r pageRun) string { return r.Label + ", " + r.Workload.Name })
	if slices.ContainsFunc(sweeps, func(runs []pageRun) bool { return runs[0].Load() != runs[len(runs)-1].Load() }) {
		p.Curves = []lineChart{curves(latencies[0], sweeps), curves(latencies[2], sweeps)}
	}
	return p
}

// groupRuns keeps the order in which keys first appear.
func groupRuns(runs []pageRun, key func(pageRun) string) (groups [][]pageRun) {
	for _, run := range runs {
		if i := slices.IndexFunc(groups, func(g []pageRun) bool { return key(g[0]) == key(run) }); i >= 0 {
			groups[i] = append(groups[i], run)
		} else {
			groups = append(groups, []pageRun{run})
		}
	}
	return groups
}

func rateBars(title, note string, trials [][]pageRun, rate func(*Figures) float64) barChart {
	return newBarChart(title, note, trials, func(r pageRun) (string, []float64) {
		return Round(rate(&r.Figures)), []float64{rate(&r.Figures)}
	})
}

func latencyBars(l Latency, trials [][]pageRun) barChart {
	return newBarChart(capitalised(l.Name), "p50 / p99, with p90 shaded between", trials, func(r pageRun) (string, []float64) {
		d := l.Of(&r.Figures)
		return d.String(), []float64{float64(d.P99), float64(d.P90), float64(d.P50)}
	})
}

func capitalised(name string) string { return strings.ToUpper(name[:1]) + name[1:] }

// curves shows what each server's throughput costs in latency, as a sweep raises the load.
func curves(l Latency, sweeps [][]pageRun) lineChart {
	var all []series
	for _, runs := range sweeps {
		s := series{colour: runs[0].Colour}
		for _, r := range runs {
			if d := l.Of(&r.Figures); d.Count > 0 {
				s.points = append(s.points, point{r.OutputRate, float64(d.P90), fmt.Sprintf("%s, %s: %v", r.Label, r.Trial(), d.P90)})
			}
		}
		all = append(all, s)
	}
	return newLineChart(capitalised(l.Name)+" against throughput", "p90, by output tokens a second", all, 240,
		func(x float64) string { return fmt.Sprintf("%g", x) },
		func(y float64) string {
			if y >= 1000 {
				return fmt.Sprintf("%.4g s", y/1000)
			}
			return fmt.Sprintf("%.4g ms", y)
		})
}

// overTime averages a long run's seconds into as many points as a chart can show. It leaves out the last second, which
// the run did not fill.
func (r pageRun) overTime(title string, value func(Second) float64) lineChart {
	const mostPoints = 240
	seconds := r.Result.Timeline[:max(len(r.Result.Timeline)-1, min(len(r.Result.Timeline), 1))]
	s, at := series{colour: r.Colour, filled: true}, 0
	for span := range slices.Chunk(seconds, len(seconds)/mostPoints+1) {
		var mean float64
		for _, second := range span {
			mean += value(second) / float64(len(span))
		}
		s.points = append(s.points, point{X: float64(at), Y: mean}, point{X: float64(at + len(span)), Y: mean})
		at += len(span)
	}
	return newLineChart(title, "", []series{s}, 150,
		func(x float64) string { return fmt.Sprintf("%g s", x) }, func(y float64) string { return fmt.Sprintf("%g", y) })
}
