// Package llama speaks llama-server's own routes.
package llama

import (
	"context"
	"net/http"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/api"
)

// Errors returns llama-server's shape for failures, in which the code is the status.
func Errors() api.ErrorShape {
	return api.ErrorShape{Body: func(e *api.Error) any {
		return map[string]any{"error": map[string]any{"code": e.Status, "message": e.Message, "type": errorType(e.Status)}}
	}}
}

func errorType(status int) string {
	switch status {
	case http.StatusUnauthorized:
		return "authentication_error"
	case http.StatusForbidden:
		return "permission_error"
	case http.StatusNotFound:
		return "not_found_error"
	case http.StatusServiceUnavailable:
		return "unavailable_error"
	case http.StatusInternalServerError:
		return "server_error"
	default:
		return "invalid_request_error"
	}
}

// withModel answers with the model that the body names, unless the body has a fault.
func withModel(ctx context.Context, c *api.Call, answer func(*engine.Model) (any, error)) (any, error) {
	name := c.Body.Get("model").Text()
	if err := c.Body.Err(); err != nil {
		return nil, err
	}
	lease, err := c.Pool.Acquire(ctx, name)
	if err != nil {
		return nil, err
	}
	defer lease.Release()
	return answer(lease.Model())
}
