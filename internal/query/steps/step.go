// Package steps implements the steps of a pipeline that is defined by flags or YAML:
// where, select, aggregate, sort and the others. Each works on blocks of records from
// package record, and is built on package flow.
package steps

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// A Step is a compiled step of a pipeline.
type Step struct {
	// Apply adds the step to a stream. It counts the records that it passes on in
	// the stage, where a stateful step also keeps its state.
	Apply func(in record.Stream, stage *flow.Stage) record.Stream
	plan.Step
}

// A workspace is the memory that one worker uses for one step, and the rejects that the
// step has found in the current batch.
type workspace struct {
	record.Arena
	rejects []flow.Reject
	// position is that of the current block. Its Round is not set.
	position aggregate.Position
}

// A visitor processes one block and appends its results to out. If it returns a
// *record.MissingField, all of the block's rows are rejected. Any other error ends the
// run.
type visitor[T any] func(w *workspace, block record.Block, out []T) ([]T, error)

// visitBlocks passes each block of a stream to a visitor. Each worker gets its own visitor
// from newVisitor. uses lists the expressions that the visitors evaluate, so that
// misspelled field names can be reported.
func visitBlocks[T any](in record.Stream, stage *flow.Stage, uses []*expr.Expr, newVisitor func() visitor[T]) flow.Stream[T] {
	warn := warnOfUnseenFields(stage, uses)
	return flow.Apply(in, func() flow.Step[record.Block, T] {
		w, visit := new(workspace), newVisitor()
		return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[T]) error {
			w.Reset()
			w.rejects, w.position = out.Rejects, aggregate.Position{Batch: in.Sequence()}
			for _, block := range in.Items {
				w.position.File = fileOrder(&block)
				if items, err := visit(w, block, out.Items); err == nil {
					out.Items = items
				} else if _, missing := errors.AsType[*record.MissingField](err); missing {
					w.rejects = block.Fail(w.rejects, fmt.Errorf("%w; if only some files have it, give it a default with ??, or declare it with --schema", err))
					stage.Stats.Skipped.Add(int64(len(block.Rows)))
				} else {
					return err
				}
				w.position.Row += uint64(len(block.Rows))
			}
			out.Rejects = w.rejects
			warn(in.Barrier)
			return nil
		}
	})
}

// fileOrder returns the position of a block's file in reading order. A block without rows
// sorts last.
func fileOrder(block *record.Block) uint64 {
	if len(block.Rows) == 0 {
		return math.MaxUint64
	}
	if file := block.Origin(block.Rows[0]).File; file != nil {
		return file.Order
	}
	return 0
}

// A transform returns a changed copy of a block. An error applies to all of its rows.
type transform func(w *workspace, block record.Block) (record.Block, error)

// stateless returns a step that applies a transform to each block. Each worker gets its
// own transform. Blocks without rows are passed on too, so that an empty output still gets
// its header.
func stateless(uses []*expr.Expr, newTransform func() transform) Step {
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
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
	return Step{apply, plan.Step{Reads: plan.ReadsOf(uses, plan.PassesOthers)}}
}

// warnOfUnseenFields returns a function to call with each batch's barrier. Once the
// sources have caught up, it logs each JSON member that an expression reads and that no
// record has had, because the name is probably misspelled.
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

// none is the item type of a stream that carries only barriers.
type none = struct{}
