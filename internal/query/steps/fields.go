package steps

import (
	"fmt"
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// Set adds or replaces fields, given as 'a = EXPR, b = EXPR'. Each expression can use the
// fields that are set before it.
func Set(source string, locale record.Locale) (Step, error) {
	list, err := expr.CompileList(source, locale)
	if err != nil {
		return Step{}, err
	}
	for _, named := range list {
		if !named.Assigned {
			return Step{}, fmt.Errorf("%q needs a name: write NAME = EXPRESSION", named.Name)
		}
	}
	step := setEach(list, (*workspace).compute)
	step.Makes = func(in plan.Schema) (made []types.Field) {
		for i := range list {
			made = append(made, fieldsOf(list[i:i+1], in)...)
			in = in.With(made[i])
		}
		return made
	}
	return step, nil
}

// setEach returns a step that sets each listed field to the column that compute returns.
func setEach(list []expr.Named, compute func(*workspace, *record.Block, expr.Named) (record.Column, error)) Step {
	return stateless(expressionsOf(list), func() transform {
		setters := make([]record.Setter, len(list))
		for i, named := range list {
			setters[i].Name = named.Name
		}
		return func(w *workspace, block record.Block) (record.Block, error) {
			for i, named := range list {
				err := w.assign(&block, &setters[i], func(b *record.Block) (record.Column, error) { return compute(w, b, named) })
				if err != nil {
					return block, err
				}
			}
			return block, nil
		}
	})
}

// Select replaces a record's fields by those listed, given as 'a, b = EXPR'.
func Select(source string, locale record.Locale) (Step, error) {
	list, err := expr.CompileList(source, locale)
	if err != nil {
		return Step{}, err
	}
	// In 'user, user.email = EXPR' the second item changes the first, and adds no field.
	isNested := func(item expr.Named) bool {
		return item.Assigned && slices.ContainsFunc(list, func(parent expr.Named) bool {
			return len(parent.Name) < len(item.Name) && record.Refers(item.Name, parent.Name)
		})
	}
	var fields, nested []expr.Named
	for _, item := range list {
		if isNested(item) {
			nested = append(nested, item)
		} else {
			fields = append(fields, item)
		}
	}
	return selectEach(fields, nested)
}

// selectEach returns a step whose records have only the listed fields, with the nested
// members set in them. All expressions read the step's input.
func selectEach(list, nested []expr.Named) (Step, error) {
	schema, err := schemaOf(list)
	if err != nil {
		return Step{}, err
	}
	project := func(w *workspace, block record.Block) (_ record.Block, err error) {
		columns := w.Columns.Take(len(list))
		for i, named := range list {
			columns[i], err = w.compute(&block, named)
			if err != nil {
				return block, err
			}
		}
		selected := record.Block{Schema: schema, Columns: columns, Rows: block.Rows, Input: block.Input, Format: block.Format}
		for _, named := range nested {
			if list := selected.ListOnPath(&w.Arena, named.Name); list != "" {
				return block, fmt.Errorf("--select cannot set %s, as %s is a list: use --set before it", named.Name, list)
			}
			column, err := w.compute(&block, named)
			if err != nil {
				return block, err
			}
			selected.Rows = block.Rows
			w.put(&selected, &record.Setter{Name: named.Name}, column)
			block.Rows = selected.Rows
		}
		return selected, nil
	}
	step := stateless(expressionsOf(slices.Concat(list, nested)), func() transform { return project })
	step.Reads.Others = plan.DropsOthers
	step.Makes = func(in plan.Schema) []types.Field { return fieldsOf(list, in) }
	return step, nil
}

func schemaOf(list []expr.Named) (*record.Schema, error) {
	var names []string
	for _, named := range list {
		if slices.Contains(names, named.Name) {
			return nil, fmt.Errorf("the field %q is listed twice", named.Name)
		}
		names = append(names, named.Name)
	}
	return record.NewSchema(names...), nil
}

// Drop removes fields, given as 'a, b'.
func Drop(source string) (Step, error) {
	names, err := expr.Names(source)
	if err != nil {
		return Step{}, err
	}
	var fields []*expr.Expr
	for _, name := range names {
		fields = append(fields, expr.Field(name, record.Locale{}))
	}
	step := stateless(fields, func() transform {
		dropper := record.Dropper{Names: names}
		return func(w *workspace, block record.Block) (record.Block, error) {
			for _, field := range fields {
				if _, err := field.Lazy(&w.Arena, &block); err != nil {
					return block, err
				}
			}
			dropped, failures := dropper.ApplyPaths(&w.Arena, block)
			w.rejectBad(&block, failures, source)
			dropped.Rows = block.Rows
			return dropped, nil
		}
	})
	step.Removes = names
	return step, nil
}
