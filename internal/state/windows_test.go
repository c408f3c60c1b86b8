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

func TestStartsAreExactlyTheWindowsThatHoldATime(t *testing.T) {
	for size := int64(1); size <= 7; size++ {
		for slide := int64(1); slide <= size; slide++ {
			w := Windows{Size: time.Duration(size), Slide: time.Duration(slide)}
			for at := int64(-20); at <= 20; at++ {
				var got, want []int64
				for start, last := w.Starts(at); start <= last; start += slide {
					got = append(got, start)
				}
				for start := -30 * slide; start <= at; start += slide {
					if at < w.End(start) {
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
		"negative":       {Size: time.Second, Lateness: -1},
		"20 years":       {Size: math.MaxInt64},
		"gaps":           {Size: time.Second, Slide: time.Minute},
		"10000 windows":  {Size: 24 * time.Hour, Slide: time.Second},
	} {
		if _, err := w.withDefaults(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%+v: got %v, want an error with %q", w, err, want)
		}
	}
}

func TestNoAdmittedTimeOverflows(t *testing.T) {
	clock, err := NewClock(flow.New(flow.Options{}).Stage("windows"), Windows{Size: maxSpan, Slide: maxSpan - 1, Lateness: maxSpan})
	if err != nil {
		t.Fatal(err)
	}
	for year, valid := range map[int]bool{1: false, 1719: false, 1720: true, 2219: true, 2220: false, 9999: false} {
		at := Nanos(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC))
		if err := clock.Admit(at); (err == nil) != valid {
			t.Errorf("year %d: got %v", year, err)
		}
		if first, last := clock.Starts(at); valid && (first > at || clock.End(last) <= at) {
			t.Errorf("year %d: windows from %d to %d", year, first, last)
		}
	}
}
