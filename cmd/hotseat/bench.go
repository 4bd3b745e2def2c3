package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/terminal"
	"github.com/hotseat/hotseat/configs"
	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gguf"
)

type benchCommand struct {
	Models      []string `name:"model" dash:"m" required:"" placeholder:"FILE,..." help:"A .gguf file or a hub name."`
	Prompts     []int    `name:"n-prompt" dash:"p" placeholder:"N,..." default:"512" help:"Prompt lengths to time; 0 times none."`
	Generations []int    `name:"n-gen" dash:"n" placeholder:"N,..." default:"128" help:"Reply lengths to time; 0 times none."`
	Depths      []int    `name:"n-depth" dash:"d" placeholder:"N,..." default:"0" help:"Tokens already in the context, which are not timed."`
	Streams     []int    `name:"parallel" dash:"np" placeholder:"N,..." default:"1" help:"Replies to decode at once; their total is reported."`
	Threads     []int    `dash:"t" placeholder:"N,..." default:"0" help:"Threads; 0 is one for each core."`
	KeyTypes    []string `name:"cache-type-k" dash:"ctk" placeholder:"TYPE,..." default:"f16" help:"The type of cached keys."`
	ValueTypes  []string `name:"cache-type-v" dash:"ctv" placeholder:"TYPE,..." default:"f16" help:"The type of cached values."`
	Repetitions int      `dash:"r" placeholder:"N" default:"5" help:"Timed runs of each test, after one to warm up."`
	Output      string   `dash:"o" placeholder:"md|json" enum:"md,json" default:"md" help:"A Markdown table, or JSON with llama-bench's field names."`
	GPULayers   []int    `name:"n-gpu-layers" dash:"ngl" placeholder:"N,..." help:"Accepted; every layer runs on the CPU."`
	FlashAttn   string   `dash:"fa" bare:"on" placeholder:"on|off|auto" help:"Accepted; flash attention is always on."`
}

func (benchCommand) Help() string {
	return `Every combination of the comma lists is run, on random tokens with no sampling, as llama-bench does. Example:
  hotseat bench -m model.gguf -p 512 -n 128 -t 4,8 -d 0,4096`
}

// A benchResult is one test. The names are llama-bench's, plus test, isa and n_parallel.
type benchResult struct {
	CPU        string    `json:"cpu_info"`
	Backend    string    `json:"backends"`
	ISA        string    `json:"isa"`
	File       string    `json:"model_filename"`
	Type       string    `json:"model_type"`
	Size       int64     `json:"model_size"`
	Parameters int64     `json:"model_n_params"`
	Threads    int       `json:"n_threads"`
	KeyType    string    `json:"type_k"`
	ValueType  string    `json:"type_v"`
	GPULayers  int       `json:"n_gpu_layers"`
	Streams    int       `json:"n_parallel"`
	Prompt     int       `json:"n_prompt"`
	Generate   int       `json:"n_gen"`
	Depth      int       `json:"n_depth"`
	Test       string    `json:"test"`
	Time       time.Time `json:"test_time"`
	MeanNanos  int64     `json:"avg_ns"`
	SDNanos    int64     `json:"stddev_ns"`
	MeanRate   float64   `json:"avg_ts"`
	SDRate     float64   `json:"stddev_ts"`
	Nanos      []float64 `json:"samples_ns"`
	Rates      []float64 `json:"samples_ts"`
}

func (c *benchCommand) Run() error {
	if err := c.check(); err != nil {
		return err
	}
	log := newLogger(configs.Log{}, false)
	if slices.ContainsFunc(c.GPULayers, func(n int) bool { return n != 0 }) {
		log.Warn(noGPU)
	}
	ctx, stop := interruptible()
	defer stop()
	setups, err := c.setups(ctx)
	if err != nil {
		return err
	}
	var results []benchResult
	for _, setup := range setups {
		measured, err := c.measure(ctx, setup, log)
		if err != nil {
			return err
		}
		results = append(results, measured...)
	}
	if c.Output == "json" {
		return printJSON(results)
	}
	return printBenchTable(results)
}

func (c *benchCommand) check() error {
	const mostTokens = 1 << 24
	for _, limit := range []struct {
		flag      string
		values    []int
		low, high int
	}{
		{"-p", c.Prompts, 0, mostTokens}, {"-n", c.Generations, 0, mostTokens}, {"-d", c.Depths, 0, mostTokens},
		{"-np", c.Streams, 1, 1024}, {"-t", c.Threads, 0, 1024}, {"-r", []int{c.Repetitions}, 1, 1 << 20},
	} {
		if len(limit.values) == 0 || slices.Min(limit.values) < limit.low || slices.Max(limit.values) > limit.high {
			return fmt.Errorf("%s is out of range; give numbers from %d to %d", limit.flag, limit.low, limit.high)
		}
	}
	if len(c.workloads()) == 0 || len(c.Models)*len(c.KeyTypes)*len(c.ValueTypes) == 0 {
		return errors.New("there is nothing to time; give a model, and -p or -n above 0")
	}
	return nil
}

