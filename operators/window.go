package operators

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// ErrLate is the cause of rejecting an item that came too late to change its results.
var ErrLate = state.ErrLate

// Late says what an item does to a result that has been emitted.
type Late uint8

const (
	// ReviseIfSafe is the default. It is Revise unless a consumer could go wrong. It is Reject for
	// sessions, whose revisions may delete results, and before another operator with state.
	ReviseIfSafe Late = iota
	// Revise emits the result again, with the next Revision.
	Revise
	// Reject rejects the item with ErrLate.
	Reject
)

// Windows are half-open spans of event time, aligned to 1970.
type Windows struct {
	// Size is the length of a window. One starts every Slide, which is Size by default.
	Size, Slide time.Duration
	// Lateness is how long after its end, in event time, a window waits to be emitted.
	Lateness time.Duration
	// Idle is how long a stream that has caught up must be quiet before event time moves on at
	// the pace of the wall clock. The default is a minute, or Lateness if that is longer.
	Idle time.Duration
	Late Late
	// Keep is how far behind event time a window can be revised. The default is 7 days.
	Keep time.Duration
	// Zone is the time zone whose days the windows follow, if Size and Slide are whole days.
	// The default is UTC.
	Zone *time.Location
}

// Tumbling returns windows that follow one another.
func Tumbling(size time.Duration) Windows { return Windows{Size: size} }

// Sliding returns windows that overlap, of which one starts every slide.
func Sliding(size, slide time.Duration) Windows { return Windows{Size: size, Slide: slide} }

// Windowed is the result for one key in one window or session. It replaces any earlier one with
// the same Start and Key.
type Windowed[K comparable, V any] struct {
	Start, End time.Time
	Key        K
	Value      V
	// Revision counts how often the result has been emitted before.
	Revision int
	// Deleted says that a session has become part of one that starts earlier. Value is then zero.
	Deleted bool
}

type windowKey[K comparable] struct {
	Start int64
	Key   K
}

// Window folds the items of each key and window into a state, which starts as the
// zero S, and emits it when event time reaches the window's end: in order of start,
// then of the keys' first appearance. A later item revises it.
//
// Event time is the newest time seen, less Lateness. It advances only when every
// source has caught up, so a backlog is never late, and a time in the future moves
// it only once the wall clock is there. The end of the input emits all windows.
// An item for a window that is no longer kept is rejected with ErrLate, and counts in
// no window.
func Window[T any, K comparable, S any](in flow.Stream[T], windows Windows, at func(T) time.Time, key func(T) K, add func(S, T) S, options ...Option) flow.Stream[Windowed[K, S]] {
	states, in := newTable[windowKey[K], S](in, "window", fmt.Sprint(windows.Size, windows.Slide), options)
	states.chain.refuseTotals()
	w := &windower[T, K, S]{at: at, key: key, add: add, states: states, emitted: newEmitted[K, S](states.stage), open: map[int64]*openWindow{}}
	timing := state.Timing{Lateness: windows.Lateness, Idle: windows.Idle, Keep: windows.Keep, RejectLate: !w.emitted.canRevise(windows.Late, true)}
	var err error
	w.clock, err = state.NewWindowClock(states.stage, state.Windows{Size: windows.Size, Slide: windows.Slide, Zone: windows.Zone}, timing)
	if err != nil {
		refuse(states.stage, err)
		return withResults(in, states, w.step, w.closeDue)
	}
	if windows.Late != Revise {
		states.chain.finalWindows = windows.Size
	}
	if windows.Late == ReviseIfSafe {
		states.chain.onConsumed = w.clock.RejectLate
	}
	w.schedule = state.NewSchedule(w.clock.Clock, func(number int64) (int64, bool) { return w.clock.Span(number).End, true })
	states.sectionOf = func(key windowKey[K]) int64 { return key.Start }
	states.onLoad = func(id uint32, key windowKey[K]) {
		open := w.windowAt(key.Start)
		open.ids = append(open.ids, id)
	}
	states.onEvict = func() {
		for _, open := range w.open {
			*open = openWindow{onDisk: true}
		}
	}
	states.stage.OnRecovered(func(context.Context) error {
		for start := int64(math.MinInt64); ; start++ {
			next, found, err := firstSection(states.disk, start)
			if !found {
				return err
			}
			start = next
			w.windowAt(start).onDisk = true
		}
	})
	return withResults(in, states, w.step, w.closeDue)
}

// An openWindow has the ids of a window's states in memory. onDisk says that there may be others.
type openWindow struct {
	ids    []uint32
	onDisk bool
}

