package operators

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/state"
)

// A TimeDomain is a clock by which a timer fires.
type TimeDomain uint8

const (
	// EventTime is that of Window. The end of the input fires all its timers.
	EventTime TimeDomain = iota
	// WallTime is the time of day. A timer that fell due while the pipeline was down fires at its start.
	WallTime
	// expiry is the domain in which keys expire.
	expiry
)

// A Timer is a time at which a Processor is called for a key.
type Timer struct {
	Domain TimeDomain
	At     time.Time
}

// A Processor is Process with timers and expiry. Only Key and OnItem are required.
type Processor[A any, K comparable, S, B any] struct {
	Key    func(A) K
	OnItem func(scope *Scope[K, S, B], item A) error
	// OnTimer is called at a checkpoint for each timer that is due, the earliest of a domain first.
	// Its error is a reject.
	OnTimer func(scope *Scope[K, S, B], timer Timer) error

	// At returns an item's time. Timers in EventTime need it. Lateness and Idle are those of Windows.
	At             func(A) time.Time
	Lateness, Idle time.Duration
	// Expire, unless zero, forgets a key without timers that has had no item for so long: in event
	// time if At is set, and otherwise on the wall clock.
	Expire time.Duration
}

// A Scope is one key of a Processor, during one call.
type Scope[K comparable, S, B any] struct {
	Key   K
	State *S

	timers *[2][]int64
	out    *flow.Batch[B]
}

// Emit emits a result.
func (s *Scope[K, S, B]) Emit(result B) { s.out.Items = append(s.out.Items, result) }

// SetTimer sets a timer for the key, unless it has that one already.
func (s *Scope[K, S, B]) SetTimer(domain TimeDomain, at time.Time) {
	t := state.Clamp(state.Nanos(at))
	if i, set := slices.BinarySearch(s.timers[domain], t); !set {
		s.timers[domain] = slices.Insert(s.timers[domain], i, t)
	}
}

// ClearTimers removes the key's timers in a domain.
func (s *Scope[K, S, B]) ClearTimers(domain TimeDomain) { s.timers[domain] = s.timers[domain][:0] }

// timed is the saved state of one key.
type timed[S any] struct {
	State  S
	Timers [2][]int64 // by domain, in order
	// Seen is the time of its newest item.
	Seen int64
	// Queued is, by domain, when the key is next looked at, or 0. That may be before its first timer.
	Queued [3]int64
}

func (t *timed[S]) hasTimers() bool { return len(t.Timers[EventTime])+len(t.Timers[WallTime]) > 0 }

// ProcessWith is Process for a Processor. Timers are part of the key's state, and a key takes no
// room once it has none and its state is zero.
func ProcessWith[A any, K comparable, S, B any](in flow.Stream[A], processor Processor[A, K, S, B], options ...Option) flow.Stream[B] {
	states, in := newTable[K, timed[S]](in, "process", "", options)
	states.isEmpty = func(t *timed[S]) bool { return !t.hasTimers() && reflect.ValueOf(&t.State).Elem().IsZero() }
	p := &timedProcess[A, K, S, B]{Processor: processor, states: states, lastTimer: state.Never}
	for domain := range p.queues {
		p.queues[domain] = newTimerQueue(states.stage, states.prefetch)
	}
	if processor.At != nil {
		var err error
		timing := state.Timing{Lateness: processor.Lateness, Idle: processor.Idle}
		p.clock, err = state.NewClock(states.stage, "", timing, func(int64) int64 { return p.lastTimer })
		refuse(states.stage, err)
	}
	if processor.Key == nil || processor.OnItem == nil || processor.Expire < 0 {
		refuse(states.stage, errors.New("a Processor needs Key and OnItem, and Expire must not be negative"))
	}
	states.stage.OnRecovered(func(context.Context) error { return inStep(states.stage, states.allStored(p.restore)) })
	return withResults(in, states, p.step, p.fireAll)
}

type timedProcess[A any, K comparable, S, B any] struct {
	Processor[A, K, S, B]
	states *table[K, timed[S]]
	clock  *state.Clock // nil without At
	queues [3]*timerQueue[K]
	// lastTimer is the latest timer that has been set in event time.
	lastTimer int64
	scope     Scope[K, S, B]
	times     []int64
	err       error // a misuse, which ends the run
}

// restore queues a key again, as the present Expire asks.
func (p *timedProcess[A, K, S, B]) restore(key K, saved timed[S]) error {
	e := entry[K, timed[S]]{key: key, value: saved}
	e.value.Queued = [3]int64{}
	p.queue(&e)
	if e.value.Queued != saved.Queued {
		p.states.update(key).value = e.value
	}
	return cmp.Or(p.account(), p.states.endBatch(nil))
}

// account moves the timers to disk if they are too many. It also reports a misuse.
func (p *timedProcess[A, K, S, B]) account() error {
	return cmp.Or(p.err, p.queues[EventTime].account(), p.queues[WallTime].account(), p.queues[expiry].account())
}

