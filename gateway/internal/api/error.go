package api

import (
	"errors"
	"net/http"
	"time"

	"github.com/hotseat/hotseat/engine"
	"github.com/hotseat/hotseat/gateway/internal/field"
	"github.com/hotseat/hotseat/pool"
)

// An Error is a failure before any dialect has worded it.
type Error struct {
	Status     int
	Code       string // OpenAI's, where it has one
	Field      string
	Message    string
	RetryAfter time.Duration
}

func (e *Error) Error() string { return e.Message }

// Unavailable returns a failure that may pass in a moment.
func Unavailable(message string) *Error {
	return &Error{Status: http.StatusServiceUnavailable, Code: "unavailable", Message: message, RetryAfter: time.Second}
}

// Classify gives an error its status. Clients retry 408, 409, 429 and every 5xx, so what a retry cannot cure gets none
// of those.
func Classify(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	out := &Error{Status: http.StatusBadRequest, Code: "invalid_value", Message: err.Error()}
	if e, ok := errors.AsType[*field.Error](err); ok {
		if out.Field = e.Path; e.Unsupported {
			out.Code = "unsupported_parameter"
		} else if e.Path == "" {
			out.Code = "invalid_json"
		}
	} else if e, ok := errors.AsType[*engine.RequestError](err); ok {
		out.Field = e.Field
	} else if _, ok := errors.AsType[*engine.ContextError](err); ok {
		out.Code = "context_length_exceeded"
	} else if _, ok := errors.AsType[*pool.NotFoundError](err); ok {
		out.Status, out.Code, out.Field = http.StatusNotFound, "model_not_found", "model"
	} else if e, ok := errors.AsType[*pool.BusyError](err); ok {
		out.Status, out.Code, out.RetryAfter = http.StatusServiceUnavailable, "model_busy", max(e.RetryAfter, time.Second)
	} else if _, ok := errors.AsType[*pool.LoadError](err); ok {
		out.Status, out.Code, out.Field = http.StatusBadRequest, "model_load_failed", "model"
	} else if errors.Is(err, pool.ErrClosed) || errors.Is(err, engine.ErrClosed) {
		return Unavailable(out.Message)
	} else {
		out.Status, out.Code = http.StatusInternalServerError, "internal_error"
	}
	return out
}
