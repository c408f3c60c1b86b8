package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// A WindowClock is the Clock of a step with windows.
type WindowClock struct {
	*Clock
	// Windows has its defaults filled in. It is final once the stage has recovered.
	Windows
}

// NewWindowClock returns the clock of a stage, which it saves and restores itself.
func NewWindowClock(stage *flow.Stage, windows Windows, timing Timing) (*WindowClock, error) {
	if err := windows.Check(); err != nil {
		return nil, err
	}
	c := &WindowClock{Windows: windows.withDefaults()}
	var err error
	c.Clock, err = NewClock(stage, "", timing, func(newest int64) int64 {
		_, last := c.Numbers(newest)
		return c.Span(last).End
	})
	if err != nil {
		return nil, err
	}
	stage.OnRecovered(c.checkSaved)
	return c, nil
}

func (c *WindowClock) checkSaved(context.Context) error {
	saved, zone := &c.state, ""
	if c.Zone != nil {
		zone = c.Zone.String()
	}
	switch {
	case saved.Size == 0:
		saved.Size, saved.Slide, saved.Zone = c.Size, c.Slide, zone
	case saved.Size != c.Size || saved.Slide != c.Slide:
		return fmt.Errorf("step %q has saved windows of %v every %v: keep those, or give it a new name to start afresh",
			c.stage.ID(), saved.Size, saved.Slide)
	case saved.Zone == "" && zone != "":
		c.stage.Log().Warn("the saved windows are days in UTC, and stay so: only a new state follows the time zone", zap.String("zone", zone))
		c.Zone = nil
	case saved.Zone != zone:
		return fmt.Errorf("step %q has saved windows of days in %s, not in %s: keep that time zone, or use a new state",
			c.stage.ID(), saved.Zone, cmp.Or(zone, "UTC"))
	}
	return nil
}

// Admit returns the cause for which a record with time t must be rejected, or nil. A record
// counts in all of its windows or in none.
func (c *WindowClock) Admit(t int64) error {
	if err := CheckTime(t); err != nil || t >= c.state.Horizon {
		return err
	}
	first, _ := c.Numbers(t)
	end := c.Span(first).End
	switch {
	case end > c.state.Horizon:
		return nil
	case c.timing.RejectLate:
		return option.Errorf("%w: its time is %s, and the window that ends at %s has closed; allow for it with --lateness", ErrLate, shown(t), shown(end))
	}
	return option.Errorf("%w: its time is %s, and the window that ends at %s is no longer kept; keep windows longer with --keep-windows", ErrLate, shown(t), shown(end))
}

// A SessionClock is the Clock of a step with sessions. A session is the span from its first
// record to a gap after its last, so records are in one session if their spans overlap.
type SessionClock struct {
	*Clock
	Gap time.Duration
}

// CheckGap returns what NewSessionClock would find wrong with a gap.
func CheckGap(gap time.Duration) error {
	if gap <= 0 || gap > maxSpan {
		return errors.New("a session's gap must be more than zero, and at most 20 years")
	}
	return nil
}

// NewSessionClock returns the clock of a stage, which it saves and restores itself.
// timing.RejectLate is left to the step, which rejects only the records that would change a
// session that it has written.
func NewSessionClock(stage *flow.Stage, gap time.Duration, timing Timing) (*SessionClock, error) {
	if err := CheckGap(gap); err != nil {
		return nil, err
	}
	timing.RejectLate = false
	clock, err := NewClock(stage, "", timing, func(newest int64) int64 { return newest + int64(gap) })
	if err != nil {
		return nil, err
	}
	stage.OnRecovered(func(context.Context) error {
		if saved := clock.state.Size; saved != 0 && saved != gap {
			return fmt.Errorf("step %q has saved sessions with a gap of %v: keep that, or give it a new name to start afresh", stage.ID(), saved)
		}
		clock.state.Size = gap
		return nil
	})
	return &SessionClock{clock, gap}, nil
}

// Span returns the session of records from first to last.
func (c *SessionClock) Span(first, last int64) Span { return Span{first, last + int64(c.Gap)} }

// Pane returns the stretch of time that t is in, and a number for it. The records of a key in
// one pane are in one session.
func (c *SessionClock) Pane(t int64) (number int64, times Span) {
	number = floorDiv(t, int64(c.Gap))
	return number, Span{number * int64(c.Gap), (number + 1) * int64(c.Gap)}
}

// Admit returns the cause for which a record with time t must be rejected, or nil.
func (c *SessionClock) Admit(t int64) error {
	if err := CheckTime(t); err != nil || t >= c.state.Horizon {
		return err
	}
	return option.Errorf("%w: its time is %s, and sessions before %s are no longer kept; keep them longer with --keep-windows",
		ErrLate, shown(t), shown(c.state.Horizon))
}

// Written returns the cause for rejecting a record that would change a written session.
func (c *SessionClock) Written(t int64, session Span) error {
	return option.Errorf("%w: its time is %s, and the session from %s to %s has been written; allow for it with --lateness",
		ErrLate, shown(t), shown(session.Start), shown(session.End))
}
