package flow

import (
	"context"
	"slices"
	"sync"
	"time"
)

// A schedule decides when the next barrier is sent: as soon as a source has
// caught up and the previous commit is done, and at the latest when it is due.
type schedule struct {
	interval  time.Duration
	eventTime bool
	changed   chan none

	mu          sync.Mutex
	inlets      []*inlet
	atomic      bool
	reading     int       // sources that have not ended
	interrupted bool      // a source ended on request
	due         time.Time // zero if nothing waits for a barrier
	fresh       bool      // there is data that no barrier has followed
	eager       bool      // a barrier is welcome now
	hasNewData  bool      // there is data that no CaughtUp barrier has followed
	caughtUp    chan none // closed by the next CaughtUp barrier
}

func newSchedule(interval time.Duration) *schedule {
	return &schedule{interval: interval, changed: make(chan none, 1), hasNewData: true, caughtUp: make(chan none)}
}

func (s *schedule) start(inlets []*inlet, atomic bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.inlets, s.reading, s.atomic = inlets, len(inlets), atomic
}

func (s *schedule) wake() {
	select {
	case s.changed <- none{}:
	default:
	}
}

func (s *schedule) dueBy(deadline time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.advance(deadline)
}

func (s *schedule) advance(deadline time.Time) {
	if s.due.IsZero() || deadline.Before(s.due) {
		s.due = deadline
		s.wake()
	}
}

func (s *schedule) emitted(in *inlet) {
	s.mu.Lock()
	defer s.mu.Unlock()
	in.caughtUp, in.hasNewData, s.hasNewData = false, true, true
	if !s.fresh {
		s.fresh = true
		s.advance(time.Now().Add(s.interval))
	}
}

// sourceCaughtUp notes that a source has read all that it found. It returns what
// the source must wait for before its next scan, or nil.
func (s *schedule) sourceCaughtUp(in *inlet) <-chan none {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.markCaughtUp(in)
	if s.eventTime && in.hasNewData && !s.atomic {
		return s.caughtUp
	}
	return nil
}

func (s *schedule) markCaughtUp(in *inlet) {
	in.caughtUp = true
	if s.fresh && in.hasNewData || s.hasNewData && s.allCaughtUp() {
		s.eager = true
		s.wake()
	}
}

func (s *schedule) ended(in *inlet, drained bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading--
	if drained {
		s.markCaughtUp(in)
	} else {
		s.interrupted = true
	}
	s.wake()
}

func (s *schedule) allCaughtUp() bool {
	return !slices.ContainsFunc(s.inlets, func(in *inlet) bool { return !in.caughtUp })
}

// wait returns when a barrier should be sent. committed is closed once the
// previous checkpoint is.
func (s *schedule) wait(ctx context.Context, committed <-chan none) error {
	for {
		var due <-chan time.Time
		var free <-chan none
		s.mu.Lock()
		last := s.reading == 0
		if !s.atomic && !s.due.IsZero() {
			due = time.After(time.Until(s.due))
		}
		if !s.atomic && s.eager {
			free = committed
		}
		s.mu.Unlock()
		if last {
			return nil
		}
		select {
		case <-due:
			return nil
		case <-free:
			return nil
		case <-s.changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// newBarrier is called while the sources are held.
func (s *schedule) newBarrier() *Barrier {
	s.mu.Lock()
	defer s.mu.Unlock()
	barrier := &Barrier{CaughtUp: s.allCaughtUp(), Last: s.reading == 0}
	barrier.Drained = barrier.Last && !s.interrupted
	s.due, s.fresh, s.eager = time.Time{}, false, false
	if barrier.CaughtUp {
		s.hasNewData = false
		for _, in := range s.inlets {
			in.hasNewData = false
		}
		close(s.caughtUp)
		s.caughtUp = make(chan none)
	}
	return barrier
}
