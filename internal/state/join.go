package state

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/stored"
)

const (
	joinKey = "join"
	// joinVersion is the format of a join's saved state and entries.
	joinVersion = 1
	// bucketEntries is about the least number of entries for which a bucket pays.
	bucketEntries = 256
)

// A Side is one of the two inputs of a join. Its number is saved.
type Side uint8

// The sides. An outer join reports the unmatched entries of the left one.
const (
	Left Side = iota
	Right
)

// JoinRules say which entries of a join match.
type JoinRules struct {
	// Timed says that entries have times, and match only if the right one's is From to To
	// after the left one's, both included. Otherwise their Time must be 0.
	Timed    bool
	From, To time.Duration
	Timing   Timing
	// Outer has the join report the left entries that match nothing.
	Outer bool
}

// Check returns what NewJoin would find wrong with the rules.
func (r JoinRules) Check() error {
	if r.From > r.To || r.From < -maxSpan || r.To > maxSpan {
		return errors.New("a range of time must go from earlier to later, and at most 20 years either way")
	}
	return r.Timing.Check()
}

// A Join pairs the entries of two streams that have the same key and are close in time.
//
// Each side is a log, divided into buckets by time. A bucket is indexed only once the other
// side searches it, and leaves memory when it is not used or too large. So neither side need wait for the
// other, and the pairs do not depend on the order of arrival.
//
// Admit may be called by any worker. The other methods belong in serial steps.
type Join struct {
	JoinRules
	stage *flow.Stage
	clock *Clock // nil unless Timed
	cache *pageCache

	state joinState
	saved string
	times []int64
	// expired is, for each side, the number of the first bucket that is kept.
	expired [2]int64
}

// joinState is what a Join saves besides its entries.
type joinState struct {
	Version  int
	From, To time.Duration
	// Shift is the logarithm of a bucket's span. It is 0 until the first entries have come.
	Shift int

	// A left entry is decided, as matched or not, if it came before the present Round and
	// its matches must all be before the time Decided.
	Round   uint64
	Decided int64
	// Late lists the left buckets that have had entries in this round with no time to wait.
	Late []int64 `json:",omitempty"`
	// Newest is the time of the newest left entry.
	Newest int64
}

// NewJoin returns the join of a stage, which it saves and restores itself.
func NewJoin(stage *flow.Stage, rules JoinRules) (j *Join, err error) {
	if err := rules.Check(); err != nil {
		return nil, err
	}
	j = &Join{JoinRules: rules, stage: stage, cache: newPageCache(stage), expired: [2]int64{Never, Never}}
	j.state = joinState{Version: joinVersion, From: rules.From, To: rules.To, Decided: Never, Newest: Never}
	if rules.Timed {
		j.clock, err = NewClock(stage, "", rules.Timing, func(newest int64) int64 { return newest + int64(max(rules.To, 0)) + 1 })
	}
	stage.OnRecovered(func(ctx context.Context) error {
		if err := j.restore(ctx); err != nil {
			return j.cache.inStep(err)
		}
		return j.cache.inStep(j.cache.restore(ctx))
	})
	return j, err
}

func (j *Join) restore(ctx context.Context) error {
	saved, err := j.stage.Get(ctx, joinKey)
	if saved == nil {
		return err
	}
	j.saved = string(saved)
	if json.Unmarshal(saved, &j.state) != nil {
		return checkpoint.ErrDamaged
	}
	if err := stored.CheckVersion(j.state.Version, joinVersion); err != nil {
		return err
	}
	if j.state.From != j.From || j.state.To != j.To {
		return fmt.Errorf("it was saved for times from %v to %v: keep those, or give the step a new name to start afresh", j.state.From, j.state.To)
	}
	return nil
}

// Admit returns the cause for which a record with time t must be rejected, or nil.
func (j *Join) Admit(t int64) error {
	if err := CheckTime(t); err != nil || t >= j.clock.Horizon() {
		return err
	}
	flag := "--keep-windows"
	if j.Timing.RejectLate {
		flag = "--lateness"
	}
	return option.Errorf("%w: its time is %s, and the records before %s are forgotten; allow for it with "+flag, ErrLate, shown(t), shown(j.clock.Horizon()))
}

// reach returns the times that the matches of an entry may have.
func (j *Join) reach(side Side, t int64) (first, last int64) {
	if side == Left {
		return t + int64(j.From), t + int64(j.To)
	}
	return t - int64(j.To), t - int64(j.From)
}

