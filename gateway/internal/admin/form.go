package admin

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hotseat/hotseat/auth"
	"github.com/hotseat/hotseat/gateway/internal/api"
	"github.com/hotseat/hotseat/gateway/internal/field"
)

// A form says what to do with each field that a body may have. A null sets a field's default.
type form map[string]func(field.Value)

// read refuses an unknown field, unlike the other dialects: a misspelt limit would make a key that has none.
func (f form) read(body field.Object) error {
	for name, value := range body.Members(field.MaxMembers) {
		if set := f[name]; set != nil {
			set(value)
		} else {
			value.Fail("is not a field of this request: use %s", strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
	}
	return body.Err()
}

func limitsForm(l *auth.Limits) form {
	limit := func(into *int64) func(field.Value) {
		return func(v field.Value) { *into = int64(api.Or(v.Int(), 0)) }
	}
	return form{
		"rpm": limit(&l.RPM), "tpm": limit(&l.TPM), "concurrency": limit(&l.Concurrency),
		"daily_tokens": limit(&l.DailyTokens), "monthly_tokens": limit(&l.MonthlyTokens),
		"models": func(v field.Value) {
			l.Models = nil
			for _, pattern := range v.Items(field.MaxMembers) {
				l.Models = append(l.Models, pattern.RequiredText())
			}
		},
	}
}

func termsForm(t *auth.Terms) form {
	f := limitsForm(&t.Limits)
	f["name"] = func(v field.Value) { t.Name = v.Text() }
	f["expires"] = func(v field.Value) {
		var err error
		t.Expires, err = auth.ParseExpiry(v.Text(), time.Now())
		if invalid, ok := errors.AsType[*auth.InvalidError](err); ok {
			v.Fail("%s", invalid.Problem)
		}
	}
	return f
}
