package state

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
)

// clockKey is where a Clock keeps its state in its stage's table.
const clockKey = "\x00clock"

// never is the time before any record.
const never = math.MinInt64

// ErrLate is the cause of a record that came after one of its windows closed.
var ErrLate = errors.New("late record")

var errRange = errors.New("the record's time is not between the years 1720 and 2220")

// A Clock decides when the windows of one stage close.
//
// Any worker may call Admit and Observe. Advance belongs in a Serial step that
// comes no earlier than they do.
type Clock struct {
	// Windows has its defaults filled in.
	Windows

	stage *flow.Stage
	saved []byte

	mu       sync.Mutex
	state    clockState
	lastSeen int64 // when the last record was observed, on the wall clock
}

// clockState is what a Clock saves.
type clockState struct {
	Size, Slide time.Duration
	// Watermark is event time: the windows that end at or before it are closed.
	Watermark int64
	// Newest is the newest record's time, leaving out those in the future.
	Newest int64
	// Ahead holds times in the future until the wall clock reaches them. It has the
	// newest of each slide, by the slide's start.
	Ahead map[int64]int64
}

// NewClock returns the clock of a stage, which it saves and restores itself.
func NewClock(stage *flow.Stage, windows Windows) (*Clock, error) {
	windows, err := windows.withDefaults()
	if err != nil {
		return nil, err
	}
	c := &Clock{Windows: windows, stage: stage}
	c.state = clockState{Size: c.Size, Slide: c.Slide, Watermark: never, Newest: never, Ahead: map[int64]int64{}}
	stage.UseEventTime()
	// It loads after OnOpen, in which the stage may have cleared its state.
	stage.OnRecovered(c.load)
	return c, nil
}

func (c *Clock) load(ctx context.Context) (err error) {
	c.lastSeen = time.Now().UnixNano()
	c.saved, err = c.stage.Get(ctx, clockKey)
	if c.saved == nil {
		return err
	}
	if err := json.Unmarshal(c.saved, &c.state); err != nil {
		return fmt.Errorf("step %q: its saved clock is damaged: %w", c.stage.ID(), err)
	}
	if c.state.Size != c.Size || c.state.Slide != c.Slide {
		return fmt.Errorf("step %q has saved windows of %v every %v: keep those, or give it a new name to start afresh",
			c.stage.ID(), c.state.Size, c.state.Slide)
	}
	return nil
}

// Admit returns the cause for which a record with time t must be rejected, or
// nil. A record counts in all of its windows or in none.
func (c *Clock) Admit(t int64) error {
	if t < earliest || t >= latest {
		return errRange
	}
	if t >= c.state.Watermark {
		return nil
	}
	if first, _ := c.Starts(t); c.End(first) <= c.state.Watermark {
		return option.Errorf("%w: its time is %s, and the window that ends at %s has closed; allow for it with --lateness",
			ErrLate, Time(t).Format(time.RFC3339Nano), Time(c.End(first)).Format(time.RFC3339Nano))
	}
	return nil
}

// Observe takes the times of a batch's admitted records.
func (c *Clock) Observe(times []int64) {
	if len(times) == 0 {
		return
	}
	now := time.Now().UnixNano()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastSeen = now
	for _, t := range times {
		if t <= now {
			c.state.Newest = max(c.state.Newest, t)
		} else {
			start := c.lastStart(t)
			c.state.Ahead[start] = max(c.state.Ahead[start], t)
		}
	}
}

// Advance must be called at every barrier, after the records of its batch have
// been observed. The windows whose End is at or before the result are closed.
func (c *Clock) Advance(barrier *flow.Barrier) (closed int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if barrier.CaughtUp {
		c.advance(time.Now().UnixNano(), barrier.Drained)
	}
	encoded, _ := json.Marshal(c.state) // numbers cannot fail
	if !bytes.Equal(encoded, c.saved) {
		c.saved = encoded
		c.stage.Put(clockKey, encoded)
	}
	if barrier.Drained {
		return math.MaxInt64
	}
	return c.state.Watermark
}

// advance moves event time, and asks for a barrier for when it could move again
// with no more input.
func (c *Clock) advance(now int64, drained bool) {
	s := &c.state
	for start, t := range s.Ahead {
		if start <= now {
			s.Newest = max(s.Newest, min(t, now))
		}
		if t <= now || drained {
			delete(s.Ahead, start)
		} else {
			c.stage.CheckpointBy(Time(t))
		}
	}
	if s.Newest == never {
		return
	}
	lateness, lastEnd, idleAt := int64(c.Lateness), c.End(c.lastStart(s.Newest)), c.lastSeen+int64(c.Idle)
	switch {
	case drained:
		s.Watermark = max(s.Watermark, lastEnd)
	case now >= idleAt:
		s.Watermark = max(s.Watermark, min(lastEnd, now-lateness))
	default:
		s.Watermark = max(s.Watermark, min(s.Newest, now)-lateness)
	}
	if s.Watermark < lastEnd {
		oldestOpen, _ := c.Starts(s.Watermark)
		c.stage.CheckpointBy(Time(max(idleAt, c.End(oldestOpen)+lateness)))
	}
}
