package state

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/streamer/streamer/flow"
)

// How the clock moves is tested through operators.Window.

func TestNumbersAreExactlyTheWindowsThatHoldATime(t *testing.T) {
	for size := int64(1); size <= 7; size++ {
		for slide := int64(1); slide <= size; slide++ {
			w := Windows{Size: time.Duration(size), Slide: time.Duration(slide)}
			for at := int64(-20); at <= 20; at++ {
				var got, want []int64
				first, last := w.Numbers(at)
				for number := first; number <= last; number++ {
					got = append(got, w.Span(number).Start)
				}
				pane, times := w.Pane(at)
				if a, b := w.OfPane(pane); a != first || b != last || at < times.Start || at >= times.End {
					t.Fatalf("%+v at %d: the pane %v is in windows %d to %d", w, at, times, a, b)
				}
				for start := -30 * slide; start <= at; start += slide {
					if at < start+size {
						want = append(want, start)
					}
				}
				if !slices.Equal(got, want) {
					t.Fatalf("%+v at %d: got %v, want %v", w, at, got, want)
				}
			}
		}
	}
}

func TestBadWindowsAreRefused(t *testing.T) {
	for want, w := range map[string]Windows{
		"more than zero": {},
		"20 years":       {Size: math.MaxInt64},
		"gaps":           {Size: time.Second, Slide: time.Minute},
		"10000 windows":  {Size: 24 * time.Hour, Slide: time.Second},
	} {
		if err := w.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", w, err, want)
		}
	}
}

func TestNoAdmittedTimeOverflows(t *testing.T) {
	clock, err := NewWindowClock(flow.New(flow.Options{}).Stage("windows"), Windows{Size: maxSpan, Slide: maxSpan - 1}, Timing{Lateness: maxSpan})
	if err != nil {
		t.Fatal(err)
	}
	for year, valid := range map[int]bool{1: false, 1719: false, 1720: true, 2219: true, 2220: false, 9999: false} {
		at := Nanos(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
		if err := clock.Admit(at); (err == nil) != valid {
			t.Errorf("year %d: got %v", year, err)
		}
		if first, last := clock.Numbers(at); valid && (clock.Span(first).Start > at || clock.Span(last).End <= at) {
			t.Errorf("year %d: windows from %d to %d", year, first, last)
		}
	}
}

func TestBadTimingIsRefused(t *testing.T) {
	for want, timing := range map[string]Timing{"negative": {Lateness: -1}, "20 years": {Keep: math.MaxInt64}} {
		if err := timing.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", timing, err, want)
		}
	}
}

// São Paulo skipped a midnight in 2018, Havana repeats one, and Apia skipped a day in 2011.
func TestDaysFollowTheirZone(t *testing.T) {
	for name, year := range map[string]int{"Europe/Berlin": 2024, "America/Sao_Paulo": 2018, "America/Havana": 2023, "Pacific/Apia": 2011} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Skip(err)
		}
		w := Windows{Size: day, Zone: zone}.withDefaults()
		for at := time.Date(year, 1, 1, 0, 0, 0, 0, zone); at.Before(time.Date(year+1, 1, 3, 0, 0, 0, 0, zone)); at = at.Add(30 * time.Minute) {
			_, number := w.Numbers(at.UnixNano())
			span := w.Span(number)
			start, end := Time(span.Start).In(zone), Time(span.End).In(zone)
			if start.Day() != at.Day() || start.Add(-1).Day() == at.Day() || end.Add(-1).Day() != at.Day() || end.Day() == at.Day() {
				t.Fatalf("%v is in the day from %v to %v", at, start, end)
			}
		}
	}
}
