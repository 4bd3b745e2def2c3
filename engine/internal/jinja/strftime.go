package jinja

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// The directives of strftime, in the C locale, that are layouts of package time. The clock has no zone, like
// Python's datetime.now().
var timeLayouts = map[byte]string{
	'a': "Mon", 'A': "Monday", 'b': "Jan", 'h': "Jan", 'B': "January", 'c': time.ANSIC, 'd': "02", 'e': "_2",
	'D': "01/02/06", 'F': time.DateOnly, 'H': "15", 'I': "03", 'j': "002", 'm': "01", 'M': "04", 'p': "PM", 'P': "pm",
	'r': "03:04:05 PM", 'R': "15:04", 'S': "05", 'T': time.TimeOnly, 'x': "01/02/06", 'X': time.TimeOnly,
	'y': "06", 'Y': "2006", 'z': "", 'Z': "", 'n': "\n", 't': "\t", '%': "%",
}

func (r *renderer) strftime(format Text) Text {
	b := r.builder()
	for {
		at := r.find(format.s, "%")
		end := at + 2
		unpadded := at >= 0 && strings.HasPrefix(format.s[at:], "%-")
		if unpadded {
			end++
		}
		if at < 0 || end > len(format.s) {
			b.write(format)
			return b.text()
		}
		r.step(8)
		b.write(format.cut(0, at))
		if field, ok := timeField(r.now, format.s[end-1]); !ok {
			b.write(format.cut(at, end))
		} else if n, err := strconv.Atoi(strings.TrimSpace(field)); unpadded && err == nil {
			b.invent(strconv.Itoa(n))
		} else {
			b.invent(field)
		}
		format = format.from(end)
	}
}

func timeField(t time.Time, directive byte) (string, bool) {
	weekday := int(t.Weekday())
	sinceMonday := (weekday + 6) % 7
	year, week := t.ISOWeek()
	switch directive {
	case 'f':
		return fmt.Sprintf("%06d", t.Nanosecond()/1000), true
	case 'k':
		return fmt.Sprintf("%2d", t.Hour()), true
	case 'l':
		return fmt.Sprintf("%2s", t.Format("3")), true
	case 's':
		return strconv.FormatInt(t.Unix(), 10), true
	case 'u':
		return strconv.Itoa(sinceMonday + 1), true
	case 'w':
		return strconv.Itoa(weekday), true
	case 'G':
		return strconv.Itoa(year), true
	case 'V':
		return fmt.Sprintf("%02d", week), true
	case 'U':
		return fmt.Sprintf("%02d", (t.YearDay()+6-weekday)/7), true
	case 'W':
		return fmt.Sprintf("%02d", (t.YearDay()+6-sinceMonday)/7), true
	}
	layout, ok := timeLayouts[directive]
	return t.Format(layout), ok
}
