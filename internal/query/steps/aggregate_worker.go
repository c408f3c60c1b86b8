package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/query/steps/keys"
	"github.com/streamer/streamer/internal/state"
)

// An aggregateWorker holds what one worker has aggregated since the last barrier.
type aggregateWorker struct {
	*aggregator
	inputs       []input
	partials     []*partialTable
	workerMemory memoryAccount
	times        []int64

	// format is that of the worker's earliest block, which is at formatPosition.
	format         string
	formatPosition aggregate.Position
}

// A partialTable holds the groups of some blocks. The blocks were added in reading order,
// which first() and last() rely on.
type partialTable struct {
	*groupTable
	file  uint64 // of its last block
	added []newGroups
	codes codeCache
}

// A newGroups is the range of ids that one block added to a partialTable. Sorting these
// ranges by position orders the groups by their first records.
type newGroups struct {
	position aggregate.Position
	table    *groupTable
	from, to uint32
}

func (a *aggregator) newWorker() visitor[none] {
	s := &aggregateWorker{aggregator: a, inputs: slices.Clone(a.compiled.inputs), workerMemory: memoryAccount{stage: a.stage}}
	if a.clock != nil {
		s.inputs[len(s.inputs)-1].convert = a.admit
	}
	a.workers = append(a.workers, s)
	return s.add
}

// admit converts values to event times. It returns Bad for a record that is late or has no
// time.
func (a *aggregator) admit(arena *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	times := arena.Values.Take(len(values))
	for i, value := range values {
		if value.IsDate() { // windows are aligned in UTC, and a date belongs in that of its own day
			value = record.NewTime(value.Micros())
		}
		times[i] = locale.Time(value)
		switch {
		case times[i].IsNull():
			times[i] = record.Badf("the record has no time, so it is in no window")
		case times[i].Kind() == record.Time:
			if err := a.clock.Admit(state.Nanos(times[i].Time())); err != nil {
				times[i] = record.Badf("%v", err)
			}
		}
	}
	return times
}

// partialFor returns a table to which a block of the given file can be added in reading
// order: one that has no rows of a later file. A worker needs more than one table only
// while the source reads several files at once.
func (s *aggregateWorker) partialFor(file uint64) *partialTable {
	// The tables are in descending order of file, so the first that fits is the closest.
	i := slices.IndexFunc(s.partials, func(p *partialTable) bool { return p.file <= file })
	if i < 0 {
		i, s.partials = len(s.partials), append(s.partials, &partialTable{groupTable: s.compiled.newGroupTable()})
	}
	s.partials[i].file = file
	return s.partials[i]
}

// withPanes prefixes each key with the pane of its record.
func (s *aggregateWorker) withPanes(a *record.Arena, values, moments []record.Value) []record.Value {
	timed := a.Values.Take(len(values))
	s.times = s.times[:0]
	var from, to, number int64 // the previous record's pane, which the next record usually shares
	for i, moment := range moments {
		t := moment.Micros() * 1e3
		s.times = append(s.times, t)
		if t < from || t >= to {
			from, to = s.pane(t)
			number = from / s.paneUnit
		}
		timed[i] = keys.WithPrefix(a, number, values[i])
	}
	s.clock.Observe(s.times)
	return timed
}

// pane returns the range of times that belong to exactly the same windows as t. Workers
// group by pane, so that a record costs the same however many sliding windows contain it.
func (a *aggregator) pane(t int64) (from, to int64) {
	first, last := a.clock.Starts(t)
	slide := int64(a.clock.Slide)
	return max(last, a.clock.End(first-slide)), min(last+slide, a.clock.End(first))
}