// setups returns a result, not yet measured, for each way to open a model.
func (c *benchCommand) setups(ctx context.Context) (setups []benchResult, err error) {
	for _, name := range c.Models {
		r := benchResult{CPU: cpuName(), Backend: "CPU"}
		if r.File, err = newLocator().file(ctx, name); err != nil {
			return nil, err
		}
		f, err := gguf.Open(r.File)
		if err != nil {
			return nil, err
		}
		r.Type, _ = f.Metadata.String("general.architecture")
		r.Parameters = parameters(f.Header)
		f.Close()
		for _, r.KeyType = range c.KeyTypes {
			for _, r.ValueType = range c.ValueTypes {
				for _, r.Threads = range c.Threads {
					setups = append(setups, r)
				}
			}
		}
	}
	return setups, nil
}

func (c *benchCommand) workloads() (all []engine.Workload) {
	for _, depth := range c.Depths {
		for _, n := range c.Prompts {
			all = append(all, engine.Workload{Depth: depth, Prompt: n, Streams: 1})
		}
		for _, n := range c.Generations {
			for _, streams := range c.Streams {
				all = append(all, engine.Workload{Depth: depth, Generate: n, Streams: streams})
			}
		}
	}
	return slices.DeleteFunc(all, func(w engine.Workload) bool { return w.Prompt+w.Generate == 0 })
}

func (c *benchCommand) measure(ctx context.Context, setup benchResult, log *slog.Logger) (results []benchResult, err error) {
	model, err := openModel(setup.File, engine.Options{
		Context:  slices.Max(c.Depths) + max(slices.Max(c.Prompts), slices.Max(c.Generations)),
		Parallel: slices.Max(c.Streams), KeyType: setup.KeyType, ValueType: setup.ValueType,
	}, setup.Threads, log)
	if err != nil {
		return nil, err
	}
	defer model.Close()
	setup.ISA, setup.Threads, setup.Size = model.Runtime().ISA(), model.Runtime().Threads(), model.Info().WeightBytes

	for _, w := range c.workloads() {
		r := setup
		r.Prompt, r.Generate, r.Depth, r.Streams, r.Test = w.Prompt, w.Generate, w.Depth, w.Streams, testName(w)
		r.Time = time.Now().UTC().Truncate(time.Second)
		// The warm-up pages the weights in, for which one step of generating is enough.
		if _, err := model.Time(ctx, engine.Workload{Prompt: w.Prompt, Generate: min(w.Generate, 1), Streams: w.Streams}); err != nil {
			return nil, err
		}
		for range c.Repetitions {
			elapsed, err := model.Time(ctx, w)
			if err != nil {
				return nil, err
			}
			r.Nanos = append(r.Nanos, float64(elapsed))
			r.Rates = append(r.Rates, float64((w.Prompt+w.Generate)*w.Streams)/max(elapsed, 1).Seconds())
		}
		mean, deviation := meanAndDeviation(r.Nanos)
		r.MeanNanos, r.SDNanos = int64(mean), int64(deviation)
		r.MeanRate, r.SDRate = meanAndDeviation(r.Rates)
		if terminal.Is(os.Stderr) {
			fmt.Fprintf(os.Stderr, "%s: %.2f tokens/s\n", r.Test, r.MeanRate)
		}
		results = append(results, r)
	}
	return results, nil
}

func testName(w engine.Workload) string {
	name := fmt.Sprint("pp", w.Prompt)
	if w.Generate > 0 {
		name = fmt.Sprint("tg", w.Generate)
	}
	if w.Depth > 0 {
		name += fmt.Sprint(" @ d", w.Depth)
	}
	return name
}

func meanAndDeviation(samples []float64) (mean, deviation float64) {
	for _, x := range samples {
		mean += x / float64(len(samples))
	}
	for _, x := range samples {
		deviation += (x - mean) * (x - mean)
	}
	return mean, math.Sqrt(deviation / float64(max(1, len(samples)-1)))
}

func printBenchTable(results []benchResult) error {
	header := []any{"model", "size", "params", "kernels", "threads", "type_k", "type_v", "streams", "test", "t/s"}
	rows := [][]any{header, slices.Repeat([]any{"---"}, len(header))}
	for _, r := range results {
		rows = append(rows, []any{
			filepath.Base(r.File), configs.Size(r.Size), count(r.Parameters), r.ISA, r.Threads, r.KeyType, r.ValueType,
			r.Streams, r.Test, fmt.Sprintf("%.2f ± %.2f", r.MeanRate, r.SDRate),
		})
	}
	for i, row := range rows {
		for j, cell := range row {
			row[j] = fmt.Sprint("| ", cell)
		}
		rows[i] = append(row, "|")
	}
	return printTable(rows)
}
