package steps

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
)

// DistinctInTime is Distinct by event time. It drops a record if it has passed on one with the
// same key whose time is less than within away, before or after. Unless it is 0, keep replaces
// the default for how far behind event time a record may be.
func DistinctInTime(source, at string, within, keep time.Duration, locale record.Locale) (Step, error) {
	list, others, err := compileDistinctKey(source, locale)
	if err != nil {
		return Step{}, err
	}
	moment, err := expr.Compile(at, locale)
	if err != nil {
		return Step{}, fmt.Errorf("--time: %w", err)
	}
	rules := state.JoinRules{Timed: true, From: 1 - within, To: within - 1, Timing: state.Timing{Keep: keep}}
	named := append(slices.Clone(list), expr.Named{Name: at, Expr: moment})
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		seen, _ := state.NewJoin(stage, rules) // the rules have been checked
		timed := visitBlocks(in, stage, expressionsOf(named), func() visitor[timedBlock] { return newTimedVisitor(newEntryMaker(seen, named)) })
		return flow.Serial(timed, func(ctx context.Context, in *flow.Batch[timedBlock], out *flow.Batch[record.Block]) error {
			for _, b := range in.Items {
				if err := b.keepFirsts(ctx, seen); err != nil {
					return err
				}
				out.Items = append(out.Items, b.Block)
				stage.Stats.Records.Add(int64(len(b.Rows)))
			}
			if in.Barrier != nil {
				return seen.Checkpoint(ctx, in.Barrier, nil)
			}
			return seen.EndBatch()
		})
	}
	return Step{Apply: apply, Step: plan.Step{Reads: plan.ReadsOf(expressionsOf(named), others), State: plan.Keys}}, rules.Check()
}

// A timedBlock is a block with an entry for each row. kept has room for its rows.
type timedBlock struct {
	record.Block
	entries []state.Entry
	kept    []uint32
}

func newTimedVisitor(maker *entryMaker) visitor[timedBlock] {
	return func(w *workspace, block record.Block, out []timedBlock) ([]timedBlock, error) {
		entries, key, err := maker.entries(w, &block, len(out) == 0)
		if err != nil {
			return nil, err
		}
		if len(key) == 1 {
			markNullKeys(&w.Arena, entries, key) // which tells a null from an empty text
		}
		return append(out, timedBlock{block, entries, w.Rows.Take(len(entries))[:0]}), nil
	}
}

// keepFirsts leaves the rows that repeat no earlier one.
func (b *timedBlock) keepFirsts(ctx context.Context, seen *state.Join) error {
	kept, err := seen.AddFirsts(ctx, b.entries, b.kept)
	for i, index := range kept {
		kept[i] = b.Rows[index]
	}
	b.Rows = kept
	return err
}
