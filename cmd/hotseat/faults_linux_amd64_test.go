package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hotseat/hotseat/auth"
	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/internal/faulttest"
	"github.com/hotseat/hotseat/pool/hub"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

// slim is the least model that is worth caching or quantising.
func slim(t *testing.T) string {
	u, shape := newUser(t), enginetest.Tiny
	shape.Layers = 1
	must(t, enginetest.WriteRandom(u.path("m.gguf"), enginetest.Random{Shape: shape, Quant: "f16", Seed: 1}))
	return u.path("m.gguf")
}

// wantDurable requires what lets a file outlast a power cut: it is synced before it gets its name, and its folder after.
func wantDurable(t *testing.T, calls []faulttest.Call) {
	t.Helper()
	unsynced, unsettled := map[string]bool{}, ""
	for _, c := range calls {
		switch c.Name {
		case "write":
			unsynced[c.Path] = true
		case "sync":
			if delete(unsynced, c.Path); c.Path == filepath.Dir(unsettled) {
				unsettled = ""
			}
		case "rename":
			if unsettled = c.Path; unsynced[c.Path] {
				t.Errorf("%s is renamed before it is synced", c.Path)
			}
		}
	}
	equal(t, "the last file renamed, whose folder is not synced", unsettled, "")
}

// replacing is the trial of a command that writes out.gguf over an older one.
func replacing(t *testing.T, line string, inputs func(*user)) trial {
	const old = "the older file"
	reference := newUser(t)
	inputs(reference)
	reference.run(words(line)...)
	whole := reference.read("out.gguf")
	return trial{
		sample: 4,
		prepare: func(u *user) {
			inputs(u)
			u.save("out.gguf", old)
		},
		attempt: func(u *user, fault faulttest.Fault) []faulttest.Call {
			_, succeeded, calls := u.suffer(fault, words(line)...)
			if got := u.read("out.gguf"); got != whole && (succeeded || got != old) {
				u.Errorf("succeeded: %t, and the output has %d bytes of %d", succeeded, len(got), len(whole))
			}
			hidden, _ := filepath.Glob(u.path(".*"))
			if len(hidden) > 1 || len(hidden) == 1 && fault.Kind != faulttest.Kill {
				u.Errorf("left over: %q", hidden)
			}
			if fault.Kind == "" {
				wantDurable(t, calls)
			}
			return calls
		},
		finish: func(u *user) { u.run(words(line)...) },
	}
}

func TestFaultsInConvert(t *testing.T) {
	t.Parallel()
	checkpoint := hubtest.Checkpoint(2)
	replacing(t, "convert model -o out.gguf", func(u *user) {
		for name, data := range checkpoint {
			u.save("model/"+name, string(data))
		}
	}).run(t)
}

func TestFaultsInQuantize(t *testing.T) {
	t.Parallel()
	model := slim(t)
	replacing(t, "quantize in.gguf out.gguf q8_0", func(u *user) { must(u.T, os.Link(model, u.path("in.gguf"))) }).run(t)
}

// client is what the user's commands use.
func (u *user) client(mock *hubtest.Hub) *hub.Client {
	return &hub.Client{Endpoint: mock.URL, Cache: u.path("hf/hub"), Home: u.path("state")}
}

func (u *user) online(mock *hubtest.Hub) {
	u.env = append(u.env, "HF_HUB_OFFLINE=", "HF_ENDPOINT="+mock.URL)
}

func (u *user) pull(c *hub.Client, name string) (contents string) {
	u.Helper()
	m, err := c.Pull(u.Context(), name, nil)
	must(u.T, err)
	data, err := os.ReadFile(m.Path)
	must(u.T, err)
	return string(data)
}

// listed requires that the models on a user's machine are whole, and counts them.
func (u *user) listed(c *hub.Client, whole string) int {
	u.Helper()
	models, err := c.List()
	must(u.T, err)
	for _, m := range models {
		if data, _ := os.ReadFile(m.Path); string(data) != whole {
			u.Errorf("%s is listed with %d bytes of %d", m.Name, len(data), len(whole))
		}
	}
	return len(models)
}

func scriptedRepo(t *testing.T) hubtest.Repo {
	u := newUser(t)
	u.scripted("m.gguf", "hi")
	return hubtest.Repo{Files: map[string][]byte{"m-Q4_K_M.gguf": []byte(u.read("m.gguf"))}}
}

