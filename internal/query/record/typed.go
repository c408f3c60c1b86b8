package record

import "github.com/streamer/streamer/internal/query/types"

// Typed is a column whose type is declared, computed or carried from its file. An output
// uses that type, and infers only the parts of it that are unknown.
type Typed struct {
	Column
	Type types.Type
	// Inferred says that Type is a guess from a sample. An output starts from it, but rescues
	// a value that does not fit.
	Inferred bool
}

// Vector implements VectorColumn.
func (t Typed) Vector(a *Arena, rows []uint32) *Vector { return a.Vector(t.Column, rows) }

// Codes implements CodedColumn.
func (t Typed) Codes(a *Arena, rows []uint32) ([]uint32, *Vector) { return a.Codes(t.Column, rows) }

// TypeOf returns a column's type, which is unknown unless the column is Typed.
func TypeOf(column Column) types.Type { return AsTyped(column).Type }

// AsTyped returns a column together with all that is known of its type.
func AsTyped(column Column) Typed {
	var typed Typed
	switch column := column.(type) {
	case Typed:
		return column
	case repeated:
		typed = AsTyped(column.column)
	}
	typed.Column = column
	return typed
}
