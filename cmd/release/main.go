// Release builds hotseat's archives and their checksums. Run it from a clone:
//
//	go run ./cmd/release [--out DIR] [TARGET...]
//
// The version is the one that Go gives the build, from the commit or its tag. The same commit and the same Go give the
// same bytes.
package main

import (
	"context"
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"time"

	"github.com/alecthomas/kong"
)

type options struct {
	Targets []target `arg:"" optional:"" name:"target" enum:"${targets}" help:"Some of ${targets}; by default all."`
	Out     string   `type:"path" default:"dist" placeholder:"DIR" help:"The folder for the archives and SHA256SUMS; by default dist."`
}

func parse(args []string) (o options, err error) {
	parser := kong.Must(&o, kong.Description("Build hotseat's release archives."), kong.Vars{"targets": allTargets})
	if _, err = parser.Parse(args); len(o.Targets) == 0 {
		for name := range strings.SplitSeq(allTargets, ",") {
			o.Targets = append(o.Targets, target(name))
		}
	}
	return o, err
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	o, err := parse(os.Args[1:])
	if err == nil {
		err = o.run(ctx)
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func (o options) run(ctx context.Context) error {
	work, err := os.MkdirTemp("", "hotseat-release")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)

	// The checksums go first and come last, so a run that fails leaves nothing that passes for a release.
	sumsPath := filepath.Join(o.Out, "SHA256SUMS")
	if err := errors.Join(os.MkdirAll(o.Out, 0o755), os.RemoveAll(sumsPath)); err != nil {
		return err
	}
	var sums strings.Builder
	for _, t := range o.Targets {
		name, archive, err := release(ctx, t, work)
		if err != nil {
			return fmt.Errorf("%s: %w", t, err)
		}
		path := filepath.Join(o.Out, name)
		if err := os.WriteFile(path, archive, 0o644); err != nil {
			return err
		}
		fmt.Fprintf(&sums, "%x  %s\n", sha256.Sum256(archive), name)
		fmt.Println(path)
	}
	return os.WriteFile(sumsPath, []byte(sums.String()), 0o644)
}

// release builds a target in the folder work, and returns its archive.
func release(ctx context.Context, t target, work string) (name string, archive []byte, err error) {
	program := filepath.Join(work, t.program())
	if _, err := t.goCommand(ctx, "build", "-ldflags=-s", "-buildvcs=auto", "-o", program, mainPackage); err != nil {
		return "", nil, err
	}
	version, committed, err := stamp(program)
	if err != nil {
		return "", nil, err
	}
	files, err := contents(ctx, t, program)
	if err != nil {
		return "", nil, err
	}
	folder := fmt.Sprintf("hotseat-%s-%s", version, t)
	if t.os() == "windows" {
		archive, err = zipped(folder, files, committed)
		return folder + ".zip", archive, err
	}
	archive, err = tarred(folder, files, committed)
	return folder + ".tar.gz", archive, err
}

// stamp returns the version that a program reports, and the time of its commit. Outside Git it has neither.
func stamp(program string) (version string, committed time.Time, err error) {
	build, err := buildinfo.ReadFile(program)
	if err != nil {
		return "", committed, err
	}
	committed = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, setting := range build.Settings {
		if setting.Key == "vcs.time" {
			committed, err = time.Parse(time.RFC3339, setting.Value)
		}
	}
	return strings.Trim(build.Main.Version, "()"), committed, err
}
