package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/state/spill"
)

// A Ranking says what Top keeps.
type Ranking struct {
	N int
	// By is the order, as in Sort. Per lists the keys, and may be empty.
	By, Per string

	Intake   Intake
	Revising Revising
}

// Top keeps the first N records of each key, and gives each its rank. Ties keep reading order, and
// keys come in the order of their first records.
//
// A bounded pipeline emits them at its end, and an endless one emits the ranks that changed at
// each barrier.
func Top(ranking Ranking, locale record.Locale) (Step, error) {
	if ranking.N <= 0 || ranking.By == "" {
		return Step{}, errors.New("give both --top N, which is at least 1, and --by, such as --top 3 --by -revenue")
	}
	var per []expr.Named
	if ranking.Per != "" {
		var err error
		per, err = expr.CompileList(ranking.Per, locale)
		if err != nil {
			return Step{}, fmt.Errorf("--per: %w", err)
		}
	}
	order, descending, err := compileOrder(ranking.By, locale)
	if err != nil {
		return Step{}, fmt.Errorf("--by: %w", err)
	}
	inputs := slices.Concat(inputsOf(per), order)
	uses := expressionsOfInputs(inputs)
	// A key that is computed becomes a field, so that it can identify the results.
	var computed []expr.Named
	results := resultsByKeys(per)
	for i, key := range per {
		if !slices.Contains(results.Unchanged, key.Name) {
			computed, inputs[i].Expr = append(computed, key), expr.Field(key.Name, locale)
		}
	}
	setKeys := setEach(computed, (*workspace).compute)
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		if len(computed) > 0 {
			in = setKeys.Apply(in, stage.Pipeline().Stage("per"))
		}
		t := newRanker(ranking, stage, inputs, descending)
		chosen := flow.Serial(visitBlocks(in, stage, expressionsOfInputs(inputs), t.newEvaluator), t.choose)
		return unpackResults(flow.Pipe(flow.Apply(chosen, t.newPacker), t.step), true, ranking.Revising)
	}
	step := plan.Step{
		Reads: plan.ReadsOf(uses, plan.PassesOthers), State: plan.Ranked, Updates: true, Results: results,
		Notes: []string{"ties are ranked in the order in which records are read"},
	}
	step.Makes = func(in plan.Schema) []types.Field {
		return slices.Concat(fieldsOf(computed, in), packedFields(true, ranking.Revising))
	}
	step.Key = slices.Clone(step.Results.Groups)
	if ranking.N > 1 {
		step.Key = append(step.Key, RankField)
	}
	return Step{apply, step}, nil
}

// A ranker is the state of a Top step. A batch passes it in four stages. Workers compute keys,
// choose in turn the rows that beat their key's last, sort and copy those, and insert them in turn.
type ranker struct {
	Ranking
	stage       *flow.Stage
	inputs      []input // the keys, and then the order
	descending  []bool
	headers     headerSet
	reviser     *reviser
	memory      spill.Account
	arena       record.Arena
	batchBounds record.Slab[uint64]

	// mu is held by the two stages that take turns, which may run for different batches at once.
	mu sync.Mutex
	rankTable
	storedRanks
}

// A candidates is rows of a block that may be among the first.
type candidates struct {
	block record.Block
	// keys has the key of each of the block's original rows, and kept the index there of each candidate.
	keys *record.Vector
	kept []uint32
	// ids are those of the candidates' keys in an epoch.
	ids   []uint32
	epoch int
	// order has the rows' order keys back to back, and ends the end of each.
	order []byte
	ends  []int
	// sorted lists the candidates key by key, and those of a key in order.
	sorted []uint32
	// packed is a copy of the rows, and rows their places in it, in the order of sorted.
	packed *packedBlock
	rows   []rankedRow
}

func newRanker(ranking Ranking, stage *flow.Stage, inputs []input, descending []bool) *ranker {
	t := &ranker{
		Ranking: ranking, stage: stage, inputs: inputs, descending: descending, rankTable: rankTable{n: ranking.N},
		reviser: newReviser(ranking.Revising, stage), memory: spill.Account{Stage: stage},
	}
	t.table, t.evictedDue, t.emitting = spill.NewTable(stage, "ranks"), spill.NewSorter(stage), spill.NewSorter(stage)
	stage.OnRecovered(func(ctx context.Context) error {
		t.tracks, t.remembers = !stage.Pipeline().Atomic() && t.Intake.Restated == nil, t.Revising.Retracts
		return t.inStep(t.restore(ctx))
	})
	return t
}

func (t *ranker) newEvaluator() visitor[candidates] {
	width := len(t.inputs) - len(t.descending)
	var order []byte
	var ends []int
	return func(w *workspace, block record.Block, out []candidates) ([]candidates, error) {
		columns, err := w.inputColumns(&block, t.inputs)
		if err != nil {
			return nil, err
		}
		by := w.vectors(columns[width:], block.Rows)
		if len(out) == 0 {
			order, ends = record.Recycle(order), ends[:0]
		}
		from, first := len(order), len(ends)
		for i := range block.Rows {
			for c, descending := range t.descending {
				order = by[c].AppendOrderKey(order, i, descending)
			}
			ends = append(ends, len(order)-from)
		}
		c := candidates{block: block, order: order[from:], ends: ends[first:], kept: w.Sequence(len(block.Rows)), ids: w.Rows.Take(len(block.Rows))}
		c.block.Rows = w.Rows.Take(len(block.Rows)) // a copy, since it is shortened in place
		copy(c.block.Rows, block.Rows)
		if width > 0 {
			c.keys = keys.Join(&w.Arena, w.vectors(columns[:width], block.Rows), len(block.Rows))
		}
		return append(out, c), nil
	}
}

