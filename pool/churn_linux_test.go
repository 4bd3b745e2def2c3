package pool_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hotseat/hotseat/gateway"
	"github.com/hotseat/hotseat/pool"
)

const churnModels, churnClients, churnRequests = 20, 32, 10_000

// A churn is a folder whose model i says "i.version", and an alias that moves among them.
type churn struct {
	dir      pool.Source
	versions [churnModels]atomic.Int64 // set once the file is in place
	moves    atomic.Int64              // the alias is on model moves%churnModels, or on its way to the next
}

func (c *churn) sources(moves int64) []pool.Source {
	latest := in(c.dir, fmt.Sprint("m", moves%churnModels))
	latest.ID = "latest"
	return []pool.Source{c.dir, latest}
}

func (c *churn) write(t *testing.T, model int, version int64) {
	script(t, in(c.dir, fmt.Sprint("m", model)).Path, fmt.Sprintf("%02d.%04d", model, version))
	c.versions[model].Store(version)
}

// ask checks that a reply comes from the right model, and from no version older than was in place when it was asked.
func (c *churn) ask(client *http.Client, url string, model int) error {
	name, moves := "latest", c.moves.Load()
	if model < churnModels {
		name = fmt.Sprint("m", model)
	}
	var oldest [churnModels]int64
	for i := range oldest {
		oldest[i] = c.versions[i].Load()
	}
	request := fmt.Sprintf(`{"model": %q, "messages": [{"role": "user", "content": "Who?"}]}`, name)
	response, err := client.Post(url, "application/json", strings.NewReader(request))
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	var reply struct {
		Model   string
		Choices []struct{ Message struct{ Content string } }
	}
	if json.Unmarshal(body, &reply) != nil || len(reply.Choices) != 1 || reply.Model != name {
		return fmt.Errorf("%s: %s: %s", name, response.Status, body)
	}
	var said int
	var version int64
	if _, err := fmt.Sscanf(reply.Choices[0].Message.Content, "%d.%d", &said, &version); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, body)
	}
	right := said == model
	for last := c.moves.Load() + 1; name == "latest" && moves <= last; moves++ {
		right = right || int64(said) == moves%churnModels
	}
	if !right || version < oldest[said] {
		return fmt.Errorf("%s was answered by version %d of model %d, which had reached version %d", name, version, said, oldest[said])
	}
	return nil
}

func descriptors(t *testing.T) int {
	t.Helper()
	open, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(open)
}

func TestChurnThroughTheGateway(t *testing.T) {
	c := &churn{dir: folder(t)}
	for model := range churnModels {
		c.write(t, model, 0)
	}
	budget := roomFor(t, 3, c.dir)
	goroutines, files := runtime.NumGoroutine(), descriptors(t)

	p := open(t, pool.Config{Memory: budget, Patience: 20 * time.Millisecond}, c.sources(0)...)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	g := gateway.New(p, gateway.Config{})
	served := make(chan error)
	go func() { served <- g.Serve(listener) }()
	client := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: churnClients}, Timeout: time.Minute}
	url := "http://" + listener.Addr().String() + "/v1/chat/completions"

	requests := int64(churnRequests)
	if testing.Short() {
		requests /= 5
	}
	var asked atomic.Int64
	var clients sync.WaitGroup
	progress := make(chan struct{}) // every 50 requests
	for seed := range uint64(churnClients) {
		clients.Go(func() {
			rng := rand.New(rand.NewPCG(seed, 0))
			for n := asked.Add(1); n <= requests && !t.Failed(); n = asked.Add(1) {
				if n%50 == 0 {
					progress <- struct{}{}
				}
				if err := c.ask(client, url, rng.IntN(churnModels+2)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	go func() { clients.Wait(); close(progress) }()
	rng := rand.New(rand.NewPCG(churnClients, 0))
	for range progress {
		model := rng.IntN(churnModels)
		c.write(t, model, c.versions[model].Load()+1)
		if err := p.Reload(c.sources(c.moves.Load() + 1)); err != nil {
			t.Error(err)
		}
		c.moves.Add(1)
		if s := p.Status(); s.Used > budget || s.Weights > 3*status(t, p, "m0").Size || p.Health() != nil {
			t.Errorf("got %+v and the health %v, want three models at most in %d bytes", s, p.Health(), budget)
		}
	}
	s := p.Status()
	t.Logf("%d replacements and reloads, %d loads, a peak of %d bytes of %d", c.moves.Load(), s.Loads, s.Peak, budget)
	if s.Peak > budget || s.Evictions < requests/20 {
		t.Errorf("got %+v, want many evictions and the budget kept", s)
	}
	eventually(t, "the kernel counts three mappings at most", func() bool { return mappings(t, c.dir.Path) <= 3 })

	client.CloseIdleConnections()
	must(t, g.Shutdown(context.WithoutCancel(t.Context())))
	must(t, <-served)
	p.Close()
	wantEqual(t, "bytes used", p.Status().Used, 0)
	wantEqual(t, "mappings", mappings(t, c.dir.Path), 0)
	eventually(t, "the descriptors are closed", func() bool { return descriptors(t) <= files })
	eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
}
