package terminal

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"sync"
	"time"
)

// NewLogger returns a logger for people to read: one line a record, with the message first and then its attributes.
func NewLogger(w io.Writer, level slog.Level, timestamps bool) *slog.Logger {
	out := &logOutput{w: w, timestamps: timestamps}
	attributes := slog.NewTextHandler(&out.attributes, &slog.HandlerOptions{
		Level: level,
		ReplaceAttr: func(groups []string, a slog.Attr) slog.Attr {
			if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
				return slog.Attr{}
			}
			return a
		},
	})
	return slog.New(logHandler{attributes, out})
}

type logOutput struct {
	w          io.Writer
	timestamps bool

	mu         sync.Mutex
	attributes bytes.Buffer
}

// A logHandler leaves the formatting and quoting of attributes to the handler that it embeds.
type logHandler struct {
	slog.Handler
	out *logOutput
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	h.out.mu.Lock()
	defer h.out.mu.Unlock()
	h.out.attributes.Reset()
	if err := h.Handler.Handle(ctx, r); err != nil {
		return err
	}
	var line []byte
	if h.out.timestamps {
		line = r.Time.AppendFormat(line, time.DateTime+" ")
	}
	switch {
	case r.Level >= slog.LevelError:
		line = append(line, "error: "...)
	case r.Level >= slog.LevelWarn:
		line = append(line, "warning: "...)
	}
	line = append(line, Line(r.Message)...)
	if h.out.attributes.Len() > len("\n") {
		line = append(line, ' ')
	}
	_, err := h.out.w.Write(append(line, h.out.attributes.Bytes()...))
	return err
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Handler.WithAttrs(attrs), h.out}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Handler.WithGroup(name), h.out}
}
