package steps

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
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
// choose in turn the rows that beat their key's last, copy those, and insert them in turn.
type ranker struct {
	Ranking
	stage      *flow.Stage
	inputs     []input // the keys, and then the order
	descending []bool
	headers    headerSet
	reviser    *reviser
	journal    *journal
	memory     memoryAccount
	arena      record.Arena

	// mu is held by the two stages that take turns, which may run for different batches at once.
	mu sync.Mutex
	rankTable
	// savedHeader is that of the last row in the journal.
	savedHeader *blockHeader
	restoring   restoring
}

// A candidates is rows of a block that may be among the first.
type candidates struct {
	block record.Block
	// keys and then ids have the key of each row.
	keys *record.Vector
	ids  []uint32
	// order has the rows' order keys back to back, and ends the end of each.
	order []byte
	ends  []int
	// packed is a copy of the rows, and rows their places in it.
	packed *packedBlock
	rows   []rankedRow
}

func newRanker(ranking Ranking, stage *flow.Stage, inputs []input, descending []bool) *ranker {
	t := &ranker{
		Ranking: ranking, stage: stage, inputs: inputs, descending: descending, rankTable: rankTable{n: ranking.N},
		reviser: newReviser(ranking.Revising, stage), memory: memoryAccount{stage: stage},
	}
	t.journal = newJournal(stage, t.read, func() error {
		t.compact()
		return t.memory.set(t.size())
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
		by := w.gather(columns[width:], block.Rows)
		if len(out) == 0 {
			order, ends = record.Recycle(order), ends[:0]
		}
		from, first := len(order), len(ends)
		for i := range block.Rows {
			for c, descending := range t.descending {
				order = by[c][i].AppendOrderKey(order, descending)
			}
			ends = append(ends, len(order)-from)
		}
		c := candidates{block: block, order: order[from:], ends: ends[first:], ids: w.Rows.Take(len(block.Rows))}
		c.block.Rows = w.Rows.Take(len(block.Rows)) // a copy, since it is shortened in place
		copy(c.block.Rows, block.Rows)
		if width > 0 {
			c.keys = keys.JoinVectors(&w.Arena, w.vectors(columns[:width], block.Rows), len(block.Rows))
		}
		return append(out, c), nil
	}
}

// choose keeps the rows that sort before the last of their key, as far as that is known yet.
func (t *ranker) choose(_ context.Context, in, out *flow.Batch[candidates]) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range in.Items {
		t.arena.Reset()
		copy(c.ids, t.idsOf(&t.arena, c.keys, len(c.ids)))
		c.keep(func(i int, order []byte) bool { return t.admits(c.ids[i], order) })
		out.Items = append(out.Items, c)
	}
	return nil
}

func (t *ranker) newPacker() flow.Step[candidates, candidates] {
	var w workspace
	var scratch []byte
	var rows []rankedRow
	return func(_ context.Context, in, out *flow.Batch[candidates]) error {
		w.Reset()
		rows = rows[:0]
		for _, c := range in.Items {
			c.keepFirst(&w.Arena, t.N)
			if header := t.headers.of(&c.block); len(c.ids) > 0 {
				c.packed = w.packBlock(&c.block, header, c.order, c.ends, &scratch)
				for offset := range c.packed.offsets() {
					rows = append(rows, rankedRowAt(c.packed, offset))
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
	p := t.stage.Pipeline()
	once := p.Atomic() || t.Intake.Restated != nil
	t.tracks, t.remembers = !once, t.Revising.Retracts
	for _, c := range in.Items {
		t.insertAll(c.packed, c.ids, c.rows)
	}
	t.compact()
	if err := t.memory.set(t.size()); err != nil || in.Barrier == nil {
		return err
	}
	out := &packedWriter{emit: emit}
	if once {
		t.emitAll(out)
		t.rankTable = rankTable{n: t.N}
		_ = t.memory.set(0) // releasing memory cannot fail
	} else {
		t.flush(in.Barrier, out)
	}
	if in.Barrier.Drained && t.stage.Stats.Records.Load() == 0 {
		out.addHeader(t.headers.first)
	}
	return out.flush()
}

func (t *ranker) emitAll(out *packedWriter) {
	for id := range uint32(len(t.lists)) {
		t.emit(out, id, 0)
	}
}

// emit emits the rows of a key from a place on.
func (t *ranker) emit(out *packedWriter, id uint32, from int) {
	rows := t.rowsOf(id)
	for i := from; i < len(rows); i++ {
		out.add(t.blocks[rows[i].block], rows[i].offset, uint32(i+1), t.timesWritten(id, i), false)
	}
	t.stage.Stats.Records.Add(int64(len(rows) - from))
}

// flush emits the ranks that are due, and saves what has changed.
func (t *ranker) flush(barrier *flow.Barrier, out *packedWriter) {
	t.reviser.begin()
	// A later step that takes results back must see each version, so they cannot wait.
	eager := t.stage.Pipeline().Endless() || t.Revising.Retracts
	emits := (eager || barrier.Drained) && t.reviser.ready(barrier, len(t.due) > 0)
	if emits {
		slices.Sort(t.due)
		_ = t.reviser.restateAll(func() error { // out reports its error at the end
			t.emitDue(out)
			return out.flush()
		})
	}
	t.save(emits)
	t.endBarrier()
}

func (t *ranker) emitDue(out *packedWriter) {
	if t.Revising.Restates != nil {
		t.emitAll(out)
		return
	}
	for _, id := range t.due {
		earlier := t.earlier[id]
		for i := int(t.lists[id].changed) - 1; i < len(earlier); i++ {
			out.add(t.blocks[earlier[i].block], earlier[i].offset, uint32(i+1), max(t.timesWritten(id, i), 1)-1, true)
		}
	}
	for _, id := range t.due {
		t.emit(out, id, int(t.lists[id].changed)-1)
	}
}