func (p *timedProcess[A, K, S, B]) step(in *flow.Batch[A], out *flow.Batch[B]) error {
	now := time.Now().UnixNano()
	p.times = p.times[:0]
	places := addKeys(p.states, in.Items, p.Key)
	tryEach(in, out, func(i int) error { return p.addItem(in.Items[i], places[i], now, out) })
	if p.clock != nil {
		p.clock.Observe(p.times)
	}
	return p.account()
}

func (p *timedProcess[A, K, S, B]) addItem(item A, at place, t int64, out *flow.Batch[B]) error {
	e := p.states.updateAt(at)
	if p.clock != nil {
		t = state.Nanos(p.At(item))
		if err := state.CheckTime(t); err != nil {
			return err
		}
		p.times = append(p.times, t)
	}
	if e.value.Seen == 0 && p.states.isEmpty(&e.value) { // it is the key's first item
		e.value.Seen = t
	}
	p.expire(&e.value, t) // so that a backlog gives what the live stream gave
	e.value.Seen = max(e.value.Seen, t)
	defer p.queue(e)
	return p.OnItem(p.scopeOf(e, out), item)
}

func (p *timedProcess[A, K, S, B]) scopeOf(e *entry[K, timed[S]], out *flow.Batch[B]) *Scope[K, S, B] {
	p.scope = Scope[K, S, B]{e.key, &e.value.State, &e.value.Timers, out}
	return &p.scope
}

// expire forgets a key's state if it has expired by a time.
func (p *timedProcess[A, K, S, B]) expire(t *timed[S], by int64) {
	if p.Expire > 0 && by-t.Seen >= int64(p.Expire) && !t.hasTimers() {
		var zero S
		t.State = zero
	}
}

// queue sees that a key is looked at no later than its first timers, and when it expires.
func (p *timedProcess[A, K, S, B]) queue(e *entry[K, timed[S]]) {
	t := &e.value
	lookAt := func(domain TimeDomain, at int64) {
		if t.Queued[domain] == 0 || at < t.Queued[domain] {
			t.Queued[domain] = at
			p.queues[domain].Add(at, e.key)
		}
	}
	for domain, timers := range t.Timers {
		if len(timers) > 0 {
			lookAt(TimeDomain(domain), timers[0])
		}
	}
	inEventTime := t.Timers[EventTime]
	switch {
	case t.hasTimers() && p.OnTimer == nil, len(inEventTime) > 0 && p.clock == nil:
		p.err = errors.New("a timer needs OnTimer, and one in event time needs At too")
	case len(inEventTime) > 0:
		p.lastTimer = max(p.lastTimer, inEventTime[len(inEventTime)-1])
	case p.Expire > 0 && !p.states.isEmpty(t) && !t.hasTimers():
		lookAt(expiry, t.Seen+int64(p.Expire))
	}
}

func (p *timedProcess[A, K, S, B]) fireAll(barrier *flow.Barrier, out *results[B]) error {
	stage, now := p.states.stage, time.Now().UnixNano()
	expired := now
	if p.clock != nil {
		p.clock.Advance(barrier)
		until := p.clock.Watermark()
		if barrier.Drained {
			until = max(until, p.lastTimer) // not for ever, since a timer may set the next
		}
		p.fire(EventTime, until, out)
		if next, ok := p.queues[EventTime].Next(); ok {
			p.clock.WakeFor(next)
		}
		expired = p.clock.Supported()
	}
	p.fire(WallTime, now, out)
	p.fire(expiry, expired, out)
	if next, ok := p.queues[WallTime].Next(); ok {
		stage.CheckpointBy(state.Time(next))
	}
	if next, ok := p.queues[expiry].Next(); ok && p.clock == nil {
		stage.CheckpointBy(state.Time(max(next, now+int64(time.Second))))
	}
	return p.account()
}

// fire deals with what is due in a domain.
func (p *timedProcess[A, K, S, B]) fire(domain TimeDomain, until int64, out *results[B]) {
	popped := 0
	for at, key := range p.queues[domain].PopUntil(until) {
		popped++
		if popped%resultsPerBatch == 0 {
			p.err = cmp.Or(p.account(), p.states.endBatch(nil), out.flush())
		}
		if p.err != nil {
			return
		}
		e := p.states.update(key)
		t := &e.value
		if t.Queued[domain] != at {
			continue
		}
		t.Queued[domain] = 0
		if domain == expiry {
			p.expire(t, until)
		} else if timers := t.Timers[domain]; len(timers) > 0 && timers[0] == at {
			t.Timers[domain] = timers[1:]
			// A timer has no origin, so it passes for an item of a batch without any.
			tryEach(&flow.Batch[Timer]{Items: make([]Timer, 1)}, &out.Batch, func(int) error {
				return p.OnTimer(p.scopeOf(e, &out.Batch), Timer{domain, state.Time(at)})
			})
		}
		p.queue(e)
	}
}
