package hub

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/testenv"
)

// python runs huggingface_hub on the fixture's hub and cache.
func (f *fixture) python(script string) string {
	f.t.Helper()
	cmd := exec.Command(testenv.Oracle(f.t, "python"), "-c", "import huggingface_hub as hf\n"+script)
	cmd.Env = slices.Concat(os.Environ(), f.hub.Env(f.t.TempDir()), []string{"HF_HUB_CACHE=" + f.Cache, "HF_HUB_DISABLE_TELEMETRY=1"})
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		f.t.Fatalf("%v: %s", err, &problems)
	}
	return strings.TrimSpace(string(out))
}

// The official client also works against the mock, which checks the mock.
func TestCacheIsSharedWithHuggingfaceHub(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	ours := f.pull(ggufRepo)
	f.hub.Requests()
	got := f.python(`
print(hf.hf_hub_download("Acme/Tiny-GGUF", "tiny-Q4_K_M.gguf", local_files_only=True))
hf.hf_hub_download("Acme/Tiny-GGUF", "tiny-Q4_K_M.gguf")
hf.hf_hub_download("Acme/Tiny-GGUF", "tiny-Q8_0.gguf")
hf.snapshot_download("Acme/Tiny")
print(len(hf.list_repo_files("Acme/Tiny-GGUF")))`)
	if got != ours.Path+"\n5" {
		t.Errorf("Python found %q", got)
	}
	f.wantDownloads("", "") // Q8_0 and the safetensors, but not what we had

	f.wantFile(ggufRepo+":Q8_0", "tiny-Q8_0.gguf")
	f.pull(hfRepo)
	f.wantDownloads()
	must(t, f.Remove(hfRepo))
	must(t, f.Remove(ggufRepo))
	got = f.python(`
cache = hf.scan_cache_dir()
print(cache.warnings, sorted((r.repo_id, r.nb_files, list(r.refs)) for r in cache.repos))`)
	if got != "[] [('Acme/Tiny', 5, ['main']), ('Acme/Tiny-GGUF', 1, ['main'])]" {
		t.Errorf("after removing ours, Python finds %s", got)
	}
}

// To stay cheap, this starts from a download of the weights that lacks only its last megabyte.
func TestRealHub(t *testing.T) {
	t.Parallel()
	weights, err := os.Open(filepath.Join(testenv.RealModel(t), "model.safetensors"))
	must(t, err)
	defer weights.Close()
	c := FromEnv()
	c.Cache, c.Home, c.Token = t.TempDir(), t.TempDir(), ""
	if c.Offline {
		testenv.Missing(t, "needs the hub, and HF_HUB_OFFLINE is set")
	}
	p := &puller{name: name{repo: testenv.RealModelName}, progress: silent{}}
	p.Client, err = c.settled()
	must(t, errors.Join(err, p.checkSettings()))
	l, err := p.list(t.Context())
	if errors.Is(err, ErrUnreachable) {
		testenv.Missing(t, "needs the hub: %v", err)
	}
	must(t, err)
	remote := l.files["model.safetensors"]
	path := c.folder(l.repo).partial(remote)
	must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	partial, err := os.Create(path)
	must(t, err)
	_, err = io.CopyN(partial, weights, remote.Size-1<<20)
	must(t, errors.Join(err, partial.Close()))

	m, err := c.Pull(t.Context(), testenv.RealModelName, nil)
	must(t, err)
	file, err := gguf.Open(m.Path)
	must(t, err)
	defer file.Close()
	if embedding, _ := file.Tensor("token_embd.weight"); embedding.Type != gguf.Q8_0 || !slices.Equal(embedding.Shape, []int{576, 49152}) {
		t.Errorf("the embedding is %+v", embedding)
	}
	c.Offline = true
	if again, err := c.Pull(t.Context(), testenv.RealModelName, nil); err != nil || again.Path != m.Path {
		t.Errorf("offline: %+v, %v", again, err)
	}
}
