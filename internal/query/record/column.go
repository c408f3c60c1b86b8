package record

// A Column is one field of a block's rows. It decodes only the rows that are asked for.
type Column interface {
	// Gather returns the values of rows, which are in ascending order and may
	// repeat. The caller must not change the result.
	Gather(a *Arena, rows []uint32) []Value
}

// A VectorColumn can give its values without boxing them.
type VectorColumn interface {
	Column
	// Vector is Gather for a vector.
	Vector(a *Arena, rows []uint32) *Vector
}

// Vector returns the values of some rows of a column.
func (a *Arena) Vector(column Column, rows []uint32) *Vector {
	if column, ok := column.(VectorColumn); ok {
		return column.Vector(a, rows)
	}
	return a.Unbox(column.Gather(a, rows))
}

// A CodedColumn may hold each distinct value once, so that work on it is done once too.
type CodedColumn interface {
	Column
	// Codes returns the index of each row's value in a dictionary, which is nil if there is
	// none. A dictionary never changes, so its address identifies it.
	Codes(a *Arena, rows []uint32) (codes []uint32, dictionary *Vector)
}

// Codes is CodedColumn.Codes for any column.
func (a *Arena) Codes(column Column, rows []uint32) (codes []uint32, dictionary *Vector) {
	if column, ok := column.(CodedColumn); ok {
		return column.Codes(a, rows)
	}
	return nil, nil
}

// A Searchable column can look for a text in many rows at once.
type Searchable interface {
	Column
	// Contains returns, for each of rows, whether its value contains part.
	Contains(a *Arena, rows []uint32, part string) *Vector
}

// Computed is a column that is already decoded: Values[i] belongs to Rows[i].
type Computed struct {
	Rows   []uint32
	Values []Value
}

// Gather implements Column, for any subset of the column's rows.
func (c *Computed) Gather(a *Arena, rows []uint32) []Value {
	if isPrefix(rows, c.Rows) {
		return c.Values[:len(rows)]
	}
	return Pick(&a.Values, c.Values, a.positions(rows, c.Rows))
}

// Decoded is like Computed, with a vector.
type Decoded struct {
	Rows   []uint32
	Values *Vector
}

// Gather implements Column.
func (c *Decoded) Gather(a *Arena, rows []uint32) []Value { return c.Vector(a, rows).Values(a) }

// Vector implements VectorColumn.
func (c *Decoded) Vector(a *Arena, rows []uint32) *Vector {
	if len(rows) == len(c.Rows) && isPrefix(rows, c.Rows) {
		return c.Values
	}
	return c.Values.Pick(a, a.positions(rows, c.Rows))
}

// Coded is like Decoded, but Rows[i] has the value in Dictionary at Indexes[i].
type Coded struct {
	Rows, Indexes []uint32
	Dictionary    *Vector
}

// Gather implements Column.
func (c *Coded) Gather(a *Arena, rows []uint32) []Value { return c.Vector(a, rows).Values(a) }

// Vector implements VectorColumn.
func (c *Coded) Vector(a *Arena, rows []uint32) *Vector {
	codes, _ := c.Codes(a, rows)
	return c.Dictionary.Pick(a, codes)
}

// Codes implements CodedColumn.
func (c *Coded) Codes(a *Arena, rows []uint32) ([]uint32, *Vector) {
	if len(rows) == len(c.Rows) && isPrefix(rows, c.Rows) {
		return c.Indexes, c.Dictionary
	}
	return Pick(&a.Rows, c.Indexes, a.positions(rows, c.Rows)), c.Dictionary
}

func isPrefix(rows, of []uint32) bool {
	return len(rows) > 0 && len(rows) <= len(of) && &rows[0] == &of[0]
}

// positions returns the index of each of rows in all.
func (a *Arena) positions(rows, all []uint32) []uint32 {
	if n := len(all); n > 0 && int(all[n-1]) == n-1 {
		return rows
	}
	indexes, at := a.Rows.Take(len(rows)), 0
	for i, row := range rows {
		for all[at] != row {
			at++
		}
		indexes[i] = uint32(at)
	}
	return indexes
}

// Constant is a column with the same value in each row.
type Constant struct{ Value }

// Gather implements Column.
func (c Constant) Gather(a *Arena, rows []uint32) []Value {
	values := a.Values.Take(len(rows))
	Fill(values, c.Value)
	return values
}

// Vector implements VectorColumn.
func (c Constant) Vector(a *Arena, rows []uint32) *Vector { return a.Repeat(c.Value, len(rows)) }

// repeated is a column of a block made by Block.Repeat.
type repeated struct {
	column  Column
	parents []uint32
}

func (c repeated) Gather(a *Arena, rows []uint32) []Value {
	return c.column.Gather(a, Pick(&a.Rows, c.parents, rows))
}

func (c repeated) Vector(a *Arena, rows []uint32) *Vector {
	return a.Vector(c.column, Pick(&a.Rows, c.parents, rows))
}

// positionColumn is _line or _offset.
type positionColumn struct {
	input  Input
	offset bool
}

func (c positionColumn) Gather(a *Arena, rows []uint32) []Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		if origin := c.input.Origin(row); c.offset {
			values[i] = NewInt(origin.Offset)
		} else {
			values[i] = NewInt(origin.Line)
		}
	}
	return values
}
