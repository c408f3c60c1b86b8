package format

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/parquet"
	"github.com/streamer/streamer/internal/record"
)

const typesKey = "parquet-types"

// columnTypes are the types of all the Parquet columns that an output has ever had.
type columnTypes struct {
	stage   *flow.Stage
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
func (t *columnTypes) choose(names []string, plans []plan, complete bool) []parquet.Type {
	if t.byName == nil {
		t.byName = map[string]parquet.Type{}
	}
	types := make([]parquet.Type, len(names))
	for c, name := range names {
		if _, known := t.byName[name]; !known {
			t.byName[name], t.changed = typeOf(c, plans, complete), true
		}
		types[c] = t.byName[name]
	}
	return types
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
