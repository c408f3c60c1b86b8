package steps

import (
	"context"
	"fmt"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/state"
	"github.com/streamer/streamer/operators"
)

// Lookup adds the columns of a table's matching row to each record, or nulls if no row
// matches. on lists the key, as 'a, b' or as 'column = EXPR'. source starts the table's
// bounded stream, which is read when the run begins. The table's keys must be unique.
func Lookup(source func(*flow.Pipeline) record.Stream, on string, locale record.Locale) (Step, error) {
	list, err := expr.CompileList(on, locale)
	if err != nil {
		return Step{}, err
	}
	inputs := inputsOf(list)
	apply := func(in record.Stream, stage *flow.Stage) record.Stream {
		var key []input
		for _, named := range list {
			key = append(key, input{Named: expr.Named{Name: named.Name, Expr: expr.Field(named.Name, locale)}})
		}
		t := newLookupTable(stage, key)
		stage.OnClose(t.close)
		state.OnTable(stage, func(ctx context.Context, p *flow.Pipeline) error {
			if _, err := operators.Count(ctx, flow.Serial(source(p), t.load)); err != nil {
				return fmt.Errorf("reading the table for --lookup: %w", err)
			}
			return nil
		})
		return stateless(expressionsOf(list), func() transform { return t.newJoin(inputs) }).Apply(in, stage)
	}
	return Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOf(list), plan.PassesOthers), MakesOthers: true, State: plan.Table}}, nil
}
