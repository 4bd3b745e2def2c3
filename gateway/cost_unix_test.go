//go:build unix

package gateway

import (
	"fmt"
	"math"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

// A cost is what the whole process spent. Unlike the time on a clock, other programs hardly change it.
type cost struct {
	bytes uint64 // allocated, garbage included
	cpu   time.Duration
}

func costOf(t *testing.T, work func()) cost {
	now := func() cost {
		var memory runtime.MemStats
		var usage syscall.Rusage
		runtime.ReadMemStats(&memory)
		check(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
		return cost{memory.TotalAlloc, time.Duration(usage.Utime.Nano() + usage.Stime.Nano())}
	}
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // a collection costs what the whole heap does
	runtime.GC()
	before := now()
	work()
	after := now()
	return cost{after.bytes - before.bytes, after.cpu - before.cpu}
}

// times returns n items with commas between them, each with its number for any # in it.
func times(n int, item string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = strings.ReplaceAll(item, "#", strconv.Itoa(i))
	}
	return strings.Join(items, ",")
}

func nested(depth int) string {
	return strings.Repeat(`{"items":`, depth) + "{}" + strings.Repeat("}", depth)
}

// chatDialects has each dialect's words for a conversation.
var chatDialects = []struct{ path, messages, text, tool, call string }{
	{
		chatPath, "messages", "text", `{"type":"function","function":{"name":"%s","strict":true,"parameters":%s}}`,
		`{"role":"assistant","tool_calls":[{"id":"c#","function":{"name":"f","arguments":%s}}]},{"role":"tool","tool_call_id":"c#","content":"done"}`,
	},
	{
		messagesPath, "messages", "text", `{"name":"%s","strict":true,"input_schema":%s}`,
		`{"role":"assistant","content":[{"type":"tool_use","id":"c#","name":"f","input":%s}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c#","content":"done"}]}`,
	},
	{
		responsesPath, "input", "input_text", `{"type":"function","name":"%s","strict":true,"parameters":%s}`,
		`{"type":"function_call","call_id":"c#","name":"f","arguments":%s},{"type":"function_call_output","call_id":"c#","output":"done"}`,
	},
}

// Each request is parsed, rendered, tokenized, compiled and queued, and then finds no slot. So the model's arithmetic is
// left out, in which attention is quadratic by nature.
func TestCostGrowsInProportion(t *testing.T) {
	if testing.Short() {
		t.Skip("the race detector distorts costs")
	}
	const mostBytes, mostCPU = 15, 40 // times the usual. A square would be 100
	source := scripted(t, "endless", enginetest.Script{Pieces: []string{"on "}, Loop: true, Context: 1 << 21})
	source.Options = engine.Options{Parallel: 1}
	f := serveWith(t, setup{pool: pool.Config{MaxWait: time.Millisecond, Memory: 1 << 40}, tweak: func(l *limits) { l.Write = time.Hour }}, source)
	check(t, f.pool.Load(t.Context(), "endless"))
	defer f.stall().Close()

	salt := 0
	grows := func(what, path string, usual int, fields func(n int) string) {
		t.Helper()
		least := func(n int) cost {
			least := cost{math.MaxUint64, math.MaxInt64}
			for range 3 {
				salt++ // so that no compiled schema is found in the cache
				body := "{" + strings.ReplaceAll(fields(n), "@", strconv.Itoa(salt)) + "}"
				spent := costOf(t, func() { f.post(path, body).is(503).says("--queue-timeout") })
				least = cost{min(least.bytes, spent.bytes), min(least.cpu, spent.cpu)}
			}
			return least
		}
		small, large := least(usual), least(10*usual)
		bytes, cpu := float64(large.bytes)/float64(small.bytes), float64(large.cpu)/float64(small.cpu)
		t.Logf("%-22s %6d %-16s %5d KiB %-8v at ten times: memory x%.1f, CPU x%.1f", path, usual, what, small.bytes>>10, small.cpu, bytes, cpu)
		if bytes > mostBytes || cpu > mostCPU {
			t.Errorf("%s: ten times the %s take %.1f times the memory and %.1f times the CPU", path, what, bytes, cpu)
		}
	}
	const prose = "The quick brown fox, 42 times. "
	object := func(n int) string {
		return `{"type":"object","properties":{` + times(n, `"p@_#":{"type":"string","description":"`+prose+`"}`) + `},"additionalProperties":false}`
	}
	for _, d := range chatDialects {
		hi := inputFor(d.path) + ","
		list := func(items string) string { return `"` + d.messages + `":[` + items + "]" }
		grows("messages", d.path, 200, func(n int) string {
			return list(times(n/2, `{"role":"assistant","content":"`+prose+`"},{"role":"user","content":"`+prose+`"}`))
		})
		grows("calls", d.path, 100, func(n int) string { return list(times(n, fmt.Sprintf(d.call, `{"path":"file#.go"}`))) })
		grows("strict tools", d.path, 40, func(n int) string { return hi + `"tools":[` + times(n, fmt.Sprintf(d.tool, "f#", object(4))) + "]" })
		grows("parameters", d.path, 40, func(n int) string { return hi + `"tools":[` + fmt.Sprintf(d.tool, "f", object(n)) + "]" })
	}
	for what, c := range map[string]struct {
		usual  int
		fields func(n int) string
	}{
		"bytes of text":   {100000, func(n int) string { return `"prompt":"` + strings.Repeat(prose, n/len(prose)) + `"` }},
		"bytes of a word": {20000, func(n int) string { return `"prompt":"` + strings.Repeat("x", n) + `"` }},
		"token ids":       {20000, func(n int) string { return `"prompt":[` + times(n, "7") + "]" }},
		"choices":         {12, func(n int) string { return `"prompt":"hi","n":` + strconv.Itoa(n) }},
		"stop strings":    {25, func(n int) string { return `"prompt":"hi","stop":[` + times(n, `"`+prose+`#"`) + "]" }},
		"properties":      {50, func(n int) string { return `"prompt":"hi","json_schema":` + object(n) }},
		"enum values":     {200, func(n int) string { return `"prompt":"hi","json_schema":{"enum":[` + times(n, `"v@_#"`) + "]}" }},
		"levels":          {15, func(n int) string { return `"prompt":"hi","json_schema":{"title":"@","items":` + nested(n) + "}" }},
	} {
		grows(what, textPath, c.usual, c.fields)
	}
	grows("parts", chatPath, 200, func(n int) string {
		return `"messages":[{"role":"user","content":[` + times(n, `{"type":"text","text":"`+prose+`"}`) + "]}]"
	})
	grows("allowed tools", chatPath, 400, func(n int) string {
		tools := `"tools":[` + times(n, `{"type":"function","function":{"name":"f#"}}`) + "]"
		return sayHi + "," + tools + `,"tool_choice":{"type":"allowed_tools","allowed_tools":{` + tools + "}}"
	})
}
