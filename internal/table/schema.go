package table

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/types"
)

// NewColumn returns a column that has no id and may be null, with all its parts.
func NewColumn(name string, t types.Type) Column {
	c := Column{Name: name, Type: t}
	switch t.Kind {
	case types.Struct:
		for _, member := range t.Fields {
			c.Parts = append(c.Parts, NewColumn(member.Name, member.Type))
		}
	case types.List:
		c.Parts = []Column{NewColumn("element", t.Element())}
	case types.Map:
		c.Parts = []Column{NewColumn("key", t.KeyType()), NewColumn("value", t.Element())}
		c.Parts[0].Required = true
	}
	return c
}

// Nest returns a column that is a struct, list or map of some parts.
func Nest(name string, kind types.Kind, parts []Column) Column {
	c := Column{Name: name, Parts: parts}
	switch kind {
	case types.List:
		c.Type = types.ListOf(parts[0].Type)
	case types.Map:
		c.Type = types.KeyedMapOf(parts[0].Type, parts[1].Type)
	default:
		c.Type = types.StructOf(fieldsOf(parts)...)
	}
	return c
}

func fieldsOf(columns []Column) []types.Field {
	fields := make([]types.Field, len(columns))
	for i, c := range columns {
		fields[i] = types.Field{Name: c.Name, Type: c.Type}
	}
	return fields
}

// ColumnNames returns the name of each column.
func ColumnNames(columns []Column) (names []string) {
	for _, c := range columns {
		names = append(names, c.Name)
	}
	return names
}

// indexOf returns the index of the column with a name, or -1. Engines ignore letter case.
func indexOf(columns []Column, name string) int {
	if i := slices.IndexFunc(columns, func(c Column) bool { return c.Name == name }); i >= 0 {
		return i
	}
	return slices.IndexFunc(columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// find returns the column with a name, or the zero Column.
func find(columns []Column, name string) Column {
	if i := indexOf(columns, name); i >= 0 {
		return columns[i]
	}
	return Column{}
}

// storable returns the nearest type that a new column can have.
func (traits Traits) storable(t types.Type) types.Type {
	switch t.Kind {
	case types.JSON:
		return types.Of(types.String)
	case types.Uint64:
		return types.DecimalOf(20, 0)
	case types.Micros, types.Nanos:
		return types.Type{Kind: types.Micros, Zoneless: t.Zoneless && traits.Zoneless}
	case types.List:
		return types.ListOf(traits.storable(t.Element()))
	case types.Map:
		return types.KeyedMapOf(traits.storable(t.KeyType()), traits.storable(t.Element()))
	case types.Struct:
		t.Fields = slices.Clone(t.Fields)
		for i, member := range t.Fields {
			t.Fields[i].Type = traits.storable(member.Type)
		}
	}
	return t
}

// An extension is what the fields of some files mean for a table's columns.
type extension struct {
	// grown says that a column or member was added.
	grown bool
	// clashes says that a field has another type or spelling than its column. Another
	// writer has then added the column while the file was being written.
	clashes bool
}

// extend returns columns with the fields and members that they lack.
func (e *extension) extend(columns []Column, fields []types.Field) []Column {
	columns = slices.Clone(columns)
	for _, field := range fields {
		switch i := indexOf(columns, field.Name); {
		case field.Name == changeField:
		case i < 0:
			columns, e.grown = append(columns, NewColumn(field.Name, field.Type)), true
		default:
			e.clashes = e.clashes || columns[i].Name != field.Name
			columns[i] = e.extendColumn(columns[i], field.Type)
		}
	}
	return columns
}

func (e *extension) extendColumn(c Column, t types.Type) Column {
	if c.Type.Equal(t) {
		return c
	}
	if c.Type.Kind != t.Kind || !t.Nested() {
		e.clashes = true
		return c
	}
	if t.Kind == types.Struct {
		c.Parts = e.extend(c.Parts, t.Fields)
	} else {
		c.Parts = slices.Clone(c.Parts)
		for i, part := range NewColumn("", t).Parts {
			c.Parts[i] = e.extendColumn(c.Parts[i], part.Type)
		}
	}
	c.Type = Nest("", t.Kind, c.Parts).Type
	return c
}
