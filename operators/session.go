package operators

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// sessionsPerPage is how many emitted sessions are stored together.
const sessionsPerPage = 512

// Sessions are windows that last until their key has had no item for Gap. The other fields are
// those of Windows.
type Sessions struct {
	Gap            time.Duration
	Lateness, Idle time.Duration
	Late           Late
	Keep           time.Duration
}

// Session folds the items of each session into a state, which starts as the zero S, and emits it
// when event time reaches the session's end: Gap after its last item. merge joins the states of
// two sessions that an item has bridged. Event time is that of Window.
//
// An item that would change an emitted session is rejected with ErrLate. With Late set to Revise
// that session is emitted again, or as Deleted if it has become part of one that starts earlier.
func Session[T any, K comparable, S any](in flow.Stream[T], sessions Sessions, at func(T) time.Time, key func(T) K, add func(S, T) S, merge func(earlier, later S) S, options ...Option) flow.Stream[Windowed[K, S]] {
	states, in := newTable[K, []*session[S]](in, "session", fmt.Sprint(sessions.Gap), options)
	states.chain.refuseTotals()
	states.isEmpty = func(open *[]*session[S]) bool { return len(*open) == 0 }
	s := &sessioner[T, K, S]{at: at, key: key, add: add, merge: merge, states: states, emitted: newEmitted[K, S](states.stage), pagesOf: map[int64][]int64{}}
	s.revises = s.emitted.canRevise(sessions.Late, false)
	var err error
	s.clock, err = state.NewSessionClock(states.stage, sessions.Gap, state.Timing{Lateness: sessions.Lateness, Idle: sessions.Idle, Keep: sessions.Keep})
	if err != nil {
		refuse(states.stage, err)
		return withResults(in, states, s.step, s.closeDue)
	}
	s.schedule, s.queue = state.NewSchedule(s.clock.Clock, s.endOf), newTimerQueue(states.stage, s.prefetch)
	s.schedule.UseQueue(s.queue)
	states.stage.OnRecovered(func(context.Context) error {
		s.lastPage = s.emitted.archive.Last() + 1
		return inStep(states.stage, states.allStored(func(key K, sessions []*session[S]) error {
			for _, open := range sessions {
				s.schedule.Add(sessionID[K]{key, open.Anchor})
			}
			return cmp.Or(s.queue.account(), states.endBatch(nil))
		}))
	})
	return withResults(in, states, s.step, s.closeDue)
}

// A session is saved, so its fields are exported.
type session[S any] struct {
	Span  state.Span
	State S
	// Replaces are the emitted sessions that it has taken in.
	Replaces []emittedSession
	// Anchor is where it started when it was opened, which tells it from its key's other sessions.
	Anchor int64
}

type emittedSession struct {
	Span     state.Span
	Revision int
}

// A sessionID names an open session. It may go to disk, so its fields are exported.
type sessionID[K comparable] struct {
	Key    K
	Anchor int64
}

type sessioner[T any, K comparable, S any] struct {
	at    func(T) time.Time
	key   func(T) K
	add   func(S, T) S
	merge func(S, S) S

	clock    *state.SessionClock
	schedule *state.Schedule[sessionID[K]]
	queue    *timerQueue[sessionID[K]]
	states   *table[K, []*session[S]] // in order of time
	times    []int64

	revises  bool
	emitted  *emitted[K, S]
	lastPage int64
	// pagesOf remembers, until the next barrier, the pages that the items of a pane may overlap.
	pagesOf map[int64][]int64
}

func (s *sessioner[T, K, S]) step(in *flow.Batch[T], out *flow.Batch[Windowed[K, S]]) error {
	s.times = s.times[:0]
	for i, at := range addKeys(s.states, in.Items, s.key) {
		if cause := s.addItem(s.states.updateAt(at), in.Items[i]); cause != nil {
			out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: cause})
		}
	}
	s.clock.Observe(s.times)
	return cmp.Or(s.emitted.err, s.queue.account())
}

func (s *sessioner[T, K, S]) closeDue(barrier *flow.Barrier, out *results[Windowed[K, S]]) error {
	s.clock.Advance(barrier)
	closed := 0
	for due := range s.schedule.Due {
		err := s.close(due, out)
		closed++
		if closed%resultsPerBatch == 0 {
			err = cmp.Or(err, s.states.endBatch(nil), s.queue.account())
		}
		if err != nil {
			return err
		}
	}
	clear(s.pagesOf)
	return cmp.Or(s.queue.account(), s.emitted.save(barrier, s.clock.Horizon()))
}

func (s *sessioner[T, K, S]) prefetch(ids []sessionID[K]) {
	if s.states.partial {
		keys := make([]K, len(ids))
		for i, id := range ids {
			keys[i] = id.Key
		}
		s.states.prefetch(keys)
	}
}

