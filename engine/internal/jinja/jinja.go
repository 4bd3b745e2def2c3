// Package jinja interprets chat templates as Python's Jinja does when transformers sets it up: sandboxed and
// immutable, with trim_blocks, lstrip_blocks and loop controls.
//
// It differs from other interpreters in two ways. Every byte of a string remembers whether it came from the template
// or from the caller (see [Text]), and a rendering runs under [Limits], since a template is a stranger's program.
//
// Inside the package a failure unwinds as a panic, which the exported functions turn back into an error.
package jinja

import (
	"fmt"
	"maps"
	"time"
)

// A Template is a parsed template. It is safe for concurrent use.
type Template struct {
	body []statement
}

// Parse parses a template. A byte order mark is ignored, and any line ending counts as "\n".
func Parse(source string) (t *Template, err error) {
	var line int
	defer catch(&err, &line)
	if len(source) > MaxSource {
		return nil, fmt.Errorf("the template has %d bytes, and the limit is %d", len(source), MaxSource)
	}
	p := parser{tokens: lex(source, &line), line: &line}
	body, _ := p.body()
	return &Template{body: body}, nil
}

// Options are the settings of one rendering.
type Options struct {
	Limits Limits
	Now    time.Time       // what strftime_now formats
	Done   <-chan struct{} // closing it fails the rendering within a moment
}

// Render runs the template. It does not change the variables. The error is a [*Raised] or an [*Error].
func (t *Template) Render(variables map[string]Value, o Options) (text Text, err error) {
	r := &renderer{left: o.Limits, now: o.Now, done: o.Done, pollAt: o.Limits.Steps}
	defer catch(&err, &r.line)
	text, _ = r.capture(t.body, &scope{variables: maps.Clone(variables)})
	return text, nil
}

// An Error is a fault in a template's syntax, or one met while running it.
type Error struct {
	Line       int
	Message    string
	OverBudget bool // it ran out of steps, bytes or depth
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// Raised is the template's own refusal: a call of raise_exception.
type Raised struct {
	Line    int
	Message string
}

func (e *Raised) Error() string { return fmt.Sprintf("line %d: %s", e.Line, e.Message) }

// fail abandons the parse or the rendering. Its arguments should name types and not quote values, which may be a
// user's text. It returns a Value only so that it can end a function.
func fail(format string, args ...any) Value {
	panic(&Error{Message: fmt.Sprintf(format, args...)})
}

// catch, deferred, turns a failure into an error at the line that was reached.
func catch(err *error, line *int) {
	switch cause := recover().(type) {
	case nil:
	case *Error:
		cause.Line, *err = *line, cause
	case *Raised:
		cause.Line, *err = *line, cause
	default: // a bug here must cost one request and not the server
		*err = &Error{Line: *line, Message: fmt.Sprint("internal error: ", cause)}
	}
}
