// Package state is what stateful steps share, in package operators and in the command:
// the clock of event time, the windows and sessions that a record is in, the schedule by
// which results are written, and the archive that keeps them for late records. Each kind
// of step keeps the contents itself. Times are Unix nanoseconds.
package state

import (
	"errors"
	"math"
	"time"
)

// Never is the time before any record.
const Never = math.MinInt64

// maxSpan limits durations, so that adding two to a valid time cannot overflow.
const maxSpan = 20 * 365 * 24 * time.Hour

// The times that records may have.
var (
	earliest = time.Date(1720, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	latest   = time.Date(2220, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
)

// ErrLate is the cause of a record that came too late to change its results.
var ErrLate = errors.New("late record")

var errRange = errors.New("the record's time is not between the years 1720 and 2220")

// CheckTime returns an error for a time that no record may have.
func CheckTime(t int64) error {
	if t < earliest || t >= latest {
		return errRange
	}
	return nil
}

// Nanos converts a time. One that does not fit becomes one that CheckTime refuses.
func Nanos(t time.Time) int64 {
	switch seconds := t.Unix(); {
	case seconds < earliest/1e9:
		return math.MinInt64
	case seconds > latest/1e9:
		return math.MaxInt64
	}
	return t.UnixNano()
}

// FromMicros is Nanos for microseconds since 1970.
func FromMicros(micros int64) int64 {
	return min(max(micros, math.MinInt64/1000), math.MaxInt64/1000) * 1e3
}

// Clamp returns the nearest time that a record may have.
func Clamp(t int64) int64 { return min(max(t, earliest), latest-1) }

// Time is the inverse of Nanos, in UTC.
func Time(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

func shown(nanos int64) string { return Time(nanos).Format(time.RFC3339Nano) }

// A Span is the times from Start up to, but not including, End.
type Span struct{ Start, End int64 }

// Overlaps reports whether some time is in both spans.
func (s Span) Overlaps(other Span) bool { return s.Start < other.End && other.Start < s.End }

// Union returns the shortest span that covers both.
func (s Span) Union(other Span) Span { return Span{min(s.Start, other.Start), max(s.End, other.End)} }

// minus returns t less a duration, but no earlier than any record. Never stays as it is.
func minus(t int64, d time.Duration) int64 {
	if t == Never {
		return Never
	}
	return max(t-int64(d), earliest)
}

func floorDiv(a, b int64) int64 {
	if a%b < 0 {
		return a/b - 1
	}
	return a / b
}
