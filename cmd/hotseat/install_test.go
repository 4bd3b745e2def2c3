package main_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
)

func (u *user) goCommand(dir string, args ...string) string {
	u.Helper()
	cmd := exec.CommandContext(u.Context(), "go", args...)
	cmd.Dir, cmd.Env = u.path(dir), append(u.env, "GOBIN="+u.path("bin"), "GOWORK=off")
	var log strings.Builder
	cmd.Stderr = &log
	out, err := cmd.Output()
	if err != nil {
		u.Fatalf("go %q: %v\n%s", args, err, &log)
	}
	return string(out)
}

func TestInstalledBinaryOutlivesItsSource(t *testing.T) {
	u := newUser(t)
	root := os.DirFS(testenv.Root())
	must(t, fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && entry.Name()[0] == '.':
			return fs.SkipDir
		case !entry.Type().IsRegular() || name == ".git" || name == "hotseat" || filepath.Ext(name) == ".gguf":
			return nil
		}
		data, err := fs.ReadFile(root, name)
		u.save(filepath.Join("clone", name), string(data))
		return err
	}))
	u.goCommand("clone", "install", "./cmd/hotseat")
	must(t, os.RemoveAll(u.path("clone")))

	u.program = u.path("bin/hotseat")
	u.scripted("m.gguf", "installed")
	equal(t, "reply", u.serve("m.gguf", "--chat-template", "llama3").ask("m"), "installed")
}

func TestAnotherModuleEmbedsThePackages(t *testing.T) {
	u := newUser(t)
	u.scripted("m.gguf", "embedded")
	source := os.DirFS(testenv.Root())
	program, err1 := fs.ReadFile(source, "cmd/hotseat/testdata/embedder/main.go")
	module, err2 := fs.ReadFile(source, "go.mod")
	sums, err3 := fs.ReadFile(source, "go.sum")
	must(t, err1, err2, err3)
	u.save("app/main.go", string(program))
	u.save("app/go.mod", string(module)) // the same versions, so that nothing need be fetched
	u.save("app/go.sum", string(sums))
	const path = "github.com/hotseat/hotseat"
	u.goCommand("app", "mod", "edit", "-module=example.com/app", "-require="+path+"@v0.0.0", "-replace="+path+"="+testenv.Root())

	direct, served, _ := strings.Cut(u.goCommand("app", "run", ".", u.path("m.gguf")), "\n")
	equal(t, "through the engine", direct, "embedded")
	contains(t, served, `"embedded"`)
}
