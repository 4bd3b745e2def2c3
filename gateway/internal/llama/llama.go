// Package llama speaks llama-server's own routes.
package llama

import (
	"net/http"

	"github.com/hotseat/hotseat/gateway/internal/api"
)

// Errors returns llama-server's shape for failures, in which the code is the status.
func Errors() api.ErrorShape {
	return api.ErrorShape{Body: func(e *api.Error) any {
		return map[string]any{"error": map[string]any{"code": e.Status, "message": e.Message, "type": errorType(e)}}
	}}
}

func errorType(e *api.Error) string {
	switch e.Status {
	case http.StatusInternalServerError:
		return "server_error"
	case http.StatusServiceUnavailable:
		return "unavailable_error"
	default:
		return e.Type()
	}
}
