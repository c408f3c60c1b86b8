package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
	"github.com/streamer/streamer/internal/query/steps/keys"
	"github.com/streamer/streamer/internal/state"
)

// A share is what one worker has aggregated since the last barrier.
type share struct {
	*aggregator
	inputs   []input
	partials []*partial
	held     holding
	times    []int64

	// format is that of the earliest block, which is at formatPlace.
	format      string
	formatPlace fold.Place
}

// A partial is the groups of some blocks, which it was given in order.
type partial struct {
	*groups
	file   uint64 // of its last block
	debuts []debut
}

// A debut is the groups that a partial first saw in one block.
type debut struct {
	place    fold.Place
	groups   *groups
	from, to uint32
}

type none = struct{}

func (a *aggregator) newShare() visitor[none] {
	s := &share{aggregator: a, inputs: slices.Clone(a.plan.inputs), held: holding{stage: a.stage}}
	if a.clock != nil {
		s.inputs[len(s.inputs)-1].convert = a.admit
	}
	a.shares = append(a.shares, s)
	return s.add
}

// admit converts values to times, and those of late records to Bad.
func (a *aggregator) admit(arena *record.Arena, locale record.Locale, values []record.Value) []record.Value {
	times := arena.Values.Take(len(values))
	for i, value := range values {
		switch times[i] = locale.Time(value); {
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

func (s *share) add(w *workspace, block record.Block, _ []none) ([]none, error) {
	place := w.place
	if place.Round = s.round; s.format == "" || place.Compare(s.formatPlace) < 0 {
		s.format, s.formatPlace = block.Format, place
	}
	columns, err := w.evaluate(&block, s.inputs)
	if err != nil || len(block.Rows) == 0 {
		return nil, err
	}
	p := s.partialFor(place.File)
	known := p.keys.Len()
	ids, fresh := s.identify(&w.Arena, p, columns, len(block.Rows))
	if len(fresh) > 0 {
		p.grow()
		for _, i := range fresh {
			for c := range p.width {
				p.typesOf(ids[i])[c] = keys.TypeOf(columns[c][i])
			}
		}
		p.debuts = append(p.debuts, debut{place, p.groups, uint32(known), uint32(p.keys.Len())})
	}
	for i, c := range s.plan.calls {
		var arguments []record.Value
		if c.argument >= 0 {
			arguments = columns[c.argument]
		}
		p.states[i].Add(ids, arguments, place)
	}
	size := 0
	for _, p := range s.partials {
		size += p.size()
	}
	return nil, s.held.set(size)
}

// partialFor returns a partial that has seen no later file. There is more than
// one only while the source interleaves files.
func (s *share) partialFor(file uint64) *partial {
	// They stay in descending order of file, so the first that fits is the nearest.
	i := slices.IndexFunc(s.partials, func(p *partial) bool { return p.file <= file })
	if i < 0 {
		i, s.partials = len(s.partials), append(s.partials, &partial{groups: s.plan.newGroups()})
	}
	s.partials[i].file = file
	return s.partials[i]
}

// identify returns each row's group, and the indexes of the rows that began one.
func (s *share) identify(a *record.Arena, p *partial, columns [][]record.Value, rows int) (ids, fresh []uint32) {
	if p.width == 0 && s.clock == nil {
		_, fresh = p.keys.Add(a, keys.Join(a, nil, 1))
		ids = a.Rows.Take(rows)
		clear(ids)
		return ids, fresh
	}
	values := keys.Join(a, columns[:p.width], rows)
	if s.clock == nil {
		return p.keys.Add(a, values)
	}
	timed := a.Values.Take(rows)
	s.times = s.times[:0]
	var from, to, number int64 // the last record's pane, which is mostly the next one's too
	for i, moment := range columns[len(columns)-1] {
		t := moment.Micros() * 1e3
		if s.times = append(s.times, t); t < from || t >= to {
			from, to = s.pane(t)
			number = from / s.paneUnit
		}
		timed[i] = keys.Within(a, number, values[i])
	}
	s.clock.Observe(s.times)
	return p.keys.Add(a, timed)
}

// pane returns the span of times that are in just the same windows as t. Partials
// group by it, so that a record costs the same however many windows it is in.
func (a *aggregator) pane(t int64) (from, to int64) {
	first, last := a.clock.Starts(t)
	slide := int64(a.clock.Slide)
	return max(last, a.clock.End(first-slide)), min(last+slide, a.clock.End(first))
}
