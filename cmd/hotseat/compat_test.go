package main_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

// TestLlamaCppCommandLines runs the lines that llama.cpp's users have, changing the program's name and the address.
func TestLlamaCppCommandLines(t *testing.T) {
	page, err := os.ReadFile(testenv.Shared(t, "commands.md"))
	must(t, err)
	lines := regexp.MustCompile(`(?m)^llama-(cli|server|bench) (.*)$`).FindAllStringSubmatch(string(page), -1)
	if len(lines) == 0 {
		t.Fatal("found no command lines")
	}
	for _, line := range lines {
		t.Run(line[1], func(t *testing.T) {
			t.Log(line[0])
			u, hub := newUser(t), hubtest.New(t)
			u.env = append(u.env, hub.Env(u.dir)...)
			u.scripted("M", "It", " works.")
			hub.Add("OWNER/REPO", hubtest.Repo{Files: map[string][]byte{"m-Q6_K.gguf": []byte(u.read("M"))}})

			args := regexp.MustCompile(`"[^"]*"|\S+`).FindAllString(strings.ReplaceAll(line[2], "0.0.0.0", "127.0.0.1"), -1)
			for i := range args {
				args[i] = strings.Trim(args[i], `"`)
			}
			command := map[string]string{"cli": "run", "server": "serve", "bench": "bench"}[line[1]]
			args = slices.Insert(args, 0, command)
			if command == "serve" {
				args = append(args, "--port", "0")
			}

			var stdout, log string
			switch {
			case command == "serve":
				s := u.start(u.command(args...)).server()
				s.key = "KEY"
				equal(t, "reply", s.ask("any"), "It works.")
				log = s.stderr.String()
			case command == "bench":
				contains(t, u.run(args...), `"test": "pp512"`, `"test": "tg128"`, `"n_threads": 4`)
			case slices.Contains(args, "--list-devices"):
				contains(t, u.run(args...), "CPU")
			default:
				stdout, log = u.pipe("Hello\n", args...)
				equal(t, "reply", stdout, "It works.\n")
			}
			equal(t, "says that it runs on the CPU", strings.Contains(log, "runs on the CPU"), slices.Contains(args, "-ngl"))
			if slices.Contains(args, "8192") || slices.Contains(args, "16384") { // over the model's 4096
				contains(t, log, "trained")
			}
			if slices.Contains(args, "--log-disable") {
				equal(t, "log", log, "")
			}
		})
	}
}

func TestFlagForms(t *testing.T) {
	u := newUser(t)
	u.scripted("m.gguf", "a", "b", "c")
	u.scripted("-m.gguf", "dash")
	for line, want := range map[string]string{
		"run -fa m.gguf -p Hi -n -1 --seed -1":                         "abc\n",
		"run m.gguf -p Hi -fa off -n 2":                                "ab\n",
		"run -p -Hi --flash-attn=auto --n_predict 1 -m m.gguf":         "a\n",
		"run m.gguf -p Hi -n=0":                                        "",
		"run m.gguf -p Hi --presence-penalty -0.5 -temp 0 --ngl 0 -fa": "abc\n",
		"run -p Hi -- -m.gguf":                                         "dash\n",
	} {
		equal(t, line, u.run(words(line)...), want)
	}
}

func TestHelp(t *testing.T) {
	u := newUser(t)
	top := u.run("--help")
	equal(t, "with no arguments", u.run(), top)
	for _, command := range words("serve run pull ls rm ps inspect tokenize convert perplexity bench") {
		contains(t, top, "\n  "+command+" ")
		contains(t, u.run(command, "-h"), "Usage: hotseat "+command)
	}
	contains(t, u.run("help", "serve"), "-ngl, --n-gpu-layers", "-fa, --flash-attn [on|off|auto]", "Always on", "Default: 8080.")
}
