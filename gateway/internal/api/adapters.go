package api

import (
	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// MaxAdapters is the most entries that a request's "lora" may have.
const MaxAdapters = 1 << 12

// readAdapters reads llama-server's [{"id": 0, "scale": 0.5}]. Whether the model has those is for the engine to say.
func readAdapters(v field.Value) (scales []engine.AdapterScale) {
	for _, item := range v.Items(MaxAdapters) {
		entry := item.Object()
		id, scale := entry.Get("id").Int(), entry.Get("scale").Float()
		if id == nil || scale == nil {
			item.Fail(`must have an id and a scale, as in {"id": 0, "scale": 1}`)
			break
		}
		scales = append(scales, engine.AdapterScale{ID: *id, Scale: *scale})
	}
	return scales
}
