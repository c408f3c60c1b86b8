package encode

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

const typesKey = "parquet-types"

// An agreeFunc is checkpoint.Capabilities.Agree, by which the lanes of a cluster
// make a choice together.
type agreeFunc = func(ctx context.Context, topic string, proposals map[string][]byte) (map[string][]byte, error)

// knownColumns are the Parquet columns that an output has had.
type knownColumns struct {
	byName   map[string]types.Type
	spelling map[string]string // the names, by record.Fold
}

// set adds a column or changes its type. Layouts share their knownColumns, so only a clone may
// be changed.
func (k knownColumns) set(name string, t types.Type) {
	k.byName[name], k.spelling[record.Fold(name)] = t, name
}

func (k knownColumns) clone() knownColumns {
	clone := knownColumns{map[string]types.Type{}, map[string]string{}}
	for _, name := range slices.Sorted(maps.Keys(k.byName)) {
		clone.set(name, k.byName[name])
	}
	return clone
}

// columnTypes remembers the type of every Parquet column that an output has had, so that
// all its parts agree, also across restarts.
type columnTypes struct {
	stage          *flow.Stage
	agreeWithLanes agreeFunc // nil outside a cluster
	known          knownColumns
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
		if err != nil || saved == nil {
			return err
		}
		if err := json.Unmarshal(saved, &t.known.byName); err != nil {
			return fmt.Errorf("%s: the state is damaged: %w", to.Name, err)
		}
		t.known = t.known.clone()
		return nil
	})
	return t
}

// update replaces the known columns.
func (t *columnTypes) update(known knownColumns) {
	t.changed = t.changed || !maps.EqualFunc(known.byName, t.known.byName, types.Type.Equal)
	t.known = known
}

// save stores the types if they have changed. It is called at each barrier.
func (t *columnTypes) save() error {
	if !t.changed {
		return nil
	}
	encoded, err := json.Marshal(t.known.byName)
	if err == nil {
		t.stage.Put(typesKey, encoded)
	}
	t.changed = false
	return err
}

// agree proposes the new parts of some columns' types to the cluster. It replaces those that
// another lane chose differently, and reports whether there were any. What lies inside such a
// part is then unknown.
func (t *columnTypes) agree(ctx context.Context, proposed map[string]types.Type) (overruled bool, err error) {
	if t.agreeWithLanes == nil {
		return false, nil
	}
	proposals := map[string][]byte{}
	for name, column := range proposed {
		replaceNewParts(name, column, t.known.byName[name], func(path string, part types.Type) types.Type {
			proposals[path], _ = json.Marshal(outermost(part)) // it has only strings and numbers
			return part
		})
	}
	if len(proposals) == 0 {
		return false, nil
	}
	agreed, err := t.agreeWithLanes(ctx, typesKey+" "+t.stage.StateID(), proposals)
	for name, column := range proposed {
		proposed[name] = replaceNewParts(name, column, t.known.byName[name], func(path string, part types.Type) types.Type {
			var first types.Type
			if err == nil {
				err = json.Unmarshal(agreed[path], &first)
			}
			if first.Equal(outermost(part)) {
				return part
			}
			overruled = true
			return first
		})
	}
	if err != nil {
		return false, fmt.Errorf("agreeing on the column types of %s with the cluster: %w", t.stage.ID(), err)
	}
	return overruled, nil
}

// outermost returns a type without its members or elements.
func outermost(t types.Type) types.Type {
	t.Elem, t.Fields = nil, nil
	return t
}

// replaceNewParts maps the parts of t that old lacks, from the outside in. A part's path is the
// same in every lane, and for a whole column it is its name.
func replaceNewParts(path string, t, old types.Type, replace func(path string, part types.Type) types.Type) types.Type {
	if t.Known() && !old.Known() {
		t = replace(path, t)
	}
	path += "\x00" + string(t.Kind)
	if t.Elem != nil {
		t.Elem = new(replaceNewParts(path, *t.Elem, old.Element(), replace))
	}
	t.Fields = slices.Clone(t.Fields)
	for i, f := range t.Fields {
		t.Fields[i].Type = replaceNewParts(path+strconv.Quote(f.Name), f.Type, old.Member(f.Name), replace)
	}
	return t
}
