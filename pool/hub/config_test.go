package hub

import (
	"bytes"
	"testing"

	"github.com/hotseat/hotseat/gguf"
	"github.com/hotseat/hotseat/pool/hub/hubtest"
)

func TestConfig(t *testing.T) {
	f := newFixture(t)
	expect := func() {
		t.Helper()
		if config, err := f.Config(t.Context(), hfRepo); err != nil || !bytes.Equal(config, hubtest.Checkpoint(1)[configFile]) {
			t.Fatalf("got %q, %v", config, err)
		}
	}
	expect()
	f.wantNothingKept()
	_, err := f.Config(t.Context(), "a/absent")
	wantError(t, err, "config.json of a/absent")

	f.pull(hfRepo)
	f.hub.Requests()
	expect()
	f.wantNoRequests()
}

func TestPullQuantises(t *testing.T) {
	f := newFixture(t)
	// The checkpoint is too narrow for blocks of 256, so these are the fallbacks.
	for quant, want := range map[string]gguf.Type{"Q4_K_M": gguf.Q5_0, "q5_k_s": gguf.Q5_1, "Q3_K_M": gguf.Q4_0, "IQ4_XS": gguf.IQ4_NL} {
		if got := tensorType(t, f.pull(hfRepo+":"+quant)); got != want {
			t.Errorf("%s gives %v, want %v", quant, got, want)
		}
	}
}
