// Package steps has the steps of a pipeline that is given by flags or YAML.
// They work on blocks of dynamic records, and are built on package flow.
package steps

import (
	"context"
	"errors"
	"math"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/fold"
)

// A Step adds itself to a stream. It counts the records that it passes on in
// the stage, where a stateful step also keeps its state.
type Step func(in record.Stream, stage *flow.Stage) record.Stream

// A workspace is one worker's memory for one step, and the batch's rejects.
type workspace struct {
	record.Arena
	rejects []flow.Reject
	// place is that of the block at hand, in no particular round.
	place fold.Place
}

// A visitor appends what it makes of a block to out. A *record.MissingField
// rejects all of the block's rows, and any other error ends the run.
type visitor[T any] func(w *workspace, block record.Block, out []T) ([]T, error)

// visitBlocks calls each worker's own visitor on each block.
func visitBlocks[T any](in record.Stream, stage *flow.Stage, uses []*expr.Expr, newVisitor func() visitor[T]) flow.Stream[T] {
	warn := warnOfUnseenFields(stage, uses)
	return flow.Apply(in, func() flow.Step[record.Block, T] {
		w, visit := new(workspace), newVisitor()
		return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[T]) error {
			w.Reset()
			w.rejects, w.place = out.Rejects, fold.Place{Batch: in.Sequence()}
			for _, block := range in.Items {
				w.place.File = fileOrder(&block)
				if items, err := visit(w, block, out.Items); err == nil {
					out.Items = items
				} else if _, missing := errors.AsType[*record.MissingField](err); missing {
					w.rejects = block.Fail(w.rejects, err)
					stage.Stats.Skipped.Add(int64(len(block.Rows)))
				} else {
					return err
				}
				w.place.Row += uint64(len(block.Rows))
			}
			out.Rejects = w.rejects
			warn(in.Barrier)
			return nil
		}
	})
}

// fileOrder returns the order of a block's file. A block without rows comes last.
func fileOrder(block *record.Block) uint64 {
	if len(block.Rows) == 0 {
		return math.MaxUint64
	}
	if file := block.Origin(block.Rows[0]).File; file != nil {
		return file.Order
	}
	return 0
}

// A transform changes a block. An error concerns all its rows.
type transform func(w *workspace, block record.Block) (record.Block, error)

// stateless makes the step that calls each worker's own transform on each block.
// Blocks without rows go on too, so that an empty output still gets its header.
func stateless(uses []*expr.Expr, newTransform func() transform) Step {
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		return visitBlocks(in, stage, uses, func() visitor[record.Block] {
			transform := newTransform()
			return func(w *workspace, block record.Block, out []record.Block) ([]record.Block, error) {
				block, err := transform(w, block)
				if err != nil {
					return nil, err
				}
				stage.Stats.Records.Add(int64(len(block.Rows)))
				return append(out, block), nil
			}
		})
	}
}

// warnOfUnseenFields returns what names, once each and at a barrier that is
// caught up, the JSON members that no record has had: they are likely misspelled.
func warnOfUnseenFields(stage *flow.Stage, uses []*expr.Expr) func(*flow.Barrier) {
	var warned sync.Map
	return func(barrier *flow.Barrier) {
		if barrier == nil || !barrier.CaughtUp {
			return
		}
		for _, expression := range uses {
			for _, name := range expression.NeverSeen() {
				if _, again := warned.LoadOrStore(name, true); !again {
					stage.Log().Warn("no record has had this field, so it is null: check its spelling", zap.String("field", name))
				}
			}
		}
	}
}
