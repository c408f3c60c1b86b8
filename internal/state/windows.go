// Package state decides which event-time windows a record is in, and when they
// close. Package operators and the command's steps share it, and each keeps the
// windows' contents itself. Times are Unix nanoseconds.
package state

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"time"
)

const (
	// defaultIdle is how long a stream must be quiet, unless its lateness is longer.
	defaultIdle = time.Minute
	// maxOverlap limits the windows that one record is in.
	maxOverlap = 10_000
	// maxSpan limits durations, so that adding two to a valid time cannot overflow.
	maxSpan = 20 * 365 * 24 * time.Hour
)

// The times that records may have.
var (
	earliest = time.Date(1720, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
	latest   = time.Date(2220, 1, 1, 0, 0, 0, 0, time.UTC).UnixNano()
)

// Nanos converts a time. One that does not fit becomes one that Admit refuses.
func Nanos(t time.Time) int64 {
	switch seconds := t.Unix(); {
	case seconds < earliest/1e9:
		return math.MinInt64
	case seconds > latest/1e9:
		return math.MaxInt64
	}
	return t.UnixNano()
}

// Time is the inverse of Nanos, in UTC.
func Time(nanos int64) time.Time { return time.Unix(0, nanos).UTC() }

// Windows are half-open spans of Size. One starts every Slide, counted from 1970.
type Windows struct {
	// Slide is Size by default, which makes the windows tumble.
	Size, Slide time.Duration
	// Lateness is how far event time stays behind the newest record.
	Lateness time.Duration
	// Idle is how long a stream that has caught up must be quiet before its
	// last windows close.
	Idle time.Duration
}

// Check returns what NewClock would find wrong with the windows.
func (w Windows) Check() error {
	_, err := w.withDefaults()
	return err
}

func (w Windows) withDefaults() (Windows, error) {
	w.Slide = cmp.Or(w.Slide, w.Size)
	w.Idle = cmp.Or(w.Idle, max(defaultIdle, w.Lateness))
	switch {
	case w.Size <= 0 || w.Slide <= 0:
		return w, errors.New("a window's size and slide must be more than zero")
	case w.Lateness < 0 || w.Idle < 0:
		return w, errors.New("a window's lateness and idle time must not be negative")
	case max(w.Size, w.Lateness, w.Idle) > maxSpan:
		return w, errors.New("a window's size, lateness and idle time must be at most 20 years")
	case w.Slide > w.Size:
		return w, fmt.Errorf("a slide of %v would leave gaps between windows of %v: make it no longer than they are", w.Slide, w.Size)
	case w.Size/w.Slide > maxOverlap:
		return w, fmt.Errorf("each record would be in more than %d windows: make the slide longer than %v", maxOverlap, w.Slide)
	}
	return w, nil
}

// Starts returns the starts of the first and the last window that hold t.
// The others are Slide apart between them.
func (w Windows) Starts(t int64) (first, last int64) {
	last = w.lastStart(t)
	if w.Slide == w.Size {
		return last, last
	}
	return w.lastStart(t-int64(w.Size)) + int64(w.Slide), last
}

// End returns the end of the window with this start.
func (w Windows) End(start int64) int64 { return start + int64(w.Size) }

func (w Windows) lastStart(t int64) int64 {
	past := t % int64(w.Slide)
	if past < 0 {
		past += int64(w.Slide)
	}
	return t - past
}
