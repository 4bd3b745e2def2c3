package auth

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// ParseExpiry reads when a key expires: a length of time from now such as 90d or 12h, a day (at its start, in UTC), a
// time in RFC 3339, or "never", which is nil.
func ParseExpiry(text string, now time.Time) (*time.Time, error) {
	if text == "" || text == "never" {
		return nil, nil
	}
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if t, err := time.Parse(layout, text); err == nil {
			return &t, nil
		}
	}
	if count, inDays := strings.CutSuffix(text, "d"); inDays {
		if days, err := strconv.ParseUint(count, 10, 16); err == nil {
			return new(now.UTC().AddDate(0, 0, int(days))), nil
		}
	} else if d, err := time.ParseDuration(text); err == nil {
		return new(now.Add(d)), nil
	}
	return nil, &InvalidError{"expires", fmt.Sprintf("is %.40q: give a time such as 90d, 12h, 2026-03-01 or 2026-03-01T09:30:00Z, or never", text)}
}
