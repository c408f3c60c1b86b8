package operators

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// ErrLate is the cause of rejecting an item that came after one of its windows closed.
var ErrLate = state.ErrLate

// Windows are half-open spans of event time, aligned to 1970 in UTC.
type Windows struct {
	// Size is the length of a window. One starts every Slide, which is Size by default.
	Size, Slide time.Duration
	// Lateness is how long after its end, in event time, a window stays open.
	Lateness time.Duration
	// Idle is how long a stream that has caught up must be quiet before its last
	// windows close. The default is a minute, or Lateness if that is longer.
	Idle time.Duration
}

// Tumbling returns windows that follow one another.
func Tumbling(size time.Duration) Windows { return Windows{Size: size} }

// Sliding returns windows that overlap, of which one starts every slide.
func Sliding(size, slide time.Duration) Windows { return Windows{Size: size, Slide: slide} }

// Windowed is the result for one key in one window.
type Windowed[K comparable, V any] struct {
	Start, End time.Time
	Key        K
	Value      V
}

type windowKey[K comparable] struct {
	Start int64
	Key   K
}

// Window folds the items of each key and window into a state, which starts as the
// zero S, and emits it once, when the window closes: in order of start, then of
// the keys' first appearance.
//
// Event time is the newest time seen, less Lateness. It advances only when every
// source has caught up, so a backlog is never late, and a time in the future moves
// it only once the wall clock is there. The end of the input closes all windows.
// An item for a closed window is rejected with ErrLate, and counts in no window.
func Window[T any, K comparable, S any](in flow.Stream[T], windows Windows, at func(T) time.Time, key func(T) K, add func(S, T) S, options ...Option) flow.Stream[Windowed[K, S]] {
	states, in := newTable[windowKey[K], S](in, "window", fmt.Sprint(windows.Size, windows.Slide), options)
	states.chain.refuseTotals()
	w := &windower[T, K, S]{at: at, key: key, add: add, states: states, open: map[int64][]uint32{}}
	w.states.loaded = w.register
	var err error
	if w.clock, err = state.NewClock(w.states.stage, state.Windows(windows)); err != nil {
		refuse(w.states.stage, err)
	}
	return withState(in, w.states, w.step)
}

type windower[T any, K comparable, S any] struct {
	at  func(T) time.Time
	key func(T) K
	add func(S, T) S

	clock  *state.Clock
	states *table[windowKey[K], S]
	open   map[int64][]uint32 // the ids of the states, by start
	times  []int64
}

func (w *windower[T, K, S]) register(id uint32) {
	start := w.states.entries.at(id).key.Start
	w.open[start] = append(w.open[start], id)
}

func (w *windower[T, K, S]) step(in *flow.Batch[T], out *flow.Batch[Windowed[K, S]]) error {
	w.times = w.times[:0]
	for i, item := range in.Items {
		if err := w.addItem(item); err != nil {
			out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: err})
		}
	}
	w.clock.Observe(w.times)
	if in.Barrier != nil {
		w.close(w.clock.Advance(in.Barrier), out)
	}
	return nil
}

func (w *windower[T, K, S]) addItem(item T) error {
	t := state.Nanos(w.at(item))
	if err := w.clock.Admit(t); err != nil {
		return err
	}
	w.times = append(w.times, t)
	key := w.key(item)
	for start, last := w.clock.Starts(t); start <= last; start += int64(w.clock.Slide) {
		id, e, isNew := w.states.update(windowKey[K]{start, key})
		e.value = w.add(e.value, item)
		if isNew {
			w.register(id)
		}
	}
	return nil
}

// close emits and forgets the windows that end at or before closed.
func (w *windower[T, K, S]) close(closed int64, out *flow.Batch[Windowed[K, S]]) {
	for _, start := range slices.Sorted(maps.Keys(w.open)) {
		end := w.clock.End(start)
		if end > closed {
			return
		}
		for _, id := range w.open[start] {
			e := w.states.entries.at(id)
			out.Items = append(out.Items, Windowed[K, S]{state.Time(start), state.Time(end), e.key.Key, e.value})
			w.states.remove(id)
		}
		delete(w.open, start)
	}
}
