package record

import "github.com/streamer/streamer/internal/query/types"

// Typed is a column whose type is declared, computed or carried from its file. An output
// uses that type, and infers only the parts of it that are unknown.
type Typed struct {
	Column
	Type types.Type
}

// TypeOf returns a column's type, which is unknown unless the column is Typed.
func TypeOf(column Column) types.Type {
	switch column := column.(type) {
	case Typed:
		return column.Type
	case repeated:
		return TypeOf(column.column)
	}
	return types.Type{}
}