// Observe moves event time by a batch's entries. It must come before they are added.
func (j *Join) Observe(entries []Entry) {
	if !j.Timed || len(entries) == 0 {
		return
	}
	j.times = j.times[:0]
	for i := range entries {
		j.times = append(j.times, entries[i].Time)
	}
	j.clock.Observe(j.times)
	if j.state.Shift == 0 {
		// An entry's matches are then in at most two buckets, and sparse entries share one.
		slices.Sort(j.times)
		quarter := len(j.times) / 4
		gap := (uint64(j.times[len(j.times)-1-quarter]) - uint64(j.times[quarter])) / uint64(len(j.times)-2*quarter)
		j.state.Shift = bits.Len64(max(uint64(j.To-j.From), min(gap, uint64(time.Hour))*bucketEntries, uint64(time.Second)))
	}
}

// Add keeps entries for those that the other side has yet to bring. It copies them.
func (j *Join) Add(side Side, entries []Entry) {
	var b *bucket
	for i := range entries {
		e := &entries[i]
		if number := e.Time >> j.state.Shift; b == nil || b.number != number {
			b = j.cache.bucket(bucketID{side, number})
		}
		j.cache.add(b, e, j.state.Round)
		if j.Outer && side == Left {
			j.state.Newest = max(j.state.Newest, e.Time)
			if j.due(e.Time) && b.lateIn != j.state.Round+1 {
				b.lateIn, j.state.Late = j.state.Round+1, append(j.state.Late, b.number)
			}
		}
	}
}

// EndBatch must follow the other calls for a batch. It moves entries to disk if they are too many.
func (j *Join) EndBatch() error { return j.cache.inStep(j.cache.endUse()) }

// eachMatch visits the left entries that match one of a probe's entries, until told to stop. Unlike
// the probe's own search, it sees the entries that have been added since.
func (j *Join) eachMatch(ctx context.Context, p *Probe, e Entry, visit func(x *keyIndex, id uint32) (more bool)) error {
	first, last, hash := e.Time+p.from, e.Time+p.to, hashOf(e.Key)
	for number := last >> p.shift; number >= first>>p.shift; number-- {
		b := j.cache.buckets[bucketID{Left, number}]
		if b == nil {
			continue
		}
		recent, err := j.cache.indexOf(ctx, b)
		if err != nil {
			return err
		}
		indexes := [...]*keyIndex{recent, nil}
		if b.cold > 0 {
			if indexes[1], err = j.coldIndex(p, b); err != nil {
				return err
			}
		}
		for _, x := range indexes {
			if x == nil {
				continue
			}
			for id := x.next(x.find(e.Key, hash).newest, first, last); id != 0; id = x.next(x.links[id].previous, first, last) {
				if !visit(x, id) {
					return nil
				}
			}
		}
	}
	return nil
}

// AddFirsts adds the left entries that match no earlier left one, and appends their indexes to
// firsts. With it, a Join of one stream removes duplicates. It includes Observe.
func (j *Join) AddFirsts(ctx context.Context, entries []Entry, firsts []uint32) ([]uint32, error) {
	j.Observe(entries)
	p := j.newProbe(Left, entries)
	for i, e := range entries {
		first := true
		err := j.eachMatch(ctx, &p, e, func(*keyIndex, uint32) (more bool) {
			first = false
			return false
		})
		if err != nil {
			return nil, j.cache.inStep(err)
		}
		if first {
			j.Add(Left, entries[i:i+1])
			firsts = append(firsts, uint32(i))
		}
	}
	return firsts, nil
}

// Checkpoint must be called at every barrier. It reports the left entries that have turned
// out to be unmatched, in slices that the callee may keep, and saves the state.
func (j *Join) Checkpoint(ctx context.Context, barrier *flow.Barrier, report func(unmatched []Entry) error) error {
	if j.Timed {
		j.clock.Advance(barrier)
	}
	if j.Outer && barrier.CaughtUp {
		if err := j.decide(ctx, barrier.Drained, report); err != nil {
			return err
		}
	}
	if j.Timed && barrier.CaughtUp {
		if err := j.expire(barrier); err != nil {
			return j.cache.inStep(err)
		}
	}
	if err := j.cache.save(barrier); err != nil {
		return err
	}
	encoded, _ := json.Marshal(j.state) // numbers cannot fail
	if string(encoded) != j.saved {
		j.saved = string(encoded)
		j.stage.Put(joinKey, encoded)
	}
	return j.EndBatch()
}

// expire forgets the entries that no admitted record can match any more.
func (j *Join) expire(barrier *flow.Barrier) (err error) {
	horizon := j.clock.Horizon()
	if horizon == Never {
		return nil
	}
	keptFrom := [2]int64{Left: horizon - int64(j.To), Right: horizon + int64(j.From)}
	if j.Outer { // these tell whether the left entries that are kept have a match
		keptFrom[Right] = min(horizon, keptFrom[Left]) + int64(j.From)
	}
	for side, t := range keptFrom {
		if number := t >> j.state.Shift; number > j.expired[side] {
			j.expired[side] = number
			err = cmp.Or(err, j.cache.expire(barrier, Side(side), number))
		}
	}
	return err
}
