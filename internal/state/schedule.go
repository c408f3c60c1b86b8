package state

import (
	"iter"
	"math"
	"slices"
	"time"
)

// A Schedule decides when results are written: when the watermark reaches their end. A result
// that a late record has changed waits for the input to settle, so that a burst of late files
// makes one revision.
type Schedule[T any] struct {
	clock *Clock
	// end returns a result's present end, which may have grown. ok is false if it is gone.
	end  func(T) (end int64, ok bool)
	open Queue[T]
	late []lateResult[T]
}

// A Queue holds values by time, as Timers do.
type Queue[T any] interface {
	Add(at int64, value T)
	Next() (at int64, ok bool)
	PopUntil(until int64) iter.Seq2[int64, T]
}

type lateResult[T any] struct {
	changed, end int64
	result       T
}

// NewSchedule returns an empty schedule. end returns a result's present end, which may have
// grown since it was added, or false if the result is gone.
func NewSchedule[T any](clock *Clock, end func(T) (int64, bool)) *Schedule[T] {
	return &Schedule[T]{clock: clock, end: end, open: new(Timers[T])}
}

// UseQueue replaces the queue of a schedule that is still empty.
func (s *Schedule[T]) UseQueue(queue Queue[T]) { s.open = queue }

// Add adds a result that is yet to be written.
func (s *Schedule[T]) Add(result T) {
	end, _ := s.end(result)
	if end <= s.clock.Watermark() {
		s.late = append(s.late, lateResult[T]{time.Now().UnixNano(), end, result})
	} else {
		s.open.Add(end, result)
	}
}

// TakeDue removes and returns the results to write at this barrier, in the order of their ends.
// It asks for a barrier for the next. Call it after Advance.
func (s *Schedule[T]) TakeDue() []T { return slices.Collect(s.Due) }

// Due is TakeDue as an iterator.
func (s *Schedule[T]) Due(yield func(T) bool) {
	c := s.clock
	s.late = slices.DeleteFunc(s.late, func(l lateResult[T]) bool {
		ready := c.caughtUp && l.changed <= c.settled || l.end <= c.Horizon()
		if ready {
			s.open.Add(l.end, l.result)
		}
		return ready
	})
	until := c.Watermark()
	if c.drained {
		until = math.MaxInt64
	}
	for at, result := range s.open.PopUntil(until) {
		if end, ok := s.end(result); ok && end > at {
			s.open.Add(end, result)
		} else if ok && !yield(result) {
			return
		}
	}
	if next, ok := s.open.Next(); ok {
		c.WakeFor(next)
	}
	if len(s.late) > 0 && c.caughtUp {
		c.wakeWhenSettled(s.late[0].changed)
	}
}
