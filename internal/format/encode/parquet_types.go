package encode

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

// An agreeFunc is checkpoint.Capabilities.Agree, by which the lanes of a cluster
// make a choice together.
type agreeFunc = func(ctx context.Context, topic string, proposals map[string][]byte) (map[string][]byte, error)

// columnTypes remembers the type of every Parquet column that an output has had, so that
// all its parts agree, also across restarts.
type columnTypes struct {
	stage          *flow.Stage
	agreeWithLanes agreeFunc // nil outside a cluster
	byName         map[string]parquet.Type
	changed        bool
}

// newColumnTypes keeps the types in the output's own stage, so that resetting the output
// forgets them too.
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
	t.agreeWithLanes = pipeline.Store().Capabilities().Agree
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

// save stores the types if they have changed. It is called at each barrier.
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

// choose returns the types of the named columns. It infers those of new columns from
// blocks.
func (t *columnTypes) choose(ctx context.Context, names []string, blocks []outputBlock, complete bool) ([]parquet.Type, error) {
	added := map[string]parquet.Type{}
	for c, name := range names {
		if _, known := t.byName[name]; !known {
			added[name] = typeOf(c, blocks, complete)
		}
	}
	if len(added) > 0 {
		if err := t.agree(ctx, added); err != nil {
			return nil, fmt.Errorf("agreeing on the column types of %s with the cluster: %w", t.stage.ID(), err)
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

// agree proposes types to the cluster, and replaces those that another lane chose first.
func (t *columnTypes) agree(ctx context.Context, types map[string]parquet.Type) error {
	if t.agreeWithLanes == nil {
		return nil
	}
	proposals := map[string][]byte{}
	for name, proposed := range types {
		proposals[name], _ = json.Marshal(proposed) // it has only strings and numbers
	}
	agreed, err := t.agreeWithLanes(ctx, typesKey+" "+t.stage.StateID(), proposals)
	for name := range types {
		var first parquet.Type
		err = cmp.Or(err, json.Unmarshal(agreed[name], &first))
		types[name] = first
	}
	return err
}

// typeOf returns the type of column c. If all blocks declare the same type it uses that,
// and otherwise infers one from the values.
func typeOf(c int, blocks []outputBlock, complete bool) parquet.Type {
	var arena record.Arena
	var declared []parquet.Type
	var values []record.Value
	for i := range blocks {
		if blocks[i].sources[c] < 0 {
			continue
		}
		column := blocks[i].column(c)
		typed, _ := column.(record.Typed)
		declared = append(declared, typed.Type)
		for _, v := range column.Gather(&arena, blocks[i].Rows) {
			if !v.IsEmpty() {
				values = append(values, v)
			}
		}
	}
	declared = slices.CompactFunc(declared, parquet.Type.Equal)
	if len(declared) == 1 && declared[0].Kind != "" {
		return declared[0]
	}
	return parquet.Infer(values, complete)
}
