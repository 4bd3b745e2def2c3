package listen

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/configs"
)

func TestUnusableKeysNameTheCause(t *testing.T) {
	for _, c := range []struct{ content, cause string }{
		{"\x30\x82\x01\x00", "convert a DER"},
		{"-----BEGIN ENCRYPTED PRIVATE KEY-----\nAAAA\n-----END ENCRYPTED PRIVATE KEY-----\n", "passphrase"},
		{"-----BEGIN EC PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\n\nAAAA\n-----END EC PRIVATE KEY-----\n", "passphrase"},
		{"", "any PEM data"},
	} {
		path := filepath.Join(t.TempDir(), "server.pem")
		if err := os.WriteFile(path, []byte(c.content), 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := loadTLS(configs.Path(path), configs.Path(path)); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%q: got %v, want a mention of %q", c.content, err, c.cause)
		}
	}
}
