package llama

import (
	"context"

	"github.com/hotseat/hotseat/gateway/internal/api"
)

type adapter struct {
	ID    int     `json:"id"`
	Path  string  `json:"path"`
	Scale float64 `json:"scale"`
}

// Adapters answers /lora-adapters: those of the model that is named or the only one. It loads nothing.
func Adapters(_ context.Context, c *api.Call) (any, error) {
	model, err := c.Pool.Resolve(c.Query("model"))
	if err != nil {
		return nil, err
	}
	adapters := []adapter{}
	for id, a := range model.Adapters {
		adapters = append(adapters, adapter{id, a.Path, a.Scale})
	}
	return adapters, nil
}
