package main_test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

// withPulledModels returns a user who has two quants of acme/small, and a file.
func withPulledModels(t *testing.T) *user {
	u, hub := newUser(t), hubtest.New(t)
	u.env = append(u.env, hub.Env(u.dir)...)
	u.scripted("local.gguf", "a")
	model := []byte(u.read("local.gguf"))
	hub.Add("acme/small", hubtest.Repo{Files: map[string][]byte{"m-Q6_K.gguf": model, "m-F16.gguf": model}})
	u.run("pull", "acme/small:Q6_K", "acme/small:F16")
	return u
}

func TestCandidates(t *testing.T) {
	u := withPulledModels(t)
	for line, want := range map[string]string{
		"p":                             "pull ps perplexity",
		"help q":                        "quantize",
		"keys r":                        "revoke",
		"keys list --data":              "--database",
		"run -ct":                       "-ctk -ctv",
		"serve -ngl ":                   "auto all",
		"serve -ngl 3 --no-mmap acme/s": "acme/small:F16 acme/small:Q6_K",
		"bench -m acme/small:Q":         "acme/small:Q6_K",
		"rm ":                           "acme/small:F16 acme/small:Q6_K",
		"completion ":                   "bash zsh fish",
		"completion bash ":              "",
		"run ":                          "",
		"run m.gguf -f a":               "",
		"nothing -":                     "",
	} {
		candidates := captured(`(?m)^(\S+)\t`, u.run(strings.Split("__complete "+line, " ")...))
		equal(t, line, strings.Join(candidates, " "), want)
	}
}

// TestTabInEachShell sets each shell up as the help says, and types at it.
func TestTabInEachShell(t *testing.T) {
	for shell, c := range map[string]struct {
		rc   string
		args []string
	}{
		"bash": {"source <(hotseat completion bash)", words("--noprofile --rcfile rc")},
		"zsh":  {"bindkey -e; autoload -U compinit; compinit -u -D; source <(hotseat completion zsh)", words("--no-globalrcs")},
		"fish": {"hotseat completion fish | source", []string{"--init-command", "source rc"}},
	} {
		t.Run(shell, func(t *testing.T) {
			program, err := exec.LookPath(shell)
			if err != nil {
				testenv.Missing(t, "needs %s", shell)
			}
			u := withPulledModels(t)
			u.save("rc", c.rc+"\n")
			u.save(".zshrc", "source ./rc\n")
			u.save("data/fish/generated_completions/none", "") // or fish reads every manual page
			must(t, os.Mkdir(u.path("bin"), 0o700), os.Symlink(binary, u.path("bin/hotseat")))
			u.program = program
			u.env = append(u.env, "TERM=xterm", "HOME="+u.dir, "ZDOTDIR="+u.dir, "XDG_CONFIG_HOME="+u.path("config"),
				"XDG_DATA_HOME="+u.path("data"), "XDG_CACHE_HOME="+u.path("data"), "PATH="+u.path("bin")+":"+os.Getenv("PATH"))

			const toStart = "\x01"
			terminal := u.console(c.args...)
			terminal.enter("hotseat ser\t--pooli\tme\tacme/small:Q\tloc\t> line; exit" + toStart + "echo \r")
			terminal.wait()
			equal(t, "the completed line", u.read("line"), "hotseat serve --pooling mean acme/small:Q6_K local.gguf\n")
		})
	}
}
