package spec

import (
	"errors"
	"math"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// A List is items with commas between them. YAML may also give it as a sequence,
// or as a mapping of names to expressions.
type List string

// Split returns the items of a list of plain names.
func (l List) Split() (names []string) {
	if l == "" {
		return nil
	}
	for name := range strings.SplitSeq(string(l), ",") {
		names = append(names, strings.TrimSpace(name))
	}
	return names
}

// Types is a List whose items are NAME:TYPE.
type Types string

// A Size is a number of bytes.
type Size int64

// UnmarshalText reads a size such as 128MiB.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes == 0 || bytes > math.MaxInt64 {
		return errors.New("is not a size above zero, such as 500KiB or 2GiB")
	}
	*s = Size(bytes)
	return nil
}

// A Duration is a time.Duration that also knows whether it was given, so that an
// explicit 0 differs from the default.
type Duration struct {
	time.Duration
	given bool
}

// UnmarshalText reads a duration such as 30s or 7d.
func (d *Duration) UnmarshalText(text []byte) error {
	duration, err := expr.ParseDuration(string(text))
	if err != nil || duration < 0 {
		return errors.New("is not a duration, such as 500ms, 30s, 2h or 7d")
	}
	*d = Duration{duration, true}
	return nil
}

// ZeroAs returns the duration, or substitute for an explicit 0. It is for library
// options in which 0 means the default.
func (d Duration) ZeroAs(substitute time.Duration) time.Duration {
	if d.given && d.Duration == 0 {
		return substitute
	}
	return d.Duration
}

// A Time is a moment, in UTC unless it names a zone.
type Time struct {
	time.Time
	text string
}

// UnmarshalText reads a date, a date and a time, or a duration before now.
func (t *Time) UnmarshalText(text []byte) error {
	if ago, err := expr.ParseDuration(string(text)); err == nil && ago > 0 {
		t.Time, t.text = time.Now().Add(-ago), string(text)
		return nil
	}
	value, ok := record.Locale{}.TryTime(record.NewCell(string(text), 0))
	if !ok || value.Kind() != record.Time {
		return errors.New("is not a time, such as 2024-05-07, 2024-05-07T12:00:00+02:00, or 2h for two hours ago")
	}
	t.Time, t.text = value.Time(), value.WithText("").String()
	return nil
}

// lazyRegexp compiles an expression when it is first used, so that it costs nothing at start-up.
func lazyRegexp(source string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(source) })
}
