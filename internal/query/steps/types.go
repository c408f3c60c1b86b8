package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/plan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/convert"
	"github.com/streamer/streamer/internal/query/types"
)

// Declare gives every record the fields of a schema, and converts those and the further
// fields to their types. A further field that the schema has too overrides its type.
func Declare(schema []convert.Field, further []types.Field, locale record.Locale) Step {
	schema = slices.Clone(schema)
	var list []expr.Named
	var listed []types.Field
	for _, field := range further {
		if i := slices.IndexFunc(schema, func(f convert.Field) bool { return f.Name == field.Name }); i >= 0 {
			schema[i].Type = field.Type
		} else {
			list, listed = append(list, expr.Named{Name: field.Name, Expr: expr.Field(field.Name, locale)}), append(listed, field)
		}
	}
	step := stateless(expressionsOf(list), func() transform {
		conformer := newConformer(schema, locale)
		setters, converters := make([]record.Setter, len(list)), make([]*convert.Converter, len(list))
		for i, named := range list {
			setters[i].Name, converters[i] = named.Name, convert.NewConverter(listed[i].Type, locale.For(named.Name))
		}
		return func(w *workspace, block record.Block) (record.Block, error) {
			if schema != nil {
				block = conformer.apply(w, block)
			}
			for i, named := range list {
				err := w.assign(&block, &setters[i], func(b *record.Block) (record.Column, error) {
					column, err := named.Lazy(&w.Arena, b)
					if err != nil {
						return nil, err
					}
					return w.convert(b, named.Name, column, converters[i]), nil
				})
				if err != nil {
					return block, err
				}
			}
			return block, nil
		}
	})
	var made []types.Field
	for _, field := range schema {
		made, step.Removes = append(made, types.Field{Name: field.Name, Type: field.Type}), append(step.Removes, field.Aliases...)
		step.Reads.Fields = append(append(step.Reads.Fields, field.Name), field.Aliases...)
	}
	step.Converts, step.Makes = true, func(plan.Schema) []types.Field { return slices.Concat(made, listed) }
	return step
}

// convert returns a field's column as a declared type. It rejects the rows that break the
// type, and removes them from the block.
func (w *workspace) convert(block *record.Block, name string, column record.Column, to *convert.Converter) record.Column {
	if record.BindingType(column).Equal(to.Type()) {
		return column
	}
	values := w.rejectBadRows(block, to.Convert(&w.Arena, name, w.Vector(column, block.Rows)), name)
	return record.Typed{Column: &record.Decoded{Rows: block.Rows, Values: values}, Type: to.Type()}
}
