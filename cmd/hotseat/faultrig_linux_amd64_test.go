package main_test

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/internal/faulttest"
)

// faultSetting is "all" for every fault in turn, or else the seed of a sample.
var faultSetting = cmp.Or(os.Getenv("HOTSEAT_TEST_FAULTS"), "1")

func faultRandom() *rand.Rand {
	seed, _ := strconv.ParseUint(faultSetting, 10, 64)
	return rand.New(rand.NewPCG(seed, 0))
}

// A trial is some work that is to go wrong, each time for a new user.
type trial struct {
	prepare func(*user)
	// attempt does the work, and checks what must hold however that ends.
	attempt func(*user, faulttest.Fault) []faulttest.Call
	// finish does it with no fault, after which nothing may show that there ever was one.
	finish func(*user)
	sample int    // faults of each kind
	always string // a pattern for the names of faults that are tried besides
}

// run tries single faults, and then kills in a row at random moments.
func (tr trial) run(t *testing.T) {
	fresh := func(t *testing.T) *user {
		u := newUser(t)
		tr.prepare(u)
		return u
	}
	clean, random := fresh(t), faultRandom()
	calls := tr.attempt(clean, faulttest.Fault{})
	tr.finish(clean)
	want := clean.files()
	wantNoTrace := func(u *user) {
		tr.finish(u)
		if got := u.files(); !maps.Equal(got, want) {
			u.Errorf("the files differ from those of a run with no fault:\n%s", difference(got, want))
		}
	}
	for _, kind := range []faulttest.Kind{faulttest.Fail, faulttest.Full, faulttest.Kill} {
		faults, missed := tr.choose(random, faulttest.Faults(kind, calls), calls), 0
		for _, fault := range faults {
			t.Run(nameOf(fault, calls), func(t *testing.T) {
				u := fresh(t)
				if len(tr.attempt(u, fault)) <= fault.At {
					missed++ // as a download may come in fewer pieces
				}
				wantNoTrace(u)
			})
		}
		if 2*missed >= len(faults) {
			t.Errorf("%d of %d faults of the kind %s never struck", missed, len(faults), kind)
		}
	}
	t.Run("kills in a row", func(t *testing.T) {
		u, kills := fresh(t), faulttest.Faults(faulttest.Kill, calls)
		for range tr.sample + 2 {
			tr.attempt(u, kills[random.IntN(len(kills))])
		}
		wantNoTrace(u)
	})
}

// choose spreads a sample over the sorts of calls, or the many writes to one file would fill it.
func (tr trial) choose(random *rand.Rand, faults []faulttest.Fault, calls []faulttest.Call) []faulttest.Fault {
	if faultSetting == "all" {
		return faults
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	sites := map[string]bool{}
	return slices.DeleteFunc(faults, func(f faulttest.Fault) bool {
		if site := siteOf(calls[f.At]); len(sites) < tr.sample && !sites[site] {
			sites[site] = true
			return false
		}
		return tr.always == "" || !regexp.MustCompile(tr.always).MatchString(nameOf(f, calls))
	})
}

func nameOf(f faulttest.Fault, calls []faulttest.Call) string {
	return fmt.Sprint(f, " ", siteOf(calls[f.At]))
}

var randomPart = regexp.MustCompile(`[0-9a-f]{6,}|[0-9A-Z]{26}|^[0-9a-f]{2}$`)

func siteOf(c faulttest.Call) string {
	return c.Name + " " + randomPart.ReplaceAllString(filepath.Base(c.Path), "X")
}

// under starts the program with a fault among its calls on what is in a folder.
func (u *user) under(fault faulttest.Fault, dir string, args ...string) (p *process, watch *faulttest.Watch) {
	u.Helper()
	cmd := u.command(args...)
	watch = faulttest.Start(u.T, cmd, u.path(dir), fault, func() { p = u.start(cmd) })
	return p, watch
}

// SQLite has words of its own. It takes EIO from a read for damage, and opens for reading what it cannot open otherwise.
var causes = regexp.MustCompile(`(?i)input/output error|I/O error|no space left|disk is full|unable to open|image is malformed|readonly database`)

// suffer runs a command to its end. It may be killed, get by, or fail with one line that names the cause.
func (u *user) suffer(fault faulttest.Fault, args ...string) (stdout string, succeeded bool, calls []faulttest.Call) {
	u.Helper()
	p, watch := u.under(fault, ".", args...)
	status := p.wait()
	calls = watch.Calls(u.T)
	_, message, _ := strings.Cut("\n"+p.stderr.String(), "\nhotseat: ")
	switch struck := fault.Kind != "" && len(calls) > fault.At; {
	case struck && fault.Kind == faulttest.Kill:
		equal(u.T, "the status of a killed process", status, -1)
	case status == 0:
	case !struck || status != 1 || strings.Count(message, "\n") != 1 || !causes.MatchString(message):
		u.Errorf("%q exited with %d after %v:\n%s", args, status, fault, &p.stderr)
	}
	return p.stdout.String(), status == 0, calls
}

// files describes all that a user has, but for locks, which are empty and stay by design.
func (u *user) files() map[string]string {
	all := map[string]string{}
	must(u.T, fs.WalkDir(os.DirFS(u.dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch extension := filepath.Ext(path); {
		case err != nil || entry.IsDir() || extension == ".lock":
		case entry.Name() == "record.json" || extension == ".db": // these hold times and paths
			all[path] = "present"
		default:
			all[path] = u.digest(path)
		}
		return err
	}))
	return all
}

func (u *user) digest(name string) string {
	data, err := os.ReadFile(u.path(name))
	if err != nil {
		return "unreadable"
	}
	return fmt.Sprintf("%d bytes, %.6x", len(data), sha256.Sum256(data))
}

func difference(got, want map[string]string) (lines string) {
	both := maps.Clone(got)
	maps.Copy(both, want)
	for _, path := range slices.Sorted(maps.Keys(both)) {
		if got[path] != want[path] {
			lines += fmt.Sprintf("%s: %s, want %s\n", path, cmp.Or(got[path], "absent"), cmp.Or(want[path], "absent"))
		}
	}
	return lines
}
