// Package steps has the steps of a pipeline that is given by flags or YAML.
// They work on blocks of dynamic records, and are built on package flow.
package steps

import (
	"context"
	"slices"
	"sync"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/expr"
	"github.com/streamer/streamer/internal/record"
)

// A Step adds itself to a stream. It counts the records that it passes on in
// the stage, where a stateful step also keeps its state.
type Step func(in record.Stream, stage *flow.Stage) record.Stream

// A workspace is one worker's memory for one step, and the batch's rejects.
type workspace struct {
	record.Arena
	rejects []flow.Reject
}

// A transform changes a block. An error concerns all its rows.
type transform func(w *workspace, block record.Block) (record.Block, error)

// stateless makes the step that calls each worker's own transform on each block.
// Blocks without rows go on too, so that an empty output still gets its header.
func stateless(uses []*expr.Expr, newTransform func() transform) Step {
	return func(in record.Stream, stage *flow.Stage) record.Stream {
		warn := warnOfUnseenFields(stage, uses)
		return flow.Apply(in, func() flow.Step[record.Block, record.Block] {
			w, transform := new(workspace), newTransform()
			return func(_ context.Context, in *flow.Batch[record.Block], out *flow.Batch[record.Block]) error {
				w.Reset()
				w.rejects = out.Rejects
				records := 0
				for _, block := range in.Items {
					if result, err := transform(w, block); err != nil {
						w.rejects = block.Fail(w.rejects, err)
					} else {
						out.Items, records = append(out.Items, result), records+len(result.Rows)
					}
				}
				out.Rejects = w.rejects
				stage.Stats.Records.Add(int64(records))
				warn(in.Barrier)
				return nil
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

// rejectBad takes the rows whose values are Bad out of the block, and returns
// the values of the others. what starts the cause.
func (w *workspace) rejectBad(block *record.Block, values []record.Value, what string) []record.Value {
	if !slices.ContainsFunc(values, func(v record.Value) bool { return v.Kind() == record.Bad }) {
		return values
	}
	rows, good := w.Rows.Take(len(values))[:0], w.Values.Take(len(values))[:0]
	for i, value := range values {
		if value.Kind() == record.Bad {
			w.rejects = append(w.rejects, block.Reject(block.Rows[i], what+": "+value.Text()))
		} else {
			rows, good = append(rows, block.Rows[i]), append(good, value)
		}
	}
	block.Rows = rows
	return good
}

// compute returns an expression's column, and takes the rows for which it fails out of the block.
func (w *workspace) compute(block *record.Block, named expr.Named) (record.Column, error) {
	if column, err := named.Lazy(&w.Arena, block); column != nil || err != nil {
		return column, err
	}
	values, err := named.Eval(&w.Arena, block)
	if err != nil {
		return nil, err
	}
	values = w.rejectBad(block, values, named.Name)
	return &record.Computed{Rows: block.Rows, Values: values}, nil
}

func expressionsOf(list []expr.Named) (expressions []*expr.Expr) {
	for _, named := range list {
		expressions = append(expressions, named.Expr)
	}
	return expressions
}
