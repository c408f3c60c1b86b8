package steps

import (
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state"
)

// A groupResults is groups to emit as one block.
type groupResults struct {
	resultRows
	marks
	// earlier, unless nil, has the results that each group had before, for a retraction.
	earlier []record.Value
	// encoded, unless nil, has the groups in the place of a table.
	encoded *chunk
}

// A revision is how the groups of a table have changed since they were last written.
type revision struct {
	// current are the groups to write, and replaced those whose earlier results to take back.
	current  []uint32
	replaced []touchedGroup
}

// A resultWriter emits the results of one barrier, in batches of a useful size.
type resultWriter struct {
	*aggregator
	emit    func(flow.Batch[groupResults]) error
	pending []groupResults
	held    int // rows in pending
	any     bool
	// afterSave, unless nil, emits groups that stay in the state. Workers must not read those
	// while they are saved.
	afterSave func() error
}

func (w *resultWriter) rows(g *groupTable, ids []uint32) resultRows {
	return resultRows{g, ids, w.format}
}

func sequence(n int) []uint32 { return new(record.Arena).Sequence(n) }

// number counts the due groups of a table as written once more, and returns what to write.
func (w *resultWriter) number(g *trackedTable, due []uint32, replaced []touchedGroup) revision {
	p := w.compiled
	if p.windowed() || p.Revising.Numbered {
		revised := 0
		for _, id := range due {
			if w.holdsRecords(g.groupTable, id) {
				revised += int(min(g.timesWritten(id), 1))
				g.setWritten(id, g.timesWritten(id)+1)
			}
		}
		if p.windowed() {
			w.reviser.count(revised)
		}
	}
	if p.Revising.Restates != nil {
		due = sequence(g.keys.Len())
	}
	if p.records >= 0 {
		due = slices.DeleteFunc(slices.Clone(due), func(id uint32) bool { return !w.holdsRecords(g.groupTable, id) })
	}
	if !p.Revising.Retracts {
		replaced = nil
	}
	return revision{due, replaced}
}

// holdsRecords reports false for a group whose records have all been taken back.
func (w *resultWriter) holdsRecords(g *groupTable, id uint32) bool {
	return w.compiled.records < 0 || g.states[w.compiled.records].Result(id).Digits() > 0
}

// write emits a revision, its retractions first.
func (w *resultWriter) write(g *trackedTable, r revision) error {
	for some := range slices.Chunk(r.replaced, blockRows) {
		if err := w.add(w.retractions(g, some)); err != nil {
			return err
		}
	}
	for ids := range slices.Chunk(r.current, blockRows) {
		results := groupResults{resultRows: w.rows(g.groupTable, ids)}
		for i := 0; i < len(ids) && w.compiled.Revising.Numbered; i++ {
			results.revisions = append(results.revisions, max(g.timesWritten(ids[i]), 1)-1)
		}
		if err := w.add(results); err != nil {
			return err
		}
	}
	return nil
}

func (w *resultWriter) retractions(g *trackedTable, replaced []touchedGroup) groupResults {
	results := groupResults{resultRows: w.rows(g.groupTable, nil), marks: marks{retracted: true}}
	for _, t := range replaced {
		r, from := varint.Reader{Rest: g.before[t.from:t.to]}, len(results.earlier)
		for range g.states {
			results.earlier = append(results.earlier, record.ReadValue(&r))
		}
		if records := w.compiled.records; records >= 0 && results.earlier[from+records].Digits() <= 0 {
			results.earlier = results.earlier[:from] // it had been taken back already
			continue
		}
		results.ids = append(results.ids, t.id)
		// The result that replaces it, if there is one, has been counted already.
		later := 1 + uint32(bit(w.holdsRecords(g.groupTable, t.id)))
		results.revisions = append(results.revisions, max(g.timesWritten(t.id), later)-later)
	}
	return results
}

func (w *resultWriter) addAll(batch flow.Batch[resultRows]) error {
	for _, rows := range batch.Items {
		if err := w.add(groupResults{resultRows: rows}); err != nil {
			return err
		}
	}
	return nil
}

func (w *resultWriter) add(results groupResults) error {
	const blockCost = 8 // in rows
	if len(results.ids) == 0 {
		return nil
	}
	w.pending, w.held, w.any = append(w.pending, results), w.held+len(results.ids)+blockCost, true
	if w.held < blockRows/2 {
		return nil
	}
	return w.send()
}

func (w *resultWriter) send() error {
	pending := w.pending
	w.pending, w.held = nil, 0
	if len(pending) == 0 {
		return nil
	}
	return w.emit(flow.Batch[groupResults]{Items: pending})
}

func (w *resultWriter) finish(barrier *flow.Barrier) error {
	if w.afterSave != nil {
		if err := w.afterSave(); err != nil {
			return err
		}
	}
	if !w.any && barrier.Drained {
		// An empty block gives an empty output its header.
		w.pending = append(w.pending, groupResults{resultRows: w.rows(w.compiled.newGroupTable(), nil)})
	}
	return w.send()
}

// newBlockBuilder returns one worker's step for turning results into blocks with the
// raw fields of the aggregation.
func (a *aggregator) newBlockBuilder() flow.Step[groupResults, record.Block] {
	var arena record.Arena
	p := a.compiled
	return func(_ context.Context, in *flow.Batch[groupResults], out *flow.Batch[record.Block]) error {
		arena.Reset()
		rawTypes := p.rawTypes(func(input int) types.Type { return a.inputTypes.of(p.inputs, input) })
		for _, r := range in.Items {
			if r.encoded != nil {
				r.groupTable = a.overflow.final.counted.decodeChunk(r.encoded)
			}
			block := p.rawBlock(&arena, r.resultRows)
			labels := slices.Concat(a.bounds(&arena, r.resultRows), p.Revising.values(&arena, r.marks, len(r.ids)))
			for c, values := range labels {
				block.Columns[c] = &record.Computed{Rows: block.Rows, Values: values}
			}
			for c := 0; c < len(p.calls) && r.earlier != nil; c++ {
				values := arena.Values.Take(len(r.ids))
				for i := range values {
					values[i] = r.earlier[i*len(p.calls)+c]
				}
				block.Columns[len(block.Columns)-len(p.calls)+c] = &record.Computed{Rows: block.Rows, Values: values}
			}
			bindTypes(&block, rawTypes)
			out.Items = append(out.Items, block)
		}
		return nil
	}
}

// bounds returns the starts and the ends of the groups' windows, if they have any.
func (a *aggregator) bounds(arena *record.Arena, r resultRows) [][]record.Value {
	windows, ok := a.keeper.(interface {
		spans(resultRows, func(i int, span state.Span))
	})
	if !ok {
		return nil
	}
	starts, ends := arena.Values.Take(len(r.ids)), arena.Values.Take(len(r.ids))
	windows.spans(r, func(i int, span state.Span) {
		starts[i], ends[i] = record.NewTime(span.Start/1e3), record.NewTime(span.End/1e3)
	})
	return [][]record.Value{starts, ends}
}
