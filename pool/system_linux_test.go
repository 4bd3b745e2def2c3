package pool_test

import (
	"os"
	"regexp"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotseat/hotseat/pool"
)

// kilobytes returns a field of /proc/self/status.
func kilobytes(t testing.TB, field string) int64 {
	t.Helper()
	text, err := os.ReadFile("/proc/self/status")
	must(t, err)
	n, err := strconv.ParseInt(string(regexp.MustCompile(field + `:\s*(\d+) kB`).FindSubmatch(text)[1]), 10, 64)
	must(t, err)
	return n
}

func TestOddFilesInAFolder(t *testing.T) {
	dir := folder(t, "good")
	must(t, unix.Mkfifo(in(dir, "pipe").Path, 0o600))
	must(t, os.Symlink("nowhere", in(dir, "dangling").Path))
	must(t, os.Symlink("good.gguf", in(dir, "link").Path))
	must(t, os.WriteFile(in(dir, "empty").Path, nil, 0o600))
	p := open(t, pool.Config{}, dir)
	for name, why := range map[string]string{"pipe": "a pipe", "dangling": "check the path", "empty": "empty"} {
		wantError[*pool.LoadError](t, p.Load(t.Context(), name), why)
	}
	wantAnswer(t, p, "link", "good")

	script(t, in(dir, "next").Path, "next")
	must(t, os.Symlink("next.gguf", in(dir, ".link").Path))
	must(t, os.Rename(in(dir, ".link").Path, in(dir, "link").Path))
	wantAnswer(t, p, "link", "next")
}

// With or without leave to lock memory, the model is served: locked, or with a warning.
func TestMlock(t *testing.T) {
	var limit unix.Rlimit
	must(t, unix.Getrlimit(unix.RLIMIT_MEMLOCK, &limit))
	defer func() { must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &limit)) }()
	for _, allowed := range []uint64{limit.Cur, 0} {
		must(t, unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: allowed, Max: limit.Max}))
		var log logbook
		m := in(folder(t, "m"), "m")
		m.Mlock = true
		p := open(t, pool.Config{Logger: log.logger()}, m)
		wantAnswer(t, p, "", "m")
		locked, warned := kilobytes(t, "VmLck")<<10 >= status(t, p, "").Size, log.count("ulimit -l") == 1
		if t.Logf("limit %d: locked %v, warned %v", allowed, locked, warned); locked == warned {
			t.Fail()
		}
		p.Close()
		wantEqual(t, "kB locked after closing", kilobytes(t, "VmLck"), 0)
	}
}