// choose keeps the rows that sort before the last of their key, as far as that is known yet.
func (t *ranker) choose(_ context.Context, in, out *flow.Batch[candidates]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range in.Items {
		ids, err := t.idsOf(c.keys, len(c.ids))
		if err != nil {
			return t.inStep(err)
		}
		copy(c.ids, ids)
		c.epoch = t.epoch
		t.batchBounds.Reset()
		bounds := record.Pick(&t.batchBounds, t.bounds, c.ids) // in a loop of its own, so that the cache misses overlap
		c.keep(func(i int, order []byte) bool {
			key := unchecked.String(order)
			prefix := record.HeadOf(key)
			return prefix < bounds[i] || prefix == bounds[i] && t.admits(c.ids[i], key)
		})
		out.Items = append(out.Items, c)
	}
	return nil
}

func (t *ranker) newPacker() flow.Step[candidates, candidates] {
	var w workspace
	slab := newBlockSlab(t.stage)
	var rows []rankedRow
	return func(_ context.Context, in, out *flow.Batch[candidates]) error {
		w.Reset()
		rows = rows[:0]
		for _, c := range in.Items {
			c.sort(&w.Arena, t.N)
			if header := t.headers.of(&c.block); len(c.ids) > 0 {
				c.packed = w.packBlock(&c.block, header, c.order, c.ends, slab)
				offsets := slices.AppendSeq(w.Rows.Take(len(c.ids))[:0], c.packed.offsets())
				for _, i := range c.sorted {
					rows = append(rows, rankedRowAt(c.packed, offsets[i]))
				}
				c.rows = rows[len(rows)-len(c.ids):]
				out.Items = append(out.Items, c)
			}
		}
		return nil
	}
}

func (t *ranker) step(_ context.Context, in *flow.Batch[candidates], emit func(flow.Batch[packedResults]) error) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range in.Items {
		if err := t.insert(c); err != nil {
			return t.inStep(err)
		}
	}
	if err := t.account(); err != nil || in.Barrier == nil {
		return t.inStep(err)
	}
	out := &packedWriter{emit: emit}
	var err error
	if t.tracks {
		err = t.emitChanges(in.Barrier, out)
	} else {
		err = t.emitOnce(out)
	}
	if err == nil {
		err = t.save(in.Barrier)
	}
	if err != nil {
		return t.inStep(err)
	}
	if in.Barrier.Drained && t.stage.Stats.Records.Load() == 0 {
		out.addHeader(t.headers.first)
	}
	return out.flush()
}

func (t *ranker) insert(c candidates) (err error) {
	t.arena.Reset()
	if c.epoch != t.epoch { // their keys have been evicted since they were chosen
		if c.keys != nil {
			c.keys = c.keys.Pick(new(record.Arena), c.kept)
		}
		if c.ids, err = t.idsOf(c.keys, len(c.ids)); err != nil {
			return err
		}
	}
	t.insertAll(c.packed, record.Pick(&t.arena.Rows, c.ids, c.sorted), c.rows)
	return nil
}

// eachKey calls visit with the due keys, or all, in the order of their first records.
func (t *ranker) eachKey(all bool, visit func(ids []uint32)) error {
	switch {
	case all && t.partial, !t.evictedDue.Empty(), t.unlistedDue:
		return t.eachStored(all, visit)
	case all:
		visit(t.idsFrom(0))
	default:
		slices.SortFunc(t.due, func(a, b uint32) int { return cmp.Compare(t.lists[a].serial, t.lists[b].serial) })
		visit(t.due)
	}
	return nil
}

// emitOnce emits all ranks, and forgets them.
func (t *ranker) emitOnce(out *packedWriter) error {
	err := t.eachKey(true, func(ids []uint32) {
		for _, id := range ids {
			t.emit(out, id, 0)
		}
	})
	t.forget()
	t.table.Clear()
	t.partial = false
	return err
}

// emit emits the rows of a key from a place on.
func (t *ranker) emit(out *packedWriter, id uint32, from int) {
	rows := t.rowsOf(id)
	for i := from; i < len(rows); i++ {
		out.add(t.blocks[rows[i].block], rows[i].offset, uint32(i+1), t.timesWritten(id, i), false)
	}
	t.stage.Stats.Records.Add(int64(len(rows) - from))
}

// eager reports whether changes are emitted before the input ends. A later step that takes results
// back must see each version.
func (t *ranker) eager() bool { return t.stage.Pipeline().Endless() || t.Revising.Retracts }

// emitChanges emits the ranks that are due, if it is time to.
func (t *ranker) emitChanges(barrier *flow.Barrier, out *packedWriter) error {
	t.reviser.begin()
	if !t.eager() && !barrier.Drained || !t.reviser.ready(barrier, t.anyDue()) {
		return nil
	}
	return t.reviser.restateAll(func() error {
		all := t.Revising.Restates != nil
		if t.Revising.Retracts && !all {
			if err := t.eachKey(false, func(ids []uint32) { t.retract(out, ids) }); err != nil {
				return err
			}
		}
		err := t.eachKey(all, func(ids []uint32) {
			for _, id := range ids {
				if all {
					t.emit(out, id, 0)
				} else {
					t.emit(out, id, int(t.lists[id].due)-1)
				}
			}
			t.clearDue(t.Revising.Numbered)
		})
		_ = out.flush() // its last call reports the error
		return err
	})
}

func (t *ranker) retract(out *packedWriter, ids []uint32) {
	for _, id := range ids {
		earlier := t.earlier[id]
		for i := int(t.lists[id].due) - 1; i < len(earlier); i++ {
			out.add(t.blocks[earlier[i].block], earlier[i].offset, uint32(i+1), max(t.timesWritten(id, i), 1)-1, true)
		}
	}
}
