package main

import (
	"log/slog"
	"net"
	"os"
	"strings"
	"testing"

	"github.com/hotseat/hotseat/cmd/hotseat/internal/listen"
	"github.com/hotseat/hotseat/configs"
)

// boundTo stands in for a listener, as tests listen on nothing that another machine could reach.
type boundTo struct {
	net.Listener
	ip string
}

func (b boundTo) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(b.ip), Port: 8080} }

func TestOnlyAReachableGatewayWithNoKeysMakesOne(t *testing.T) {
	for _, c := range []struct {
		ip       string
		settings configs.Server
		makes    bool
	}{
		{"127.0.0.1", configs.Server{}, false},
		{"::1", configs.Server{}, false},
		{"0.0.0.0", configs.Server{NoAuth: true}, false},
		{"0.0.0.0", configs.Server{APIKeys: []configs.Key{"k"}}, false},
		{"0.0.0.0", configs.Server{}, true},
		{"::", configs.Server{}, true},
		{"192.0.2.1", configs.Server{}, true},
	} {
		home, local := t.TempDir(), (&listen.Listener{Listener: boundTo{ip: c.ip}}).Local()
		var printed strings.Builder
		log := slog.New(slog.NewTextHandler(&printed, nil))
		first, err1 := accessRules(c.settings, local, home, &printed, log)
		again, err2 := accessRules(c.settings, local, home, &printed, log)
		files, _ := os.ReadDir(home)
		if err1 != nil || err2 != nil || (first.RemoteKey != "") != c.makes || (len(files) > 0) != c.makes || first.NoAuth != c.settings.NoAuth {
			t.Errorf("%+v gave %+v, %v, %v and the files %v", c, first, err1, err2, files)
		}
		if c.makes && (again.RemoteKey != first.RemoteKey || strings.Count(printed.String(), first.RemoteKey) != 1) {
			t.Errorf("%s: two starts had the keys %q and %q, and printed:\n%s", c.ip, first.RemoteKey, again.RemoteKey, &printed)
		}
	}
}
