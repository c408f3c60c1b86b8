package steps

import (
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// unmatchedPerBatch is how many stored records without a match go into one batch.
const unmatchedPerBatch = 4096

// A joinResult is a part of the results of a join.
type joinResult struct {
	// The entries of block from start up to end have these matches. loan, unless nil, is that
	// of the block's memory.
	block      *joinBlock
	start, end int
	matches    []state.Match
	loan       *loan

	// If block is nil, these stored records are unmatched, or with deleted no longer so.
	unmatched []state.Entry
	deleted   bool
}

// newSearcher returns one worker's step that finds matches, unless they are too many for one batch.
func (j *joiner) newSearcher() flow.Step[joinBlock, joinBlock] {
	var matches []state.Match
	return func(_ context.Context, in, out *flow.Batch[joinBlock]) error {
		matches = record.Recycle(matches)
		for _, b := range in.Items {
			before := len(matches)
			matches, b.end = j.search(&b, matches, 0)
			b.matches = matches[before:]
			out.Items = append(out.Items, b)
		}
		return nil
	}
}

func (j *joiner) search(b *joinBlock, matches []state.Match, start int) (_ []state.Match, end int) {
	switch {
	case j.Keep != KeepUnmatched:
		return b.probe.All(matches, start)
	case j.stores(b.side):
		return matches, len(b.entries)
	}
	return b.probe.Any(matches, start)
}

// emit lends the results of a batch to other workers. At a barrier it adds the records that have
// turned out to be unmatched.
func (j *joiner) emit(ctx context.Context, in *flow.Batch[joinBlock], emit func(flow.Batch[joinResult]) error) error {
	var batch flow.Batch[joinResult]
	flush := func() error {
		if len(batch.Items) == 0 {
			return nil
		}
		full := batch
		batch = flow.Batch[joinResult]{}
		lent := &loan{returned: make(chan none, 1)}
		full.Items[0].loan = lent
		in.Defer(func() { lent.await(ctx) })
		return emit(full)
	}
	for i := range in.Items {
		b := &in.Items[i]
		if len(b.overturned) > 0 {
			batch.Items = append(batch.Items, joinResult{unmatched: b.overturned, deleted: true})
		}
		for part := (joinResult{block: b, end: b.end, matches: b.matches}); ; {
			if part.end > part.start && b.side == state.Left {
				batch.Origins = []flow.Origin{b.Origin(b.Rows[part.end-1])} // which places the rejects
			}
			if b.side == state.Left || len(part.matches) > 0 {
				batch.Items = append(batch.Items, part)
			}
			if part.end == len(b.entries) {
				break
			}
			if err := flush(); err != nil {
				return err
			}
			part.start = part.end
			part.matches, part.end = j.search(b, nil, part.start)
		}
	}
	if err := flush(); err != nil || in.Barrier == nil {
		return err
	}
	for _, codec := range j.codecs {
		codec.save(j.stage)
	}
	return j.state.Checkpoint(ctx, in.Barrier, func(unmatched []state.Entry) error {
		for some := range slices.Chunk(unmatched, unmatchedPerBatch) {
			if err := emit(flow.Batch[joinResult]{Items: []joinResult{{unmatched: some}}}); err != nil {
				return err
			}
		}
		return nil
	})
}

// A joinBuilder turns results into blocks, on one worker.
type joinBuilder struct {
	*joiner
	arena          record.Arena
	records        record.Slab[string]
	other, deleted record.Setter
	// members replace other, if the join is Flat.
	members []record.Setter
}

func (j *joiner) newBlockBuilder() flow.Step[joinResult, record.Block] {
	b := &joinBuilder{joiner: j, other: record.Setter{Name: j.As}, deleted: record.Setter{Name: plan.DeletedField}}
	if stored := j.codecs[state.Right].fields; j.Flat && !stored.All {
		for _, path := range slices.Compact(slices.Sorted(slices.Values(stored.Paths))) {
			b.members = append(b.members, record.Setter{Name: j.As + "." + path})
		}
	}
	return func(ctx context.Context, in *flow.Batch[joinResult], out *flow.Batch[record.Block]) error {
		b.arena.Reset()
		b.records.Reset()
		for _, result := range in.Items {
			if result.loan != nil {
				if !result.loan.borrow() {
					return ctx.Err()
				}
				out.Defer(result.loan.giveBack)
			}
			if result.block != nil && result.block.side == state.Left {
				out.Items = append(out.Items, b.fromBlock(result))
			} else {
				out.Items = b.fromStored(out.Items, result)
			}
		}
		for _, block := range out.Items {
			j.stage.Stats.Records.Add(int64(len(block.Rows)))
		}
		return nil
	}
}

// fromBlock returns the results for some rows of the join's own stream.
func (b *joinBuilder) fromBlock(result joinResult) record.Block {
	block, matches := result.block.Block, result.matches
	most := len(matches) + result.end - result.start
	rows, others := b.arena.Rows.Take(most)[:0], b.records.Take(most)[:0]
	repeats := false
	for i := result.start; i < result.end; i++ {
		n := 0
		for ; n < len(matches) && int(matches[n].Entry) == i; n++ {
			if b.Keep != KeepUnmatched {
				rows, others = append(rows, block.Rows[i]), append(others, matches[n].Data)
			}
		}
		// Any other record that has no match now may still get one.
		if n == 0 && b.Keep != KeepMatched && (!b.stores(state.Left) || isNullKey(result.block.entries[i])) {
			rows, others = append(rows, block.Rows[i]), append(others, "")
		}
		matches, repeats = matches[n:], repeats || n > 1
	}
	if repeats {
		return b.finish(block.Repeat(&b.arena, rows), others, false)
	}
	block.Rows = rows
	byRow := b.records.Take(rowSpan(rows))
	for i, row := range rows {
		byRow[row] = others[i]
	}
	return b.finish(block, byRow, false)
}

// fromStored appends the results whose own records come from the state, in a block for each run of one layout.
func (b *joinBuilder) fromStored(blocks []record.Block, result joinResult) []record.Block {
	n := len(result.matches) + len(result.unmatched)
	own, others := b.records.Take(n), b.records.Take(n)
	for i, match := range result.matches {
		own[i], others[i] = match.Data, result.block.entries[match.Entry].Data
	}
	for i, e := range result.unmatched {
		own[i], others[i] = e.Data, ""
	}
	layouts := *b.codecs[state.Left].layouts.Load()
	for len(own) > 0 {
		number, run := layoutNumber(own[0]), 1
		for run < len(own) && layoutNumber(own[run]) == number {
			run++
		}
		block := b.finish(layouts[number].block(&b.arena, own, b.arena.Sequence(run)), others, result.deleted)
		blocks, own, others = append(blocks, block), own[run:], others[run:]
	}
	return blocks
}

// finish adds the field that holds the other side's records, and the mark of those that are taken back.
func (b *joinBuilder) finish(block record.Block, others []string, deleted bool) record.Block {
	records := b.codecs[state.Right].records(others)
	for i := range b.members {
		block = b.members[i].Apply(&b.arena, block, records.Member(b.members[i].Name[len(b.As)+1:]))
	}
	if b.Keep != KeepUnmatched && b.members == nil {
		block = b.other.Apply(&b.arena, block, records.typed())
	}
	if b.Deletes {
		block = b.deleted.Apply(&b.arena, block, record.Constant{Value: record.NewBool(deleted)})
	}
	return block
}
