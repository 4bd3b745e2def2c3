package convert

import (
	"github.com/hotseat/hotseat/engine/internal/sidecar"
	"github.com/hotseat/hotseat/gguf"
)

// samplingDefaults returns the sampling settings that the model's publisher recommends, as general.sampling keys.
func samplingDefaults(dir string) ([]gguf.Entry, error) {
	var config struct {
		Temperature   *float32 `json:"temperature"`
		TopK          *int32   `json:"top_k"`
		TopP          *float32 `json:"top_p"`
		MinP          *float32 `json:"min_p"`
		RepeatPenalty *float32 `json:"repetition_penalty"`
	}
	if _, err := sidecar.ReadJSON(dir, "generation_config.json", &config); err != nil {
		return nil, err
	}
	entries := appendSetting(nil, "temp", config.Temperature)
	entries = appendSetting(entries, "top_k", config.TopK)
	entries = appendSetting(entries, "top_p", config.TopP)
	entries = appendSetting(entries, "min_p", config.MinP)
	return appendSetting(entries, "penalty_repeat", config.RepeatPenalty), nil
}

// appendSetting stores a negative value, which publishers write for "off", as zero.
func appendSetting[T int32 | float32](entries []gguf.Entry, key string, value *T) []gguf.Entry {
	if value == nil {
		return entries
	}
	return append(entries, gguf.Entry{Key: "general.sampling." + key, Value: max(*value, 0)})
}
