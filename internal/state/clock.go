package state

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"time"

	"github.com/streamer/streamer/flow"
)

const (
	// clockKey, followed by its name, is where a Clock is saved in its stage's table.
	clockKey = "\x00clock"
	// defaultIdle is how long a stream must be quiet, unless its lateness is longer.
	defaultIdle = time.Minute
	// defaultKeep is how long results can be revised.
	defaultKeep = 7 * day
	// sampleSize is how many records in a row must mostly agree on a time to support it.
	sampleSize = 63
)

// Timing says when results are written, and for how long they can change.
type Timing struct {
	// Lateness is how far the watermark stays behind the newest record.
	Lateness time.Duration
	// Idle is how long a stream that has caught up must be quiet before the watermark moves
	// on by itself, and the longest that a waiting file holds it back.
	Idle time.Duration
	// Keep is how far behind event time a result can still be revised.
	Keep time.Duration
	// RejectLate makes results final when they are written.
	RejectLate bool
}

// Check returns what NewClock would find wrong with the timing.
func (t Timing) Check() error {
	switch {
	case min(t.Lateness, t.Idle, t.Keep) < 0:
		return errors.New("the lateness, the idle time and the time to keep windows must not be negative")
	case max(t.Lateness, t.Idle, t.Keep) > maxSpan:
		return errors.New("the lateness, the idle time and the time to keep windows must be at most 20 years")
	}
	return nil
}

// A Clock is the event time of one stream. Its watermark says when a result is written, and may
// run ahead, because a result can be revised. Its horizon says when a result is final and its
// state is dropped, so that never follows idle time or an outlier.
//
// Any worker may call Observe. Advance belongs in a serial step that comes no earlier than that.
// The other methods tell what the last Advance decided.
type Clock struct {
	timing Timing
	stage  *flow.Stage
	key    string
	inputs *inputs
	reach  func(newest int64) int64
	saved  []byte

	mu    sync.Mutex
	state clockState
	// These are on the wall clock: when a record was last observed, and when one that was not
	// dated in the future.
	lastSeen, lastTimely int64
	// unsettled holds what had been read at recent barriers, until it has settled.
	unsettled []progress
	// settled is the time on the wall clock up to which the input is taken to be complete.
	settled int64
	// held is when the waiting files stop holding event time back, or 0 if none does.
	held              int64
	caughtUp, drained bool
}

// clockState is what a Clock saves.
type clockState struct {
	// Size, Slide and Zone are those of a WindowClock. For a SessionClock, Size is the gap.
	Size, Slide time.Duration `json:",omitempty"`
	Zone        string        `json:",omitempty"`

	Watermark, Horizon int64
	// Supported is what Reading was when the input had last settled.
	Supported int64
	// Newest is the newest record's time, leaving out those in the future.
	Newest int64
	// Ahead holds times in the future until the wall clock reaches them: the newest in each of
	// a few stretches of time, by its start.
	Ahead map[int64]int64
	// Reading is the greatest median of a full Sample.
	Reading int64
	Sample  []int64 `json:",omitempty"`
}

// A progress is how far the records had got at a time on the wall clock.
type progress struct{ at, newest, supported int64 }

// NewClock returns a clock, which saves and restores itself under a name in the stage. reach
// returns how far idle time may take the watermark, given the newest record's time.
func NewClock(stage *flow.Stage, name string, timing Timing, reach func(newest int64) int64) (*Clock, error) {
	if err := timing.Check(); err != nil {
		return nil, err
	}
	timing.Idle, timing.Keep = cmp.Or(timing.Idle, max(defaultIdle, timing.Lateness)), cmp.Or(timing.Keep, defaultKeep)
	c := &Clock{timing: timing, stage: stage, key: clockKey + name, inputs: flow.Shared[inputs](stage.Pipeline()), reach: reach}
	c.state = clockState{Watermark: Never, Horizon: Never, Supported: Never, Newest: Never, Reading: Never, Ahead: map[int64]int64{}}
	c.inputs.idle, c.inputs.clocks = max(c.inputs.idle, timing.Idle), append(c.inputs.clocks, c)
	stage.UseEventTime()
	// It loads after OnOpen, in which the stage may have cleared its state.
	stage.OnRecovered(c.load)
	return c, nil
}

func (c *Clock) load(ctx context.Context) (err error) {
	c.lastSeen = time.Now().UnixNano()
	c.lastTimely = c.lastSeen
	c.saved, err = c.stage.Get(ctx, c.key)
	if c.saved == nil {
		return err
	}
	// Format 1 has no horizon. It kept no closed window, so those stay final.
	c.state.Horizon = latest
	if err := json.Unmarshal(c.saved, &c.state); err != nil {
		return fmt.Errorf("step %q: its saved clock is damaged: %w", c.stage.ID(), err)
	}
	c.state.Horizon = min(c.state.Horizon, c.state.Watermark)
	c.report()
	return nil
}

// report shows the watermark in the stage's statistics.
func (c *Clock) report() {
	if c.state.Watermark != Never {
		c.stage.Stats.Watermark.Store(c.state.Watermark)
	}
}

// RejectLate sets Timing.RejectLate, while the pipeline is built.
func (c *Clock) RejectLate() { c.timing.RejectLate = true }

// Watermark returns the time up to which results are written.
func (c *Clock) Watermark() int64 { return c.state.Watermark }

// Supported returns the newest time that many records agree on. Like the watermark, it waits
// for a backlog and for files that settle.
func (c *Clock) Supported() int64 { return c.state.Supported }

// Horizon returns the time up to which results are final.
func (c *Clock) Horizon() int64 { return c.state.Horizon }

