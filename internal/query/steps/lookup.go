package steps

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
	return ReloadingLookup(source, on, locale, nil, nil)
}

// ReloadingLookup is a Lookup that, in an endless pipeline, goes on with each new version of its table
// that watch finds. report is told why a version is not used, or with nil that it is.
func ReloadingLookup(source func(*flow.Pipeline) record.Stream, on string, locale record.Locale, watch state.Watch, report func(error)) (Step, error) {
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
		table := &state.Table[tableVersion]{Watch: watch, Report: report, Close: (*tableVersion).close}
		table.Load = func(ctx context.Context, p *flow.Pipeline, earlier *tableVersion) (*tableVersion, error) {
			v := &tableVersion{lookupTable: newLookupTable(stage, key), names: map[string]bool{}}
			if err := v.read(ctx, source(p), earlier); err != nil {
				return nil, errors.Join(fmt.Errorf("reading the table for --lookup: %w", err), v.close())
			}
			return v, nil
		}
		newTransform := func() transform {
			var used *tableVersion
			var join transform
			return func(w *workspace, block record.Block) (record.Block, error) {
				if current := table.Current(); current != used {
					used, join = current, current.newJoin(inputs)
				}
				return join(w, block)
			}
		}
		return stateless(expressionsOf(list), newTransform).Apply(state.WithTable(in, stage, table), stage)
	}
	return Step{apply, plan.Step{Reads: plan.ReadsOf(expressionsOf(list), plan.PassesOthers), MakesOthers: true, State: plan.Table}}, nil
}

// A tableVersion is a lookup's table as it was at one time.
type tableVersion struct {
	*lookupTable
	// names are those of its columns, folded.
	names map[string]bool
}

// read fills the table. It refuses one that lacks a column of the earlier version, which later
// steps may read: a file that was emptied or cut short would otherwise fail every record.
func (v *tableVersion) read(ctx context.Context, rows record.Stream, earlier *tableVersion) error {
	_, err := operators.Count(ctx, flow.Serial(rows, func(ctx context.Context, in *flow.Batch[record.Block], out *flow.Batch[none]) error {
		for _, block := range in.Items {
			for _, name := range block.Names() {
				if folded := record.Fold(name); !v.names[folded] {
					v.names[strings.Clone(folded)] = true
				}
			}
		}
		return v.load(ctx, in, out)
	}))
	if _, bad := errors.AsType[flow.Reject](err); bad {
		return errors.New(err.Error()) // it is no record of the input, so it cannot be set aside
	} else if err != nil || earlier == nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(earlier.names)) {
		if !v.names[name] {
			return fmt.Errorf("it no longer has the column %q: put that back, or restart the pipeline to do without", name)
		}
	}
	return nil
}

// close also lets go of the table, since an idle worker still refers to the version that it used last.
func (v *tableVersion) close() error {
	err := v.lookupTable.close()
	*v.lookupTable = lookupTable{}
	return err
}
