package steps

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
	"github.com/streamer/streamer/internal/query/steps/keys"
	"github.com/streamer/streamer/internal/state"
)

// An aggregator merges the workers' shares at each barrier, and emits and saves the groups.
type aggregator struct {
	plan  *plan
	stage *flow.Stage
	clock *state.Clock // nil without windows
	// paneUnit divides the start of every pane. Counting in it keeps keys short.
	paneUnit int64
	shares   []*share
	round    uint64

	all     *groups
	format  string
	oldest  int64 // the start of the oldest window
	changes changes
	journal *journal
	memory  holding
	arena   record.Arena
}

func newAggregator(p *plan, stage *flow.Stage) *aggregator {
	a := &aggregator{plan: p, stage: stage, round: 1, all: p.newGroups(), oldest: math.MaxInt64, memory: holding{stage: stage}}
	if p.windowed() {
		a.clock, _ = state.NewClock(stage, p.Windows) // the plan has checked them
		a.paneUnit = new(big.Int).GCD(nil, nil, big.NewInt(int64(a.clock.Size)), big.NewInt(int64(a.clock.Slide))).Int64()
	}
	a.journal = newJournal(stage, a.read, func() error { return a.memory.set(a.all.size()) })
	return a
}

func (a *aggregator) step(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[report]) error) error {
	barrier := in.Barrier
	if barrier == nil {
		return nil
	}
	debuts := a.takeShares()
	if a.stage.Pipeline().Atomic() && a.clock == nil && len(debuts) > 0 {
		return a.emitInPlace(debuts, emit)
	}
	if err := a.collect(debuts); err != nil {
		return err
	}
	from, due := a.all, []uint32(nil)
	if a.clock != nil {
		due = a.closeWindows(a.clock.Advance(barrier))
	} else {
		due = a.takeDue(barrier)
	}
	a.journal.save(a.all != from, func(whole bool) { a.write(whole, len(due) > 0) })
	a.changes.settle()
	if len(due) == 0 && barrier.Drained {
		// So that an empty output gets its header.
		return emit(flow.Batch[report]{Items: []report{{from, nil, a.format}}})
	}
	for ids := range slices.Chunk(due, blockRows) {
		if err := emit(flow.Batch[report]{Items: []report{{from, ids, a.format}}}); err != nil {
			return err
		}
	}
	return a.memory.set(a.all.size())
}

// takeShares empties the shares, and returns their groups in the order of their first records.
func (a *aggregator) takeShares() (debuts []debut) {
	var formatPlace fold.Place
	for _, s := range a.shares {
		for _, p := range s.partials {
			debuts = append(debuts, p.debuts...)
		}
		if s.format != "" && (a.format == "" || s.formatPlace.Compare(formatPlace) < 0) {
			a.format, formatPlace = s.format, s.formatPlace
		}
		s.partials, s.format = nil, ""
	}
	a.round++
	slices.SortFunc(debuts, func(x, y debut) int { return x.place.Compare(y.place) })
	return debuts
}

// collect merges groups into all.
func (a *aggregator) collect(debuts []debut) error {
	most, total := 0, 0
	for _, d := range debuts {
		most, total = max(most, int(d.to)), total+int(d.to-d.from)
	}
	a.all.reserve(min(total, 2*most)) // growing there would copy millions of groups again and again
	m := merger{into: a.all, arena: &a.arena}
	if p := a.stage.Pipeline(); !p.Atomic() {
		compare := p.Endless() && a.clock == nil
		m.touch = func(ids []uint32) { a.changes.touch(a.all, ids, compare) }
	}
	for _, d := range debuts {
		for id := d.from; id < d.to; id++ {
			// Sliding windows may multiply a group by thousands, so the limit cannot wait for the end.
			if a.place(&m, d.groups, id); id%64 > 0 {
				continue
			}
			if err := a.memory.set(a.all.size()); err != nil {
				return err
			}
		}
		m.flush()
	}
	for _, s := range a.shares {
		_ = s.held.set(0) // only growth fails
	}
	return a.memory.set(a.all.size())
}

// place merges a partial's group into its own, or into one for each window of its pane.
func (a *aggregator) place(m *merger, from *groups, id uint32) {
	key := from.keys.Key(id)
	if a.clock == nil {
		m.add(key, from, id)
		return
	}
	pane, key := keys.Cut(key)
	start, last := a.clock.Starts(pane * a.paneUnit)
	for a.oldest = min(a.oldest, start); start <= last; start += int64(a.clock.Slide) {
		m.add(keys.Within(m.arena, start, key), from, id)
	}
}

// A merger merges groups a block at a time.
type merger struct {
	into  *groups
	arena *record.Arena
	// touch, unless nil, is told of the groups that are about to change.
	touch func(ids []uint32)

	from   *groups
	keys   []record.Value
	theirs []uint32
}

// add merges a group of from into the one with a key, which may lie in the arena.
// Flush before going on to another from.
func (m *merger) add(key record.Value, from *groups, id uint32) {
	if m.from, m.keys, m.theirs = from, append(m.keys, key), append(m.theirs, id); len(m.keys) == blockRows {
		m.flush()
	}
}

func (m *merger) flush() {
	if len(m.keys) == 0 {
		return
	}
	ids := m.into.adopt(m.arena, m.keys, m.from, m.theirs)
	if m.touch != nil {
		m.touch(ids)
	}
	m.into.merge(ids, m.from, m.theirs)
	m.keys, m.theirs = m.keys[:0], m.theirs[:0]
	m.arena.Reset()
}

// closeWindows returns the groups of the windows that end by a time, and
// replaces all with the others.
func (a *aggregator) closeWindows(closed int64) (due []uint32) {
	from := a.all
	if from.keys.Len() == 0 || a.clock.End(a.oldest) > closed {
		return nil
	}
	a.all, a.oldest, a.changes = a.plan.newGroups(), math.MaxInt64, changes{}
	m := merger{into: a.all, arena: &a.arena}
	starts := make([]int64, from.keys.Len())
	for id := range uint32(len(starts)) {
		key := from.keys.Key(id)
		if starts[id], _ = keys.Cut(key); a.clock.End(starts[id]) <= closed {
			due = append(due, id)
		} else {
			a.oldest = min(a.oldest, starts[id])
			m.add(key, from, id)
		}
	}
	m.flush()
	slices.SortFunc(due, func(x, y uint32) int { return cmp.Or(cmp.Compare(starts[x], starts[y]), cmp.Compare(x, y)) })
	return due
}

// takeDue returns the groups to emit where there are no windows.
func (a *aggregator) takeDue(barrier *flow.Barrier) []uint32 {
	if barrier.Drained && a.all.width == 0 && a.all.keys.Len() == 0 {
		// The count of no records is 0.
		ids, _ := a.all.keys.Add(&a.arena, keys.Join(&a.arena, nil, 1))
		a.all.grow()
		a.changes.touch(a.all, ids, false)
	}
	p := a.stage.Pipeline()
	if p.Atomic() {
		return new(record.Arena).Sequence(a.all.keys.Len())
	}
	a.changes.markDue(a.all)
	if !p.Endless() && !barrier.Drained {
		return nil
	}
	return a.changes.takeDue()
}
