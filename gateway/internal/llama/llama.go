// Package llama speaks llama-server's own routes.
package llama

import (
	"net/http"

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
	case http.StatusTooManyRequests:
		return "rate_limit_error"
	case http.StatusServiceUnavailable:
		return "unavailable_error"
	case http.StatusInternalServerError:
		return "server_error"
	default:
		return "invalid_request_error"
	}
}