func TestFaultsInPull(t *testing.T) {
	t.Parallel()
	mock := hubtest.New(t)
	for name, repo := range map[string]hubtest.Repo{"a/gguf": scriptedRepo(t), "a/safetensors": {Files: hubtest.Checkpoint(1)}} {
		mock.Add(name, repo)
		reference := newUser(t)
		whole := reference.pull(reference.client(mock), name)
		t.Run(filepath.Base(name), trial{
			sample:  4,
			always:  `^kill.* rename main`,
			prepare: func(u *user) { u.online(mock) },
			attempt: func(u *user, fault faulttest.Fault) []faulttest.Call {
				_, succeeded, calls := u.suffer(fault, "pull", name)
				if u.listed(u.client(mock), whole) == 0 && succeeded {
					u.Error("the model was pulled, and is not listed")
				}
				if fault.Kind == "" {
					wantDurable(t, calls)
				}
				return calls
			},
			// The model is still hotseat's own, so that removing it leaves nothing.
			finish: func(u *user) {
				c := u.client(mock)
				equal(u.T, "the model is whole", u.pull(c, name) == whole, true)
				commit, _ := os.ReadFile(u.path("hf/hub/models--a--" + filepath.Base(name) + "/refs/main"))
				equal(u.T, "the reference by which other tools find it", string(commit), repo.Commit())
				for path := range u.files() {
					if strings.Contains(filepath.Base(path), "hotseat") || filepath.Ext(path) == ".tmp" {
						u.Errorf("left over: %s", path)
					}
				}
				must(u.T, c.Remove(name))
				equal(u.T, "what removing it leaves", difference(u.files(), nil), "")
			},
		}.run)
	}
}

// Another tool's snapshot of a later commit shares the weights that hotseat fetched.
func TestFaultsInRemove(t *testing.T) {
	t.Parallel()
	const name = "a/gguf"
	mock, repo := hubtest.New(t), scriptedRepo(t)
	mock.Add(name, repo)
	whole, theirs := string(repo.Files["m-Q4_K_M.gguf"]), "hf/hub/models--a--gguf/snapshots/"+strings.Repeat("0", 40)+"/m-Q4_K_M.gguf"
	recorded := func(u *user) bool { return u.files()["state/models/a--gguf/record.json"] != "" }
	trial{
		sample: 3,
		always: `^fail.* (readlink |list snapshots|remove X)`,
		prepare: func(u *user) {
			m, err := u.client(mock).Pull(u.Context(), name, nil)
			must(u.T, err)
			blob, err := os.Readlink(m.Path)
			must(u.T, err, os.Mkdir(filepath.Dir(u.path(theirs)), 0o700), os.Symlink(blob, u.path(theirs)))
		},
		attempt: func(u *user, fault faulttest.Fault) (calls []faulttest.Call) {
			if recorded(u) {
				_, _, calls = u.suffer(fault, "rm", name)
			}
			equal(u.T, "the other tool's model is whole", u.read(theirs) == whole, true)
			u.listed(u.client(mock), whole)
			return calls
		},
		finish: func(u *user) {
			if recorded(u) {
				must(u.T, u.client(mock).Remove(name))
			}
		},
	}.run(t)
}

// authority lends the user's database.
func (u *user) authority(use func(*auth.Authority)) {
	a, err := auth.Open(auth.Config{Database: u.path("state/hotseat.db")})
	must(u.T, err)
	use(a)
	must(u.T, a.Close())
}

// keyStatuses gives the status of each key by the end of its secret.
func (u *user) keyStatuses() map[string]string {
	statuses := map[string]string{}
	u.authority(func(a *auth.Authority) {
		keys, err := a.Keys(u.Context(), "")
		must(u.T, err)
		for _, k := range keys {
			statuses[endOf(k.Hint)] = k.Status(time.Now())
		}
	})
	return statuses
}

func endOf(secret string) string { return secret[len(secret)-4:] }

