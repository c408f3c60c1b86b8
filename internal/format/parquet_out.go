package format

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

const typesKey = "parquet-types"

// columnTypes are the types of all the Parquet columns that an output has ever had.
type columnTypes struct {
	stage   *flow.Stage
	shared  sharedStore // nil outside a cluster
	byName  map[string]parquet.Type
	changed bool
}

// newColumnTypes keeps the types in the stage of the output, so that they go when it does.
func newColumnTypes(pipeline *flow.Pipeline, to flow.Target) *columnTypes {
	t := new(columnTypes)
	if i := slices.IndexFunc(pipeline.Stages(), func(s *flow.Stage) bool { return s.ID() == to.Name }); i >= 0 {
		t.stage = pipeline.Stages()[i]
	} else {
		t.stage = pipeline.Stage("columns of " + to.Name)
	}
	if to.Shape != flow.Parts {
		return t
	}
	t.shared, _ = pipeline.Store().(sharedStore)
	t.stage.OnRecovered(func(ctx context.Context) error {
		saved, err := t.stage.Get(ctx, typesKey)
		if err == nil && saved != nil {
			if err = json.Unmarshal(saved, &t.byName); err != nil {
				return fmt.Errorf("%s: the state is damaged: %w", to.Name, err)
			}
		}
		return err
	})
	return t
}

// save is called at each barrier.
func (t *columnTypes) save() error {
	if !t.changed {
		return nil
	}
	encoded, err := json.Marshal(t.byName)
	if err == nil {
		t.stage.Put(typesKey, encoded)
	}
	t.changed = false
	return err
}

// choose returns the types of columns, deciding those that are new from plans.
func (t *columnTypes) choose(ctx context.Context, names []string, plans []plan, complete bool) ([]parquet.Type, error) {
	added := map[string]parquet.Type{}
	for c, name := range names {
		if _, known := t.byName[name]; !known {
			added[name] = typeOf(c, plans, complete)
		}
	}
	if len(added) > 0 {
		if err := t.agree(ctx, added); err != nil {
			return nil, fmt.Errorf("settling the column types of %s with the cluster: %w", t.stage.ID(), err)
		}
		maps.Copy(added, t.byName)
		t.byName, t.changed = added, true
	}
	types := make([]parquet.Type, len(names))
	for c, name := range names {
		types[c] = t.byName[name]
	}
	return types, nil
}

// A sharedStore is the state of one of several processes that write the same outputs.
type sharedStore interface {
	// Agree returns, for each name, the first value that any of them has proposed.
	Agree(ctx context.Context, topic string, proposals map[string][]byte) (map[string][]byte, error)
}

// agree replaces the types that another process has chosen first.
func (t *columnTypes) agree(ctx context.Context, types map[string]parquet.Type) error {
	if t.shared == nil {
		return nil
	}
	proposals := map[string][]byte{}
	for name, proposed := range types {
		proposals[name], _ = json.Marshal(proposed) // it has only strings and numbers
	}
	agreed, err := t.shared.Agree(ctx, typesKey+" "+t.stage.ID(), proposals)
	for name := range types {
		var first parquet.Type
		err = cmp.Or(err, json.Unmarshal(agreed[name], &first))
		types[name] = first
	}
	return err
}

// typeOf takes the type that a column's sources agree on, or else goes by its values.
func typeOf(c int, plans []plan, complete bool) parquet.Type {
	var arena record.Arena
	var declared []parquet.Type
	var values []record.Value
	for i := range plans {
		if plans[i].sources[c] < 0 {
			continue
		}
		column := plans[i].column(c)
		typed, _ := column.(parquet.Typed)
		declared = append(declared, typed.Type)
		for _, v := range column.Gather(&arena, plans[i].Rows) {
			if !v.IsEmpty() {
				values = append(values, v)
			}
		}
	}
	if declared = slices.Compact(declared); len(declared) == 1 && declared[0].Kind != "" {
		return declared[0]
	}
	return parquet.Infer(values, complete)
}
