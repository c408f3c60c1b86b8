package operators

import (
	"cmp"
	"encoding/binary"
	"errors"
	"iter"
	"math"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
	"github.com/streamer/streamer/operators/internal/exact"
)

// A timerQueue is a state.Timers that goes on from disk. There a timer's section is its time, and its
// key the number that orders those of one time. It is not saved.
type timerQueue[T any] struct {
	recent state.Timers[numbered[T]]
	added  uint64
	// limit is the least number of timers in memory that are worth moving.
	limit    int
	storable bool
	memory   spill.Account
	// prefetch is told of the values that are about to be popped, at most lookahead at a time.
	prefetch  func([]T)
	lookahead int

	disk   *spill.Table
	sorter *spill.Sorter
	// The disk has only timers after popped. The first is at next, or that is math.MaxInt64.
	popped, next int64
	err          error
}

type numbered[T any] struct {
	number uint64
	value  T
}

func newTimerQueue[T any](stage *flow.Stage, prefetch func([]T)) *timerQueue[T] {
	const budgetPerValue = 2 << 10 // so that what is prefetched takes a small part of the memory
	lookahead := 1 << 16
	if limit := int(stage.Pipeline().Memory().Limit()); limit > 0 {
		lookahead = min(limit/budgetPerValue, lookahead)
	}
	return &timerQueue[T]{
		storable: canGoToDisk[T, single](), memory: spill.Account{Stage: stage},
		prefetch: prefetch, lookahead: lookahead,
		disk: spill.NewTemporaryTable(stage), sorter: spill.NewSorter(stage), popped: math.MinInt64, next: math.MaxInt64,
	}
}

// Add implements state.Queue.
func (q *timerQueue[T]) Add(at int64, value T) {
	q.added++
	q.recent.Add(at, numbered[T]{q.added, value})
}

// Next implements state.Queue.
func (q *timerQueue[T]) Next() (at int64, ok bool) {
	at, ok = q.recent.Next()
	if ok && at < q.next {
		return at, true
	}
	return q.next, ok || q.next < math.MaxInt64
}

// account declares the queue's memory, and moves timers to disk if it is too much. It returns the first failure.
func (q *timerQueue[T]) account() error {
	const overhead = 40 // its time and order, and about what a key points to
	size := 2*unchecked.SizeOf[numbered[T]]() + overhead
	q.memory.Set(q.recent.Len() * size)
	if !q.storable || q.recent.Len() < q.limit || !q.memory.Crowded() {
		return q.err
	}
	var kept state.Timers[numbered[T]]
	var key, stored []byte
	for at, timer := range q.recent.PopUntil(math.MaxInt64) {
		var err error
		stored, err = exact.Append(stored[:0], &timer.value)
		if err != nil || at <= q.popped || at == math.MaxInt64 {
			kept.Add(at, timer)
			continue
		}
		key, q.next = binary.BigEndian.AppendUint64(key[:0], timer.number), min(q.next, at)
		q.disk.Put(at, key, stored)
	}
	q.recent, q.limit, q.err = kept, 2*kept.Len(), cmp.Or(q.err, q.disk.Flush())
	q.memory.Set(kept.Len() * size)
	return q.err
}

// PopUntil implements state.Queue. If its loop is left early, the queue is of no more use.
func (q *timerQueue[T]) PopUntil(until int64) iter.Seq2[int64, T] {
	return func(yield func(int64, T) bool) {
		var times []int64
		var values []T
		yieldAhead := func() bool {
			q.prefetch(values)
			for i, at := range times {
				// yield may have added earlier timers.
				if !q.popRecent(at-1, yield) || !yield(at, values[i]) {
					return false
				}
			}
			times, values = times[:0], values[:0]
			return true
		}
		lookAhead := func(at int64, value T) bool {
			times, values = append(times, at), append(values, value)
			return len(times) < q.lookahead || yieldAhead()
		}
		if q.popAll(until, lookAhead) && yieldAhead() {
			q.popRecent(until, yield)
		}
	}
}

// popRecent yields the timers in memory up to a time. It reports false if yield does.
func (q *timerQueue[T]) popRecent(until int64, yield func(int64, T) bool) bool {
	for at, timer := range q.recent.PopUntil(until) {
		if !yield(at, timer.value) {
			return false
		}
	}
	return true
}

// popAll is popRecent for the timers on disk too.
func (q *timerQueue[T]) popAll(until int64, yield func(int64, T) bool) bool {
	q.popped = max(q.popped, until)
	if q.next > until || q.next == math.MaxInt64 {
		return q.popRecent(until, yield)
	}
	q.err = cmp.Or(q.err, q.takeStored(until))
	err := q.sorter.Each(func(at spill.Place, _, stored []byte) error {
		var value T
		if _, err := exact.Read(stored, &value); err != nil {
			return err
		}
		// Of the timers of one time, those on disk are the older.
		if !q.popRecent(at.Section-1, yield) || !yield(at.Section, value) {
			return errLoopLeft
		}
		return nil
	})
	if errors.Is(err, errLoopLeft) {
		return false
	}
	q.err = cmp.Or(q.err, err)
	return q.popRecent(until, yield)
}

// takeStored moves the timers up to a time from the disk to the sorter.
func (q *timerQueue[T]) takeStored(until int64) error {
	err := q.disk.Scan(q.next, until, func(at int64, key, stored []byte) error {
		q.sorter.Add(spill.Place{Section: at, Rank: binary.BigEndian.Uint64(key)}, nil, stored)
		return q.sorter.Err()
	})
	later := min(until, math.MaxInt64-1) + 1
	q.disk.DropBefore(later)
	next, found, nextErr := firstSection(q.disk, later)
	q.next = next
	if !found {
		q.next = math.MaxInt64
	}
	return cmp.Or(err, nextErr)
}
