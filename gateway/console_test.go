package gateway

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/gguf/testenv"
)

func TestConsoleFilesNeedNoKeyAndItsFiguresDo(t *testing.T) {
	f := serveWith(t, setup{config: Config{APIKeys: []string{"k"}}}, greeter(t))
	for path, kind := range map[string]string{
		"/": "text/html", "/console/main.js": "text/javascript", "/console/base.css": "text/css", "/console/icon.svg": "image/svg+xml",
	} {
		header := f.get(path).is(200).header
		equal(t, path+" is "+kind, strings.HasPrefix(header.Get("Content-Type"), kind), true)
		equal(t, path+" has the policy", strings.HasPrefix(header.Get("Content-Security-Policy"), "default-src 'none'"), true)
	}
	for _, path := range []string{"/console/absent.js", "/console/package.json"} {
		f.get(path).is(404)
	}
	for _, path := range []string{"/console/status", "/console/requests"} {
		f.get(path).is(401)
		f.get(path, "Authorization: Bearer k").is(200)
	}
}

func TestConsoleInChromium(t *testing.T) {
	if testing.Short() {
		t.Skip("a browser is slow")
	}
	folder := filepath.Join("internal", "console")
	browser, err := exec.LookPath("chromium")
	if err == nil {
		_, err = os.Stat(filepath.Join(folder, "node_modules"))
	}
	if err != nil {
		testenv.Missing(t, `needs chromium, and "npm ci" in gateway/%s: %v`, folder, err)
	}
	const markup = `<img src=x onerror="alert(1)"><script>alert(2)</script>`
	mischief := saying(t, "mischief", markup[:9], markup[9:], " [link](javascript:alert(1)) **bo", "ld**\n``", "`html\n<b>code</b>")
	open := serve(t, greeter(t), mischief, endless(t))
	keyed := serveWith(t, setup{config: Config{Authority: newAuthority(t), APIKeys: []string{"sesame"}}}, greeter(t), mischief)

	node := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", filepath.Join(folder, "testdata", "drive.js"))
	node.Env = append(os.Environ(), "CHROMIUM="+browser, "OPEN=http://"+open.addr, "KEYED=http://"+keyed.addr, "ADMIN_KEY=sesame", "MARKUP="+markup)
	succeeds(t, node)
}
