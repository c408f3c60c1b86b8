package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// An entryMaker computes the keys and times of records for a state.Join, on one worker.
type entryMaker struct {
	join   *state.Join
	inputs []input
	slab   record.Slab[state.Entry]
}

// newEntryMaker takes the parts of the key, and then the time if the join is timed. Without
// parts, the key is the whole record.
func newEntryMaker(join *state.Join, list []expr.Named) *entryMaker {
	m := &entryMaker{join: join, inputs: inputsOf(list)}
	if join.Timed {
		m.inputs[len(list)-1].as = m.admit
	}
	return m
}

// admit converts values to event times. It gives Bad for a record that is too late or has no time.
func (m *entryMaker) admit(locale record.Locale, a *record.Arena, values *record.Vector) *record.Vector {
	cause := func(micros int64) error { return m.join.Admit(state.FromMicros(micros)) }
	times := locale.TimeVector(a, values)
	if times.Len == 0 || times.Kind == record.Time && times.Misfit == nil && cause(slices.Min(times.Ints)) == nil && cause(slices.Max(times.Ints)) == nil {
		return times
	}
	return times.Map(a, func(moment record.Value) record.Value {
		if moment.IsNull() {
			return record.Badf("the record has no time")
		}
		if err := cause(moment.Micros()); err != nil && moment.Kind() == record.Time {
			return record.Badf("%v", err)
		}
		return moment
	})
}

// entries returns an entry without Data for each of a block's rows, and the parts of their keys.
// first says that the block starts a batch, so that earlier entries are no longer in use.
func (m *entryMaker) entries(w *workspace, block *record.Block, first bool) ([]state.Entry, []*record.Vector, error) {
	if first {
		m.slab.Reset()
	}
	columns, err := w.inputColumns(block, m.inputs)
	if err != nil {
		return nil, nil, err
	}
	entries, parts := m.slab.Take(len(block.Rows)), w.vectors(columns, block.Rows)
	var times *record.Vector
	if m.join.Timed {
		parts, times = parts[:len(parts)-1], parts[len(parts)-1]
	}
	if len(parts) == 0 {
		parts = []*record.Vector{w.Boxed(wholeRecords(&w.Arena, block))}
	}
	for i, key := range keys.CanonicalTexts(&w.Arena, keys.Join(&w.Arena, parts, len(entries))) {
		entries[i] = state.Entry{Key: key}
	}
	switch {
	case times == nil:
	case times.Kind == record.Time && times.Misfit == nil:
		for i := range entries {
			entries[i].Time = times.Ints[i] * 1000
		}
	default:
		for i := range entries {
			entries[i].Time = times.At(i).Micros() * 1000
		}
	}
	return entries, parts, nil
}

// nullKey stands for a null. A join never stores it, so it matches nothing.
const nullKey = "\xff\x00null"

func isNullKey(e state.Entry) bool { return e.Key == nullKey }

// markNullKeys gives nullKey to the entries that have a null in any part of their key.
func markNullKeys(a *record.Arena, entries []state.Entry, parts []*record.Vector) {
	for _, part := range parts {
		for _, i := range part.Misfits(a) {
			if part.At(int(i)).IsEmpty() {
				entries[i].Key = nullKey
			}
		}
		for i := 0; part.Kind == record.Cell && i < part.Len; i++ {
			if part.Texts[i] == "" && !part.IsMisfit(i) {
				entries[i].Key = nullKey
			}
		}
	}
}
