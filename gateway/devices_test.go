package gateway

import (
	"strings"
	"testing"

	"github.com/hotseat/hotseat/engine/enginetest"
	"github.com/hotseat/hotseat/pool"
)

func TestAClientRetriesPastALostDevice(t *testing.T) {
	card := enginetest.NewCard("CUDA0", 64)
	f := serveWith(t, setup{pool: pool.Config{Hardware: enginetest.Cards{card}}}, greeter(t))
	const request = `{"max_tokens":9,` + sayHi + `}`
	f.post(chatPath, request).is(200)
	f.get("/v1/models/greeter").is(200, "placement", "3 of 3 layers on CUDA0")
	metrics := f.get("/metrics").is(200).body
	equal(t, "the metrics have the device", strings.Contains(metrics, `hotseat_device_memory_used_bytes{device="CUDA0",kind="models"} 9.437184e+06`), true)

	card.Lost.Store(true)
	f.post(chatPath, request).is(503, "error.code", "unavailable")
	f.post(chatPath, request).is(200, "choices.0.message.content", "Hello, world!")
	f.get("/v1/models/greeter").is(200, "placement", "CPU")
}
