package record

// A Column is one field of a block's rows. It decodes only the rows that are asked for.
type Column interface {
	// Gather returns the values of rows, which are in ascending order and may
	// repeat. The caller must not change the result.
	Gather(a *Arena, rows []uint32) []Value
}

// A Searchable column can look for a text in many rows at once.
type Searchable interface {
	Column
	// Contains returns, for each of rows, whether its value contains part.
	Contains(a *Arena, rows []uint32, part string) []Value
}

// Computed is a column that is already decoded: Values[i] belongs to Rows[i].
type Computed struct {
	Rows   []uint32
	Values []Value
}

// Gather implements Column, for any subset of the column's rows.
func (c *Computed) Gather(a *Arena, rows []uint32) []Value {
	if len(rows) > 0 && len(rows) <= len(c.Rows) && &rows[0] == &c.Rows[0] {
		return c.Values[:len(rows)]
	}
	values, at := a.Values.Take(len(rows)), 0
	for i, row := range rows {
		for c.Rows[at] != row {
			at++
		}
		values[i] = c.Values[at]
	}
	return values
}

// Constant is a column with the same value in each row.
type Constant struct{ Value }

// Gather implements Column.
func (c Constant) Gather(a *Arena, rows []uint32) []Value {
	values := a.Values.Take(len(rows))
	for i := range values {
		values[i] = c.Value
	}
	return values
}

// repeated is a column of a block made by Block.Repeat.
type repeated struct {
	column  Column
	parents []uint32
}

func (c repeated) Gather(a *Arena, rows []uint32) []Value {
	parents := a.Rows.Take(len(rows))
	for i, row := range rows {
		parents[i] = c.parents[row]
	}
	return c.column.Gather(a, parents)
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
