package gateway

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

const (
	cappedVariable = "HOTSEAT_TEST_CAPPED" // makes this program the server
	outOfTime      = "out of CPU time"
)

// A capped server is a child process whose memory and CPU time the kernel limits.
type capped struct {
	*fixture   // its client's half only
	child      *exec.Cmd
	stderr     strings.Builder
	startBytes uint64
	seconds    uint64
}

// TestCappedServer is the child's side of startCapped. It serves until its standard input closes.
func TestCappedServer(t *testing.T) {
	if os.Getenv(cappedVariable) == "" {
		return
	}
	overdue := make(chan os.Signal, 1)
	signal.Notify(overdue, unix.SIGXCPU) // which Go would ignore
	go func() {
		<-overdue
		panic(outOfTime)
	}()
	sources := []pool.Source{greeter(t), pooler(t, "mean"), coder(t, "a"), endless(t)}
	for id, template := range templatesPastALimit {
		sources = append(sources, scripted(t, id, enginetest.Script{Pieces: []string{"a"}, Template: template.source}))
	}
	fmt.Println(serve(t, sources...).addr)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startCapped starts a server that may grow by so many bytes, and spend so many seconds of CPU on each request.
//
// It limits the address space. RLIMIT_DATA lets one mapping of any size through, as Go maps its heap over a reservation.
func startCapped(t *testing.T, bytes, seconds uint64) *capped {
	c := &capped{
		fixture: &fixture{t: t, http: &http.Client{Transport: &http.Transport{}, Timeout: patience}},
		child:   exec.Command(os.Args[0], "-test.run=^TestCappedServer$"), seconds: seconds,
	}
	// Each thread takes address space for its stack and for C's heap, so the first two keep the machine's size out of it.
	c.child.Env = append(os.Environ(), "GOMAXPROCS=2", "MALLOC_ARENA_MAX=1", "TMPDIR="+t.TempDir(), cappedVariable+"=1")
	c.child.Stderr = &c.stderr
	_, inErr := c.child.StdinPipe()
	stdout, outErr := c.child.StdoutPipe()
	check(t, errors.Join(inErr, outErr))
	check(t, c.child.Start())
	t.Cleanup(c.stop)
	_, err := fmt.Fscanln(stdout, &c.addr)
	check(t, err)
	c.get("/health").is(200)

	_, c.startBytes = c.usage()
	c.limit(unix.RLIMIT_AS, c.startBytes+bytes)
	return c
}

func (c *capped) stop() {
	_ = c.child.Process.Kill()
	_ = c.child.Wait()
}

// limit sets a soft limit, which unlike a hard one can be raised again.
func (c *capped) limit(resource int, most uint64) {
	var limit unix.Rlimit
	check(c.t, unix.Prlimit(c.child.Process.Pid, resource, nil, &limit))
	limit.Cur = most
	check(c.t, unix.Prlimit(c.child.Process.Pid, resource, &limit, nil))
}

// usage returns the whole seconds of CPU that the server has used, and its address space. See proc_pid_stat(5).
func (c *capped) usage() (seconds, bytes uint64) {
	const user, system, size, ticksPerSecond = 14, 15, 23, 100
	stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", c.child.Process.Pid))
	check(c.t, err)
	fromThird := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	field := func(number int) uint64 {
		n, err := strconv.ParseUint(fromThird[number-3], 10, 64)
		check(c.t, err)
		return n
	}
	return (field(user) + field(system)) / ticksPerSecond, field(size)
}

// post returns an error with the server's last words if it does not answer.
func (c *capped) post(path, body string) (response, error) {
	used, _ := c.usage()
	c.limit(unix.RLIMIT_CPU, used+c.seconds)
	reply, err := c.http.Post("http://"+c.addr+path, "application/json", strings.NewReader(body))
	if err != nil {
		c.stop()
		return response{}, fmt.Errorf("%w; the server said: %.500s", err, c.stderr.String())
	}
	defer reply.Body.Close()
	return readAll(c.t, reply), nil
}
