package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/internal/state/spill"
)

// An aggregateWorker holds what one worker has aggregated since the last barrier.
type aggregateWorker struct {
	*aggregator
	inputs    []input
	partials  []*partialTable
	subtracts bool
	// rows counts those in the partials. unique says that nearly each has had a group of its own, so that
	// large tables are of no use.
	rows   int
	unique bool
	// held is the size of the partials. ordered and final add to the overflow.
	held    int
	ordered *spill.Buffer
	final   *finalWriter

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

// newWorker returns what adds one worker's blocks. Those that take records back are aggregated
// apart, and negated at the barrier.
func (a *aggregator) newWorker() visitor[none] {
	adder := a.addWorker()
	if a.screen != nil {
		return func(w *workspace, block record.Block, _ []none) ([]none, error) {
			if err := a.screen(w, &block, adder.inputs); err != nil {
				return nil, err
			}
			return adder.add(w, block, nil)
		}
	}
	if !a.compiled.Intake.TakesBack {
		return adder.add
	}
	subtracter := a.addWorker()
	subtracter.subtracts = true
	return func(w *workspace, block record.Block, _ []none) ([]none, error) {
		if isRetraction(&w.Arena, &block) {
			return subtracter.add(w, block, nil)
		}
		return adder.add(w, block, nil)
	}
}

func (a *aggregator) addWorker() *aggregateWorker {
	s := &aggregateWorker{aggregator: a, inputs: slices.Clone(a.compiled.inputs)}
	if a.keeper != nil {
		s.ordered = a.overflow.ordered.NewBuffer()
	}
	if final := a.overflow.final; final != nil && a.emitsOnce() {
		s.final = &finalWriter{byKey: final.byKey.NewBuffer(), members: final.members.NewBuffer()}
	}
	if a.clock != nil {
		s.inputs[len(s.inputs)-1].as = a.admit
	}
	a.workers = append(a.workers, s)
	return s
}

// admit converts values to event times. It returns Bad for a record that is late or has no
// time.
func (a *aggregator) admit(locale record.Locale, arena *record.Arena, values *record.Vector) *record.Vector {
	if locale.Zone != nil && !a.localDays && !values.IsText() {
		values = datesInUTC(arena, values)
	}
	parsed, times := locale.TimeVector(arena, values), arena.NewVector(record.Time, values.Len)
	copy(times.Ints, parsed.Ints)
	clear(times.Traits)
	for i, micros := range times.Ints {
		if parsed.Misfit != nil && parsed.Misfit[i] {
			value := parsed.At(i)
			if value.IsNull() {
				value = record.Badf("the record has no time, so it is in no window")
			}
			if value.Kind() == record.Bad {
				times.Put(i, value)
				continue
			}
			micros, times.Ints[i] = value.Micros(), value.Micros()
		}
		if err := a.clock.Admit(state.FromMicros(micros)); err != nil {
			times.Put(i, record.Badf("%v", err))
		}
	}
	return times
}

// datesInUTC puts each date at its midnight in UTC, so that it is in the window of its own day.
func datesInUTC(a *record.Arena, values *record.Vector) *record.Vector {
	placed := slices.Clone(values.Values(a))
	for i, value := range placed {
		if value.IsDate() {
			placed[i] = record.NewTime(value.Micros())
		}
	}
	return a.Unbox(placed)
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

// inPanes prefixes each key with the pane of its record.
func (s *aggregateWorker) inPanes(a *record.Arena, values, moments *record.Vector) *record.Vector {
	times, numbers := a.Ints.Take(values.Len), a.Ints.Take(values.Len)
	var number int64
	var pane state.Span // that of the previous record, which the next record usually shares
	for i, micros := range moments.Ints {
		t := micros * 1e3
		if t < pane.Start || t >= pane.End {
			number, pane = s.clock.Pane(t)
		}
		times[i], numbers[i] = t, number
	}
	s.clock.Observe(times)
	return keys.WithPrefixes(a, numbers, values)
}
