package state

import (
	"cmp"
	"errors"
	"fmt"
	"time"
)

const (
	// maxOverlap limits the windows that one record is in.
	maxOverlap = 10_000
	day        = 24 * time.Hour
)

// Windows are half-open spans of Size. One starts every Slide, counted from 1970, and they
// are numbered from there.
type Windows struct {
	// Slide is Size by default, which makes the windows tumble.
	Size, Slide time.Duration
	// Zone, unless nil, is the time zone whose days the windows follow, if Size and Slide
	// are whole days.
	Zone *time.Location
}

// Check returns what NewWindowClock would find wrong with the windows.
func (w Windows) Check() error {
	w = w.withDefaults()
	switch {
	case w.Size <= 0 || w.Slide <= 0:
		return errors.New("a window's size and slide must be more than zero")
	case w.Size > maxSpan:
		return errors.New("a window's size must be at most 20 years")
	case w.Slide > w.Size:
		return fmt.Errorf("a slide of %v would leave gaps between windows of %v: make it no longer than they are", w.Slide, w.Size)
	case w.Size/w.Slide > maxOverlap:
		return fmt.Errorf("each record would be in more than %d windows: make the slide longer than %v", maxOverlap, w.Slide)
	}
	return nil
}

func (w Windows) withDefaults() Windows {
	w.Slide = cmp.Or(w.Slide, w.Size)
	if w.Size%day != 0 || w.Slide%day != 0 || w.Zone == time.UTC {
		w.Zone = nil
	}
	return w
}

// Numbers returns the first and the last window that hold t.
func (w Windows) Numbers(t int64) (first, last int64) { return w.numbersAt(w.wall(t)) }

func (w Windows) numbersAt(wall int64) (first, last int64) {
	last = floorDiv(wall, int64(w.Slide))
	if w.Slide == w.Size {
		return last, last
	}
	return floorDiv(wall-int64(w.Size), int64(w.Slide)) + 1, last
}

// Span returns the times in a window.
func (w Windows) Span(number int64) Span {
	start := number * int64(w.Slide)
	return Span{w.instant(start), w.instant(start + int64(w.Size))}
}

// Pane returns the times that are in exactly the same windows as t, and a number for them.
// A step that groups by pane pays the same for a record however many windows hold it. A
// tumbling window is one pane, with the same number.
func (w Windows) Pane(t int64) (number int64, times Span) {
	first, last := w.Numbers(t)
	size, slide := int64(w.Size), int64(w.Slide)
	from, to := max(last*slide, (first-1)*slide+size), min((last+1)*slide, first*slide+size)
	return from / w.paneUnit(), Span{w.instant(from), w.instant(to)}
}

// OfPane returns the first and the last window that hold a pane.
func (w Windows) OfPane(number int64) (first, last int64) { return w.numbersAt(number * w.paneUnit()) }

// paneUnit is the greatest duration that divides the start of every pane.
func (w Windows) paneUnit() int64 {
	a, b := w.Size, w.Slide
	for b != 0 {
		a, b = b, a%b
	}
	return int64(a)
}

// wall returns what the clocks of the zone show at t, as if that were UTC.
func (w Windows) wall(t int64) int64 {
	if w.Zone == nil {
		return t
	}
	_, offset := Time(t).In(w.Zone).Zone()
	return t + int64(offset)*1e9
}

// instant is the inverse of wall, for a midnight.
func (w Windows) instant(wall int64) int64 {
	if w.Zone == nil {
		return wall
	}
	year, month, date := Time(wall).Date()
	t := time.Date(year, month, date, 0, 0, 0, 0, w.Zone)
	if w.wall(t.UnixNano()) < wall { // the clocks skipped this midnight
		_, t = t.ZoneBounds()
	}
	return t.UnixNano()
}