type windower[T any, K comparable, S any] struct {
	at  func(T) time.Time
	key func(T) K
	add func(S, T) S

	clock    *state.WindowClock
	schedule *state.Schedule[int64]
	states   *table[windowKey[K], S]
	open     map[int64]*openWindow // by number
	// emitted has a page for each window.
	emitted *emitted[K, S]
	times   []int64
	pending []windowItem[K]
}

// A windowItem is an item's part in one of its windows.
type windowItem[K comparable] struct {
	windowKey[K]
	number int64
	// index is that of the item in its batch. mayRevise says that the window may have been emitted.
	index     int
	mayRevise bool
}

// window returns an open window, which it schedules if it is new.
func (w *windower[T, K, S]) window(number int64) *openWindow {
	open := w.open[number]
	if open == nil {
		open = new(openWindow)
		w.open[number] = open
		w.schedule.Add(number)
	}
	return open
}

func (w *windower[T, K, S]) windowAt(start int64) *openWindow {
	_, number := w.clock.Numbers(start)
	return w.window(number)
}

func (w *windower[T, K, S]) step(in *flow.Batch[T], out *flow.Batch[Windowed[K, S]]) error {
	w.times = w.times[:0]
	for i, item := range in.Items {
		if cause := w.assign(item, i); cause != nil {
			out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: cause})
		}
		if len(w.pending) >= batchSize {
			w.addPending(in.Items)
		}
	}
	w.addPending(in.Items)
	w.clock.Observe(w.times)
	return w.emitted.err
}

func (w *windower[T, K, S]) closeDue(barrier *flow.Barrier, out *results[Windowed[K, S]]) error {
	w.clock.Advance(barrier)
	for _, number := range w.schedule.TakeDue() {
		if err := w.close(number, out); err != nil {
			return err
		}
	}
	return w.emitted.save(barrier, w.clock.Horizon())
}

// assign makes an item pending in each of its windows, or returns why it must be rejected.
func (w *windower[T, K, S]) assign(item T, index int) error {
	t := state.Nanos(w.at(item))
	if err := w.clock.Admit(t); err != nil {
		return err
	}
	key := w.key(item)
	first, last := w.clock.Numbers(t)
	mayRevise := t < w.emitted.archive.End()
	for number := first; number <= last && mayRevise; number++ {
		if earlier := w.emitted.page(number).of(key); earlier != nil && earlier[0].value == nil {
			return fmt.Errorf("%w: its window has been emitted, with a state that cannot be stored", ErrLate)
		}
	}
	w.times = append(w.times, t)
	for number := first; number <= last; number++ {
		w.pending = append(w.pending, windowItem[K]{windowKey[K]{w.clock.Span(number).Start, key}, number, index, mayRevise})
	}
	return nil
}

func (w *windower[T, K, S]) addPending(items []T) {
	for i, at := range addKeys(w.states, w.pending, func(p windowItem[K]) windowKey[K] { return p.windowKey }) {
		p, e := &w.pending[i], w.states.updateAt(at)
		if at.isNew {
			open := w.window(p.number)
			open.ids = append(open.ids, at.id)
		}
		if at.isNew && p.mayRevise {
			for _, earlier := range w.emitted.page(p.number).of(p.Key) {
				e.value = w.emitted.restore(earlier)
			}
		}
		e.value = w.add(e.value, items[p.index])
	}
	w.pending = w.pending[:0]
}

// close emits the states of a window that have changed, and moves them out of memory.
func (w *windower[T, K, S]) close(number int64, out *results[Windowed[K, S]]) error {
	span, page, open := w.clock.Span(number), w.emitted.page(number), w.open[number]
	delete(w.open, number)
	keeps := span.End > w.clock.Horizon() && !w.states.stage.Pipeline().Atomic()
	emit := func(key K, value *S) error {
		result := Windowed[K, S]{Start: state.Time(span.Start), End: state.Time(span.End), Key: key, Value: *value}
		for _, earlier := range w.emitted.take(page, key, span) {
			result.Revision = earlier.revision + 1
			w.states.stage.Stats.Revised.Add(1)
		}
		if keeps {
			w.emitted.add(number, key, span, result.Revision, value)
		}
		return out.add(result)
	}
	if open.onDisk {
		w.states.unload(open.ids)
		return w.states.eachStored(span.Start, span.Start, func(key windowKey[K], value S) error {
			w.states.deleteKey(key)
			return emit(key.Key, &value)
		})
	}
	for _, id := range open.ids {
		e := w.states.entries.at(id)
		if err := emit(e.key.Key, &e.value); err != nil {
			return err
		}
		w.states.remove(id)
	}
	return nil
}
