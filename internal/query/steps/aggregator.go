package steps

import (
	"cmp"
	"context"
	"math"
	"math/big"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/query/steps/keys"
	"github.com/streamer/streamer/internal/state"
)

// An aggregator is the state of an Aggregate step. Between barriers each worker aggregates
// into its own tables. At a barrier the aggregator merges those into one table, saves what
// changed, and emits the groups that are due.
type aggregator struct {
	compiled *compiledAggregation
	stage    *flow.Stage
	clock    *state.Clock // nil without windows
	// paneUnit divides the start time of every pane (see pane). Keys hold that time in this
	// unit, which keeps them short.
	paneUnit int64
	workers  []*aggregateWorker
	round    uint64 // counts barriers, from 1

	all        *groupTable // the merged groups
	format     string      // the format of the input, which is the default for output
	oldest     int64       // the start of the oldest window
	inputTypes commonTypes
	changes    changes
	journal    *journal
	memory     memoryAccount
	arena      record.Arena
}

func newAggregator(p *compiledAggregation, stage *flow.Stage) *aggregator {
	a := &aggregator{compiled: p, stage: stage, round: 1, all: p.newGroupTable(), oldest: math.MaxInt64, memory: memoryAccount{stage: stage}}
	if p.windowed() {
		a.clock, _ = state.NewClock(stage, p.Windows) // compile has checked them
		a.paneUnit = new(big.Int).GCD(nil, nil, big.NewInt(int64(a.clock.Size)), big.NewInt(int64(a.clock.Slide))).Int64()
	}
	a.journal = newJournal(stage, a.read, func() error { return a.memory.set(a.all.size()) })
	return a
}

func (a *aggregator) step(_ context.Context, in *flow.Batch[none], emit func(flow.Batch[resultRows]) error) error {
	barrier := in.Barrier
	if barrier == nil {
		return nil
	}
	added := a.takeNewGroups()
	if a.stage.Pipeline().Atomic() && a.clock == nil && len(added) > 0 {
		return a.emitInPlace(added, emit)
	}
	if err := a.collect(added); err != nil {
		return err
	}
	from, due := a.all, []uint32(nil)
	if a.clock != nil {
		due = a.closeWindows(a.clock.Advance(barrier))
	} else {
		due = a.takeDue(barrier)
	}
	a.journal.save(a.all != from, func(whole bool) { a.write(whole, len(due) > 0) })
	a.changes.clearTouched()
	if len(due) == 0 && barrier.Drained {
		// Emit an empty block, so that an empty output gets its header.
		return emit(flow.Batch[resultRows]{Items: []resultRows{{from, nil, a.format}}})
	}
	for ids := range slices.Chunk(due, blockRows) {
		if err := emit(flow.Batch[resultRows]{Items: []resultRows{{from, ids, a.format}}}); err != nil {
			return err
		}
	}
	return a.memory.set(a.all.size())
}

// takeNewGroups takes the partial results from the workers. It returns their groups in the
// order of each group's first record.
func (a *aggregator) takeNewGroups() (added []newGroups) {
	var formatPosition aggregate.Position
	for _, s := range a.workers {
		for _, p := range s.partials {
			added = append(added, p.added...)
		}
		if s.format != "" && (a.format == "" || s.formatPosition.Compare(formatPosition) < 0) {
			a.format, formatPosition = s.format, s.formatPosition
		}
		s.partials, s.format = nil, ""
	}
	a.round++
	slices.SortFunc(added, func(x, y newGroups) int { return x.position.Compare(y.position) })
	return added
}

// collect merges the workers' groups into a.all.
func (a *aggregator) collect(added []newGroups) error {
	most, total := 0, 0
	for _, d := range added {
		most, total = max(most, int(d.to)), total+int(d.to-d.from)
	}
	a.all.reserve(min(total, 2*most)) // growing step by step would copy millions of groups repeatedly
	m := merger{into: a.all, arena: &a.arena}
	if p := a.stage.Pipeline(); !p.Atomic() {
		compare := p.Endless() && a.clock == nil
		m.beforeChange = func(ids []uint32) { a.changes.touch(a.all, ids, compare) }
	}
	for _, d := range added {
		for id := d.from; id < d.to; id++ {
			a.mergeGroup(&m, d.table, id)
			// Sliding windows may multiply a group by thousands, so check the memory limit as we go.
			if id%64 > 0 {
				continue
			}
			if err := a.memory.set(a.all.size()); err != nil {
				return err
			}
		}
		m.flush()
	}
	for _, s := range a.workers {
		_ = s.workerMemory.set(0) // releasing memory cannot fail
	}
	return a.memory.set(a.all.size())
}

// mergeGroup merges one of a worker's groups into a.all. With windows, the group belongs
// to a pane, and is merged into each window that contains the pane.
func (a *aggregator) mergeGroup(m *merger, from *groupTable, id uint32) {
	key := from.keys.Key(id)
	if a.clock == nil {
		m.add(key, from, id)
		return
	}
	pane, key := keys.CutPrefix(key)
	start, last := a.clock.Starts(pane * a.paneUnit)
	a.oldest = min(a.oldest, start)
	for ; start <= last; start += int64(a.clock.Slide) {
		m.add(keys.WithPrefix(m.arena, start, key), from, id)
	}
}

// A merger merges groups into a table. It buffers them, because hash lookups are faster in
// batches.
type merger struct {
	into  *groupTable
	arena *record.Arena
	// beforeChange, unless nil, is called with the groups that are about to change.
	beforeChange func(ids []uint32)

	from     *groupTable
	keys     []record.Value
	otherIDs []uint32
}

// add queues group id of from, to be merged into the group with the given key. The key may
// be in m.arena. Call flush before adding from another table.
func (m *merger) add(key record.Value, from *groupTable, id uint32) {
	m.from, m.keys, m.otherIDs = from, append(m.keys, key), append(m.otherIDs, id)
	if len(m.keys) == blockRows {
		m.flush()
	}
}

func (m *merger) flush() {
	if len(m.keys) == 0 {
		return
	}
	ids := m.into.addKeys(m.arena, m.keys, m.from, m.otherIDs)
	if m.beforeChange != nil {
		m.beforeChange(ids)
	}
	m.into.merge(ids, m.from, m.otherIDs)
	m.keys, m.otherIDs = m.keys[:0], m.otherIDs[:0]
	m.arena.Reset()
}

// closeWindows returns the groups of the windows that end at or before closed, in output
// order. It replaces a.all by a new table with the remaining groups, so the returned ids
// refer to the old table.
func (a *aggregator) closeWindows(closed int64) (due []uint32) {
	from := a.all
	if from.keys.Len() == 0 || a.clock.End(a.oldest) > closed {
		return nil
	}
	a.all, a.oldest, a.changes = a.compiled.newGroupTable(), math.MaxInt64, changes{}
	m := merger{into: a.all, arena: &a.arena}
	starts := make([]int64, from.keys.Len())
	for id := range uint32(len(starts)) {
		key := from.keys.Key(id)
		starts[id], _ = keys.CutPrefix(key)
		if a.clock.End(starts[id]) <= closed {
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

// takeDue returns the groups to emit at a barrier, for an aggregation without windows.
func (a *aggregator) takeDue(barrier *flow.Barrier) []uint32 {
	if barrier.Drained && a.all.width == 0 && a.all.keys.Len() == 0 {
		// Without keys there is always one group, so that the count of no records is 0.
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
