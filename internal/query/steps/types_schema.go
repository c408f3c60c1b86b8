package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/convert"
)

// A conformer makes one worker's blocks conform to a schema: its fields come first, by their
// own names and with their types, and then the block's other fields.
type conformer struct {
	fields     []convert.Field
	converters []*convert.Converter
	aliases    []string

	names  []string       // of the block that is being made
	schema *record.Schema // that of the last block, which is usually the same
}

func newConformer(fields []convert.Field, locale record.Locale) *conformer {
	c := &conformer{fields: fields, schema: record.NewSchema()}
	for _, field := range fields {
		c.converters, c.aliases = append(c.converters, convert.NewConverter(field.Type, locale.For(field.Name))), append(c.aliases, field.Aliases...)
	}
	return c
}

func (c *conformer) apply(w *workspace, block record.Block) record.Block {
	// others has what is left of each name, once the declared fields have taken their values.
	others := remainders{block: &block, byName: map[string]record.Column{}}
	columns := w.Columns.Take(len(c.fields) + len(block.Columns) + len(c.aliases))[:0]
	c.names = c.names[:0]
	for i, field := range c.fields {
		column := others.take(&w.Arena, field)
		c.names, columns = append(c.names, field.Name), append(columns, w.convert(&block, field.Name, column, c.converters[i]))
	}
	for _, name := range slices.Concat(block.Schema.Names(), others.members) {
		column, taken := others.byName[name]
		if !taken {
			column = block.Field(name)
		}
		if column != nil {
			c.names, columns = append(c.names, name), append(columns, column)
		}
	}
	if !slices.Equal(c.names, c.schema.Names()) {
		c.schema = record.NewSchema(slices.Clone(c.names)...)
	}
	if block.Objects != nil {
		block.Dropped = slices.Concat(block.Dropped, c.aliases)
	}
	block.Schema, block.Columns = c.schema, columns
	return block
}

// remainders tracks which of a block's fields have become declared ones.
type remainders struct {
	block *record.Block
	// byName has the values of a field that were not taken, or nil if all were.
	byName map[string]record.Column
	// members are the JSON members among those.
	members []string
}

// take returns the column of a declared field. Each record gives it the value of the first
// of its names that the record has, or else null. The values of its later names remain.
func (r *remainders) take(a *record.Arena, field convert.Field) record.Column {
	rows := r.block.Rows
	var taken []record.Value
	for _, name := range slices.Concat([]string{field.Name}, field.Aliases) {
		name, column := r.find(name)
		if column == nil {
			continue
		}
		r.byName[name] = nil
		if r.block.Objects == nil { // every record has the column
			return column
		}
		if taken == nil {
			taken = a.Values.Take(len(rows))
			copy(taken, column.Gather(a, rows))
		} else if left := fillAbsent(a, taken, column.Gather(a, rows)); left != nil {
			r.byName[name] = &record.Computed{Rows: rows, Values: left}
			if _, isColumn := r.block.Index(name); !isColumn {
				r.members = append(r.members, name)
			}
		}
	}
	if taken == nil {
		return record.Constant{}
	}
	for i := range taken {
		if taken[i].Kind() == record.Absent {
			taken[i] = record.Value{}
		}
	}
	return &record.Computed{Rows: rows, Values: taken}
}

// find returns a field as the block spells it, and its column unless that has been taken.
func (r *remainders) find(name string) (string, record.Column) {
	if i, ok := r.block.Index(name); ok {
		name = r.block.Schema.Names()[i]
	}
	if column, taken := r.byName[name]; taken {
		return name, column
	}
	return name, r.block.Field(name)
}

// fillAbsent moves values to the rows of taken that are Absent. It returns those that it did
// not move, or nil if there are none.
func fillAbsent(a *record.Arena, taken, values []record.Value) []record.Value {
	left, anyLeft := a.Values.Take(len(values)), false
	for i, v := range values {
		left[i] = v
		if taken[i].Kind() == record.Absent {
			taken[i], left[i] = v, record.NewAbsent()
		}
		anyLeft = anyLeft || !left[i].IsNull()
	}
	if !anyLeft {
		return nil
	}
	return left
}
