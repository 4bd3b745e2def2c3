package hub

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/gguf/testenv"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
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

// The mock's refusals and faults must mean to the official client what they mean to ours.
func TestHuggingfaceHubReadsTheMockAsWeDo(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.hub.Add("a/gated", hubtest.Repo{Files: f.files, Gated: true})
	f.hub.Add("a/private", hubtest.Repo{Files: f.files, Private: true})
	var downloads atomic.Int32
	f.hub.Intercept(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if strings.Contains(r.URL.Path, "a/busy") {
			hubtest.Throttle(w, 55)
			return
		}
		if r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/lfs/") {
			if r.Header.Del("Range"); downloads.Add(1) == 1 {
				sendPiece(w, r, next)
				panic(http.ErrAbortHandler)
			}
		}
		next.ServeHTTP(w, r)
	})
	got := f.python(`
import hashlib, re, time, huggingface_hub.constants, huggingface_hub.errors, huggingface_hub.utils
time.sleep = lambda seconds: None
hf.constants.DOWNLOAD_CHUNK_SIZE = 100
api = hf.utils._http.REPO_API_REGEX  # it knows the hub's routes only under HTTPS
hf.utils._http.REPO_API_REGEX = re.compile(api.pattern.replace("https:", "http:"), api.flags)
def refusal(call, *args, **options):
    try:
        call(*args, **options)
    except hf.errors.HfHubHTTPError as e:
        limit = hf.utils.parse_ratelimit_headers(e.response.headers)
        print(type(e).__name__, e.response.status_code, limit and (limit.reset_in_seconds, limit.window_seconds))
repo, file, token = "Acme/Tiny-GGUF", "tiny-Q4_K_M.gguf", "` + hubtest.Token + `"
print(hashlib.sha256(open(hf.hf_hub_download(repo, file), "rb").read()).hexdigest())
print([type(item).__name__ for item in hf.list_repo_tree(repo)].count("RepoFolder"), hf.list_repo_files(repo)[-1])
print(hf.model_info(repo.lower(), revision="main").id, len(hf.list_repo_files("a/private", token=token)))
refusal(hf.model_info, "a/private", revision="main")
refusal(hf.model_info, "a/absent", revision="main", token=token)
refusal(hf.model_info, repo, revision="main", token="expired")
refusal(hf.model_info, repo, revision="other")
refusal(hf.model_info, "a/busy", revision="main")
refusal(hf.hf_hub_download, "a/gated", file)
refusal(hf.hf_hub_download, repo, "absent.gguf")`)
	want := fmt.Sprintf(`%x
1 x y#/tiny.f16.GGUF
Acme/Tiny-GGUF 5
RepositoryNotFoundError 401 None
RepositoryNotFoundError 404 None
HfHubHTTPError 401 None
RevisionNotFoundError 404 None
HfHubHTTPError 429 (55, 300)
GatedRepoError 401 None
RemoteEntryNotFoundError 404 None`, sha256.Sum256(f.files[q4File]))
	if got != want {
		t.Errorf("Python printed\n%s\nwant\n%s", got, want)
	}
	f.wantDownloads("", "bytes=1000-")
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
