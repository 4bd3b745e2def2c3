package openai

import (
	"testing"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
)

func TestATokenAllocatesNothing(t *testing.T) {
	r := newReply(api.Lease{Model: "m"}, "", "", false)
	buffer := make([]byte, 0, 1024)
	for _, translator := range []api.Translator{&chatReply{reply: r}, &textReply{reply: r}} {
		if n := testing.AllocsPerRun(100, func() { translator.AppendEvent(buffer, engine.Event{Text: " \"é\"\n"}) }); n != 0 {
			t.Errorf("%T allocates %v times for a token", translator, n)
		}
	}
}
