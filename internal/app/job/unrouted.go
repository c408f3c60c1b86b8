package job

import (
	"context"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
)

// countUnrouted passes records on, and counts those that match no output's condition.
func (j *Job) countUnrouted(records record.Stream) record.Stream {
	var conditions []*expr.Expr
	for _, o := range j.program.outputs {
		conditions = append(conditions, o.where.Filter)
	}
	if conditions == nil || slices.Contains(conditions, nil) { // an output without a condition takes every record
		return records
	}
	return flow.Apply(records, func() flow.Step[record.Block, record.Block] {
		arena := new(record.Arena)
		return func(_ context.Context, in, out *flow.Batch[record.Block]) error {
			for _, block := range in.Items {
				arena.Reset()
				j.unrouted.Add(int64(matchingNone(arena, block, conditions)))
			}
			out.Items, out.Origins = in.Items, in.Origins
			return nil
		}
	})
}

// matchingNone counts the rows for which every condition is false. A row for which
// one fails is left out, since that output rejects it.
func matchingNone(arena *record.Arena, block record.Block, conditions []*expr.Expr) int {
	for _, condition := range conditions {
		holds, err := condition.Holds(arena, &block)
		if err != nil {
			return 0
		}
		rest := arena.Rows.Take(holds.Len)[:0]
		for i, row := range block.Rows {
			if !holds.IsMisfit(i) && !holds.Bools[i] {
				rest = append(rest, row)
			}
		}
		block.Rows = rest
	}
	return len(block.Rows)
}