// Observe takes the times of a batch's admitted records.
func (c *Clock) Observe(times []int64) {
	if len(times) == 0 {
		return
	}
	now, newest := time.Now().UnixNano(), slices.Max(times)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastSeen = now
	if newest <= now {
		c.state.Newest, c.lastTimely = max(c.state.Newest, newest), now
	} else {
		c.observeAhead(times, now)
	}
	s := &c.state
	for i, step := 0, max(1, len(times)/sampleSize); i < len(times); i += step {
		s.Sample = append(s.Sample, min(times[i], now))
		if len(s.Sample) == sampleSize {
			slices.Sort(s.Sample)
			s.Reading, s.Sample = max(s.Reading, s.Sample[sampleSize/2]), s.Sample[:0]
		}
	}
}

// ObserveElsewhere tells a stage's clock the times of records that went to other partitions of
// the same step, so that a partition with quiet keys writes its results when the others do.
// These times move the watermark, and never the horizon.
func ObserveElsewhere(stage *flow.Stage, times []int64) {
	for _, c := range flow.Shared[inputs](stage.Pipeline()).clocks {
		if c.stage == stage {
			c.mu.Lock()
			c.lastSeen = time.Now().UnixNano()
			c.observeAhead(times, c.lastSeen)
			c.mu.Unlock()
		}
	}
}

// observeAhead notes the newest of some times, of which any may be in the future.
func (c *Clock) observeAhead(times []int64, now int64) {
	for _, t := range times {
		if t <= now {
			c.state.Newest, c.lastTimely = max(c.state.Newest, t), now
			continue
		}
		// The further ahead, the longer the stretch, so that there are only a few.
		shift := max(bits.Len64(uint64(t-now))-4, 28)
		start := t >> shift << shift
		c.state.Ahead[start] = max(c.state.Ahead[start], t)
	}
}

// Advance must be called at every barrier, after the records of its batch have been observed.
func (c *Clock) Advance(barrier *flow.Barrier) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.caughtUp, c.drained = barrier.CaughtUp, barrier.Drained
	if barrier.CaughtUp {
		c.advance(time.Now().UnixNano())
		c.report()
	}
	encoded, _ := json.Marshal(c.state) // numbers cannot fail
	if !bytes.Equal(encoded, c.saved) {
		c.saved = encoded
		c.stage.Put(c.key, encoded)
	}
}

func (c *Clock) advance(now int64) {
	s, lateness := &c.state, c.timing.Lateness
	c.settled, c.held = c.inputs.settled(now, c.timing.Idle)
	if c.drained {
		c.settled = now
	}
	c.takeAhead(now)
	if n := len(c.unsettled); n == 0 || c.unsettled[n-1].newest < s.Newest || c.unsettled[n-1].supported < s.Reading {
		c.unsettled = append(c.unsettled, progress{c.lastSeen, s.Newest, s.Reading})
	}
	for ; len(c.unsettled) > 0 && c.unsettled[0].at <= c.settled; c.unsettled = c.unsettled[1:] {
		s.Watermark = max(s.Watermark, minus(c.unsettled[0].newest, lateness))
		s.Supported = max(s.Supported, c.unsettled[0].supported)
	}
	switch {
	case s.Newest == Never:
	case c.drained && c.timing.RejectLate:
		s.Watermark = max(s.Watermark, c.reach(s.Newest))
	case now >= c.lastSeen+int64(c.timing.Idle) && c.settled >= c.lastSeen:
		moved := min(s.Newest+c.settled-c.lastSeen, now)
		s.Watermark = max(s.Watermark, min(minus(moved, lateness), c.reach(s.Newest)))
	}
	if c.timing.RejectLate {
		s.Horizon = s.Watermark
	} else {
		s.Horizon = max(s.Horizon, min(minus(minus(s.Supported, lateness), c.timing.Keep), s.Watermark))
	}
}

// takeAhead lets the times that were in the future count, as the wall clock reaches them. One
// that is far beyond the other records waits until those have stopped.
func (c *Clock) takeAhead(now int64) {
	s, idle := &c.state, int64(c.timing.Idle)
	for start, t := range s.Ahead {
		from := start
		if s.Newest != Never && start > s.Newest+idle {
			from = max(start, c.lastTimely+idle)
		}
		if from <= now {
			s.Newest = max(s.Newest, min(t, now))
		}
		if t <= s.Newest || c.drained {
			delete(s.Ahead, start)
		} else {
			c.stage.CheckpointBy(Time(max(t, from)))
		}
	}
}

// WakeFor asks for a barrier for when the watermark can reach t without more input. Call it
// after Advance.
func (c *Clock) WakeFor(t int64) {
	s, lateness := &c.state, int64(c.timing.Lateness)
	if !c.caughtUp || s.Newest == Never {
		return // more input brings a barrier
	}
	for _, p := range c.unsettled {
		if minus(p.newest, c.timing.Lateness) >= t {
			c.wakeWhenSettled(p.at)
			return
		}
	}
	if t <= c.reach(s.Newest) {
		quiet := c.settledAt(c.lastSeen + max(0, t+lateness-s.Newest))
		c.stage.CheckpointBy(Time(max(quiet, c.lastSeen+int64(c.timing.Idle), t+lateness)))
	}
}

func (c *Clock) wakeWhenSettled(read int64) { c.stage.CheckpointBy(Time(c.settledAt(read))) }

// settledAt returns when what was read at a time on the wall clock will have settled.
func (c *Clock) settledAt(read int64) int64 {
	at := read + int64(c.inputs.settle)
	if waitingSince := c.held - int64(c.timing.Idle); waitingSince < at {
		return max(at, c.held)
	}
	return at
}