// endOf returns the end of a session, unless that has been emitted or become part of another.
func (s *sessioner[T, K, S]) endOf(id sessionID[K]) (end int64, open bool) {
	if e := s.states.find(id.Key); e != nil {
		if i, found := anchoredAt(e.value, id.Anchor); found {
			return e.value[i].Span.End, true
		}
	}
	return 0, false
}

func anchoredAt[S any](sessions []*session[S], anchor int64) (i int, found bool) {
	return slices.BinarySearchFunc(sessions, anchor, func(s *session[S], anchor int64) int { return cmp.Compare(s.Anchor, anchor) })
}

func (s *sessioner[T, K, S]) addItem(e *entry[K, []*session[S]], item T) error {
	t := state.Nanos(s.at(item))
	if err := s.clock.Admit(t); err != nil {
		return err
	}
	span := s.clock.Span(t, t)
	if t < s.emitted.archive.End() {
		if err := s.reopen(e, span); err != nil {
			return err
		}
	}
	s.times = append(s.times, t)
	joined := s.join(e, span, nil)
	joined.State = s.add(joined.State, item)
	return nil
}

// reopen opens the emitted sessions that an item overlaps, or returns why it must be rejected.
func (s *sessioner[T, K, S]) reopen(e *entry[K, []*session[S]], span state.Span) error {
	pane, times := s.clock.Pane(span.Start)
	if _, known := s.pagesOf[pane]; !known {
		s.pagesOf[pane] = s.emitted.archive.Overlapping(s.clock.Span(times.Start, times.End))
	}
	for _, number := range s.pagesOf[pane] {
		for _, earlier := range s.emitted.page(number).of(e.key) {
			if earlier.Overlaps(span) && (!s.revises || earlier.value == nil) {
				return s.clock.Written(span.Start, earlier.Span)
			}
		}
	}
	for _, number := range s.pagesOf[pane] {
		for _, earlier := range s.emitted.take(s.emitted.page(number), e.key, span) {
			replaces := []emittedSession{{earlier.Span, earlier.revision}}
			s.join(e, earlier.Span, &session[S]{Span: earlier.Span, State: s.emitted.restore(earlier), Replaces: replaces})
		}
	}
	return nil
}

// join returns the open session that covers a span. It extends and merges those that the span
// overlaps. If there are none it adds fresh, or an empty one. An emitted session overlaps no
// open one.
func (s *sessioner[T, K, S]) join(e *entry[K, []*session[S]], span state.Span, fresh *session[S]) *session[S] {
	from := sort.Search(len(e.value), func(i int) bool { return e.value[i].Span.End > span.Start })
	to := from
	for to < len(e.value) && e.value[to].Span.Start < span.End {
		to++
	}
	if from == to {
		if fresh == nil {
			fresh = &session[S]{Span: span}
		}
		fresh.Anchor, e.value = fresh.Span.Start, slices.Insert(e.value, from, fresh)
		s.schedule.Add(sessionID[K]{e.key, fresh.Anchor})
		return fresh
	}
	first := e.value[from]
	first.Span = first.Span.Union(span)
	for _, later := range e.value[from+1 : to] {
		first.Span, first.State = first.Span.Union(later.Span), s.merge(first.State, later.State)
		first.Replaces = append(first.Replaces, later.Replaces...)
	}
	e.value = slices.Delete(e.value, from+1, to)
	return first
}

func (s *sessioner[T, K, S]) close(id sessionID[K], out *results[Windowed[K, S]]) error {
	e := s.states.update(id.Key)
	i, _ := anchoredAt(e.value, id.Anchor)
	due := e.value[i]
	if i == 0 {
		e.value[0], e.value = nil, e.value[1:]
	} else {
		e.value = slices.Delete(e.value, i, i+1)
	}
	result := Windowed[K, S]{Start: state.Time(due.Span.Start), End: state.Time(due.Span.End), Key: e.key, Value: due.State}
	for _, earlier := range due.Replaces {
		s.states.stage.Stats.Revised.Add(1)
		if earlier.Span.Start == due.Span.Start {
			result.Revision = earlier.Revision + 1
			continue
		}
		out.Items = append(out.Items, Windowed[K, S]{
			Start: state.Time(earlier.Span.Start), End: state.Time(earlier.Span.End), Key: e.key, Revision: earlier.Revision + 1, Deleted: true,
		})
	}
	if due.Span.End > s.clock.Horizon() && !s.states.stage.Pipeline().Atomic() {
		if page := s.emitted.page(s.lastPage); page != nil && page.count >= sessionsPerPage {
			s.lastPage++
		}
		var value *S
		if s.revises {
			value = &due.State
		}
		s.emitted.add(s.lastPage, e.key, due.Span, result.Revision, value)
	}
	return out.add(result)
}
