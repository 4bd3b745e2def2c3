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
var chatDialects = []struct{ path, messages, tool, call string }{
	{
		chatPath, "messages", `{"type":"function","function":{"name":"%s","strict":true,"parameters":%s}}`,
		`{"role":"assistant","tool_calls":[{"id":"c#","function":{"name":"f","arguments":%s}}]},{"role":"tool","tool_call_id":"c#","content":"done"}`,
	},
	{
		messagesPath, "messages", `{"name":"%s","strict":true,"input_schema":%s}`,
		`{"role":"assistant","content":[{"type":"tool_use","id":"c#","name":"f","input":%s}]},` +
			`{"role":"user","content":[{"type":"tool_result","tool_use_id":"c#","content":"done"}]}`,
	},
	{
		responsesPath, "input", `{"type":"function","name":"%s","strict":true,"parameters":%s}`,
		`{"type":"function_call","call_id":"c#","name":"f","arguments":%s},{"type":"function_call_output","call_id":"c#","output":"done"}`,
	},
}

func TestPastALimitARequestIsRefusedCheaplyAndByName(t *testing.T) {
	if testing.Short() {
		t.Skip("it sends hundreds of megabytes")
	}
	const mostBytes, mostCPU = 384 << 20, 5 * time.Second
	f := serve(t, greeter(t), pooler(t, "mean"))
	refuses := func(path, fields string, status int, phrase string) {
		t.Helper()
		var reply response
		body := `{"model":"greeter",` + fields + "}"
		spent := costOf(t, func() { reply = f.post(path, body) })
		t.Logf("%-22s %-24s %4d MiB %v", path, phrase, spent.bytes>>20, spent.cpu.Round(time.Millisecond))
		if reply.status != status || spent.bytes > mostBytes || spent.cpu > mostCPU {
			t.Errorf("%s with %.60s: status %d, for %d MiB and %v", path, fields, reply.status, spent.bytes>>20, spent.cpu)
		}
		reply.says(phrase)
		equal(t, "the refusal names the model's file", strings.Contains(reply.body, ".gguf"), false)
	}
	text := func(bytes int) string { return `"` + strings.Repeat("x", bytes) + `"` }

	for _, c := range []struct {
		fields string
		status int
		phrase string
	}{
		{`"user":` + text(32<<20), 413, "limit of 33554432 bytes"},
		{`"user":` + nested(10000), 400, "limit of 10000"},
		{times(1024, `"f#":0`), 400, "limit of 1024"},
		{`"stop":[` + times(257, `"#"`) + "]", 400, "limit of 256"},
		{`"stop":` + text(1025), 400, "at most 1024 bytes"},
		{`"logit_bias":{` + times(1<<18+1, `"1":0`) + "}", 400, "limit of 262144"},
		{`"lora":[` + times(4097, `{"id":0,"scale":1}`) + "]", 400, "limit of 4096"},
		{`"json_schema":{"title":` + text(1<<20) + "}", 400, "1048576"},
		{`"json_schema":` + nested(201), 400, "200 deep"},
		{`"grammar":` + text(1<<20+1), 400, "1048576"},
		{`"grammar":"root ::= ` + strings.Repeat("(", 257) + `"`, 400, "256 deep"},
	} {
		for _, path := range dialects {
			refuses(path, inputFor(path)+","+c.fields, c.status, c.phrase)
		}
	}
	for _, d := range chatDialects {
		hi := inputFor(d.path) + ","
		list := func(items string) string { return `"` + d.messages + `":[` + items + "]" }
		tools := func(n int, name, schema string) string {
			return hi + `"tools":[` + times(n, fmt.Sprintf(d.tool, name, schema)) + "]"
		}
		refuses(d.path, list(times(1<<16+1, `{"role":"user"}`)), 400, "limit of 65536")
		refuses(d.path, list(times(22000, fmt.Sprintf(d.call, "{}"))), 400, "limit is 65536")
		refuses(d.path, list(fmt.Sprintf(d.call, text(4<<20+1))), 400, "limit is 4194304")
		refuses(d.path, list(`{"role":"user","content":`+text(4<<20)+"}"), 400, "context holds 4096")
		refuses(d.path, tools(4097, "f#", "{}"), 400, "limit of 4096")
		refuses(d.path, tools(1, strings.Repeat("f", 401), "{}"), 400, "limit is 400")
		refuses(d.path, tools(1, "f", nested(201)), 400, "200 deep")
		refuses(d.path, hi+`"chat_template_kwargs":`+nested(151), 400, "150 deep")
		refuses(d.path, tools(1, "f", `{"enum":[`+strings.Repeat("[],", 3<<19)+"0]}"), 400, "limit is 4194304")
	}
	refuses(responsesPath, `"input":"hi","tools":[{"type":"namespace","name":`+text(1<<20)+`,"tools":[`+times(4096, `{"type":"function","name":"f#"}`)+"]}]",
		400, "limit is 400")
	// These are just within the limits on size, and in the shapes that cost the most.
	refuses(chatPath, `"messages":[`+times(1<<16, `{"role":"user","content":"a"}`)+"]", 400, "context holds 4096")
	refuses(chatPath, `"chat_template_kwargs":{"a":[`+strings.Repeat("[],", 4<<20/3-10)+`0]},"messages":[{"role":"user","content":`+text(4096)+"}]",
		400, "context holds 4096")
	refuses(chatPath, sayHi+`,"json_schema":{"properties":{`+times(60000, `"p#":{}`)+"}}", 400, "too complex")
	refuses(chatPath, sayHi+`,"json_schema":{"enum":[`+times(90000, `"v#"`)+"]}", 400, "too many ways")
	for _, path := range []string{textPath, "/completion"} {
		refuses(path, `"prompt":"hi","n":129`, 400, "from 1 to 128")
		refuses(path, `"prompt":[`+times(1025, `"hi"`)+"]", 400, "limit of 1024")
		refuses(path, `"prompt":`+text(8<<20)+`,"n":128`, 413, "limit is 536870912")
	}
	refuses(textPath, `"prompt":[`+strings.Repeat("1,", 1<<22)+"1]", 400, "limit of 4194304")
	refuses("/completion", `"prompt":"hi","response_fields":[`+times(65, `"#"`)+"]", 400, "limit of 64")
	refuses("/tokenize", `"content":`+text(8<<20+1), 400, "limit is 8388608")
	refuses("/tokenize", `"with_pieces":true,"content":"`+strings.Repeat("x ", 1<<19)+`x"`, 400, "limit is 1048576")
	refuses("/detokenize", `"tokens":[`+strings.Repeat("261,", 700000)+"1]", 400, "limit is 8388608")
	refuses(embeddingsPath, `"model":"mean","input":[`+times(2049, `"hi"`)+"]", 400, "limit of 2048")
	refuses(rerankPath, `"query":"hi","documents":[`+times(2049, `"hi"`)+"]", 400, "limit of 2048")
	f.post(chatPath, `{"model":"greeter",`+sayHi+"}").is(200, content, greeting)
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
