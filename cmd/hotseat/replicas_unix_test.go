//go:build unix

package main_test

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/hotseat/hotseat/auth"
	"github.com/hotseat/hotseat/auth/authtest"
	"github.com/hotseat/hotseat/engine/enginetest"
)

// A cluster is two replicas that share PostgreSQL, behind nginx with the example configuration.
type cluster struct {
	*user
	ports    [3]string // of the replicas, and of nginx
	replicas [2]*server
	client   *http.Client

	mu      sync.Mutex
	replies auth.Tally     // the sum of the replies' usage
	byName  map[string]int // how many each replica gave
}

func newCluster(t *testing.T) *cluster {
	c := &cluster{user: newUser(t), client: &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 16}, Timeout: patience}, byName: map[string]int{}}
	c.env = append(c.env, "HOTSEAT_DATABASE="+authtest.Postgres(t))
	var held []net.Listener
	for i := range c.ports {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		_, c.ports[i], _ = net.SplitHostPort(l.Addr().String())
		held = append(held, l)
	}
	for i := range c.replicas { // each has a model of the same id that says its name
		c.script(fmt.Sprint(i, "/m.gguf"), enginetest.Script{Pieces: []string{fmt.Sprint("replica", i, " ")}, Loop: true})
		must(t, held[i].Close())
		c.startReplica(i)
	}
	must(t, held[2].Close())
	c.startNginx()
	return c
}

func (c *cluster) startReplica(i int) {
	p := c.start(c.command("serve", fmt.Sprint(i, "/m.gguf"), "-t", "1", "--port", c.ports[i]))
	p.await(&p.stderr, "listening on", 1)
	c.replicas[i] = p.at("http://127.0.0.1:" + c.ports[i])
}

func (c *cluster) stopReplica(i int) {
	must(c.T, c.replicas[i].cmd.Process.Signal(syscall.SIGTERM))
	equal(c.T, "a replica's exit status", c.replicas[i].wait(), 0)
}

func (c *cluster) startNginx() {
	example, err := os.ReadFile("../../configs/nginx.conf")
	must(c.T, err)
	site := strings.NewReplacer(":8081", ":"+c.ports[0], ":8082", ":"+c.ports[1], ":8080", ":"+c.ports[2]).Replace(string(example))
	c.save("nginx.conf", `daemon off; master_process off; pid nginx.pid; events {}
		http { access_log off; client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
		`+site+"}")
	p := c.start(exec.CommandContext(c.Context(), "nginx", "-p", c.dir, "-c", "nginx.conf", "-e", "stderr"))
	eventually(c.T, "nginx", func() bool {
		select {
		case <-p.ended:
			c.Fatalf("nginx ended: %s", &p.stderr)
		default:
		}
		conn, err := net.Dial("tcp", "127.0.0.1:"+c.ports[2])
		return err == nil && conn.Close() == nil
	})
}

// complete sends a request through nginx, adds up its reply, and returns its status and the replica that gave it.
func (c *cluster) complete(key, conversation string, stream bool) (status int, replica string) {
	body := fmt.Sprintf(`{"prompt":%q,"max_tokens":20,"stream":%v,"stream_options":{"include_usage":true}}`, strings.Repeat("x", 40), stream)
	request, _ := http.NewRequest(http.MethodPost, "http://127.0.0.1:"+c.ports[2]+"/v1/completions", strings.NewReader(body))
	request.Header.Set("Authorization", "Bearer "+key)
	request.Header.Set("X-Conversation-Id", conversation)
	response, err := c.client.Do(request)
	if err != nil {
		c.Error(err)
		return 0, ""
	}
	defer response.Body.Close()
	raw, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return response.StatusCode, ""
	}
	text := strings.TrimSuffix(string(raw), "\n\ndata: [DONE]\n\n")
	usage := gjson.Get(text[strings.LastIndex(text, `{"id":`):], "usage")
	if err != nil || !usage.IsObject() {
		c.Errorf("a reply was cut short: %v: %s", err, raw)
		return 0, ""
	}
	replica = text[strings.Index(text, "replica"):][:len("replica0")]

	c.mu.Lock()
	defer c.mu.Unlock()
	c.byName[replica]++
	c.replies.Requests++
	c.replies.PromptTokens += usage.Get("prompt_tokens").Int()
	c.replies.CachedTokens += usage.Get("prompt_tokens_details.cached_tokens").Int()
	c.replies.GeneratedTokens += usage.Get("completion_tokens").Int()
	return http.StatusOK, replica
}

// load has eight clients send requests for as long as more says, given the last status. It returns a wait for their end.
func (c *cluster) load(key string, more func(status int) bool) (wait func()) {
	var clients sync.WaitGroup
	for client := range 8 {
		clients.Go(func() {
			for n := 0; ; n++ {
				if status, _ := c.complete(key, fmt.Sprint(client, "-", n), n%2 == 0); !more(status) {
					return
				}
			}
		})
	}
	return clients.Wait
}

// awaitBoth waits until each replica has given ten more replies.
func (c *cluster) awaitBoth() {
	c.mu.Lock()
	clear(c.byName)
	c.mu.Unlock()
	eventually(c.T, "both replicas to serve", func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		return c.Failed() || c.byName["replica0"] >= 10 && c.byName["replica1"] >= 10
	})
}

func TestReplicasBehindNginx(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	status, _ := c.complete("", "", false)
	equal(t, "with no keys, a caller through the proxy", status, 403)

	// One budget between them.
	const budget, prompt = 6000, 40
	c.load(c.key(fmt.Sprint("--tenant capped --monthly-tokens ", budget)), func(status int) bool {
		if status != 200 {
			equal(t, "the refusal", status, 429)
		}
		return status == 200
	})()
	if spent := c.replies.PromptTokens + c.replies.GeneratedTokens; spent > budget || spent < budget-prompt || len(c.byName) != 2 {
		t.Errorf("%v served %d tokens of a budget of %d", c.byName, spent, budget)
	}

	// A conversation stays where its cache is.
	key := c.key("--tenant acme --rpm 1000000 --tpm 100000000 --concurrency 100 --monthly-tokens 100000000")
	for conversation := range 8 {
		_, first := c.complete(key, fmt.Sprint(conversation), false)
		_, second := c.complete(key, fmt.Sprint(conversation), false)
		equal(t, "the second turn's replica", second, first)
	}

	// A rolling restart fails no request.
	var over atomic.Bool
	wait := c.load(key, func(status int) bool {
		equal(t, "a status during the restart", status, 200)
		return status == 200 && !over.Load()
	})
	for i := range c.replicas {
		c.awaitBoth()
		c.stopReplica(i)
		c.startReplica(i)
	}
	c.awaitBoth()
	over.Store(true)
	wait()

	c.stopReplica(0)
	c.stopReplica(1)
	equal(t, "the ledger", c.usage(), c.replies)
}