func TestFaultsInKeyChanges(t *testing.T) {
	t.Parallel()
	create := func(u *user) (secret string) {
		u.authority(func(a *auth.Authority) {
			var err error
			_, secret, err = a.CreateKey(u.Context(), "acme", auth.User, auth.Terms{})
			must(u.T, err)
		})
		return secret
	}
	finish := func(u *user) {
		secret := endOf(create(u))
		equal(u.T, "a new key's status", u.keyStatuses()[secret], "active")
	}
	var acknowledged map[string]string // since the last prepare
	wantKept := func(u *user) {
		statuses := u.keyStatuses()
		for end, want := range acknowledged {
			equal(u.T, "the status of the key that ends in "+end, statuses[end], want)
		}
	}
	t.Run("the first key", trial{
		sample: 5, finish: finish, always: `^fail.* write \.hotseat.*X$`,
		prepare: func(*user) { acknowledged = map[string]string{} },
		attempt: func(u *user, fault faulttest.Fault) []faulttest.Call {
			secret, _, calls := u.suffer(fault, words("keys create --tenant acme")...)
			if secret != "" {
				acknowledged[endOf(strings.TrimSpace(secret))] = "active"
			}
			wantKept(u)
			return calls
		},
	}.run)
	var doomed string
	t.Run("a revocation", trial{
		sample: 4, finish: finish,
		prepare: func(u *user) { acknowledged, doomed = map[string]string{endOf(create(u)): "active"}, create(u) },
		attempt: func(u *user, fault faulttest.Fault) []faulttest.Call {
			_, succeeded, calls := u.suffer(fault, "keys", "revoke", doomed)
			if succeeded {
				acknowledged[endOf(doomed)] = "revoked"
			}
			wantKept(u)
			return calls
		},
	}.run)
}

// The folder begins with the first page of the prompt, so that the server both reads and writes.
func TestFaultsInTheDiskCache(t *testing.T) {
	t.Parallel()
	const whole, begun = 70, 40
	args := []string{"serve", slim(t), "--cache-dir", "kv", "--port", "0", "-t", "1", "--spec-type", "none"}
	// ask returns nothing if the server is killed meanwhile.
	ask := func(s *server, tokens int) (choices string, cached int) {
		request := fmt.Sprintf(`{"prompt":[%s300],"max_tokens":1,"seed":1,"logprobs":2}`, strings.Repeat("300,", tokens-1))
		response, err := s.client.Post(s.url+"/v1/completions", "application/json", strings.NewReader(request))
		if err != nil {
			return "", 0
		}
		defer response.Body.Close()
		equal(s.T, "status", response.StatusCode, http.StatusOK)
		var reply struct {
			Choices json.RawMessage
			Timings struct {
				Cached int `json:"cache_n"`
			}
		}
		_ = json.NewDecoder(response.Body).Decode(&reply)
		return string(reply.Choices), reply.Timings.Cached
	}
	visit := func(u *user, tokens int) (choices string, cached int) {
		s := u.start(u.command(args...)).server()
		choices, cached = ask(s, tokens)
		s.signal(syscall.SIGTERM)
		equal(u.T, "exit status", s.wait(), 0)
		return choices, cached
	}
	cold, _ := visit(newUser(t), whole)
	contains(t, cold, "token_logprobs")
	seed := newUser(t)
	visit(seed, begun)

	trial{
		sample: 2,
		prepare: func(u *user) {
			must(u.T, os.CopyFS(u.path("kv"), os.DirFS(seed.path("kv"))), os.Chmod(u.path("kv/hotseat-kv"), 0o700))
		},
		attempt: func(u *user, fault faulttest.Fault) []faulttest.Call {
			p, watch := u.under(fault, "kv", args...)
			choices, cached := ask(p.server(), whole)
			if fault.Kind == "" {
				equal(t, "tokens read from the disk", cached, begun)
			}
			_ = p.cmd.Process.Signal(syscall.SIGTERM) // unless it has been killed
			if status := p.wait(); fault.Kind != faulttest.Kill || choices != "" {
				equal(u.T, "the reply", choices, cold)
				equal(u.T, "it ended well, or was killed", status == 0 || status == -1 && fault.Kind == faulttest.Kill, true)
			}
			return watch.Calls(u.T)
		},
		finish: func(u *user) {
			// Temporary files are taken for abandoned by their age, and go at the next write.
			for path := range u.files() {
				if long := time.Now().Add(-time.Hour); filepath.Ext(path) == ".tmp" {
					must(u.T, os.Chtimes(u.path(path), long, long))
				}
			}
			choices, _ := visit(u, whole)
			equal(u.T, "the reply from what was left", choices, cold)
			// A short page may stay beside the one that outgrew it. It is sound, and is evicted in its turn.
			for path := range seed.files() {
				os.Remove(u.path(path))
			}
		},
	}.run(t)
}
