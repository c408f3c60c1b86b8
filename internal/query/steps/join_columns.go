package steps

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

func layoutNumber(data string) uint64 {
	r := varint.NewReader(data)
	return r.Uint()
}

// skipTexts returns a reader of a stored record from which its first n texts have been read.
func skipTexts(data string, n int) varint.Reader {
	r := varint.NewReader(data)
	r.Uint()
	for range n {
		r.Text()
	}
	return r
}

// storedText returns the text with an index in a stored record.
func storedText(data string, index int) string {
	// Most numbers and lengths take one byte, and for those this loop needs no call.
	for at, left := 1, index; data[0]|data[at] < 0x80; left-- {
		end := at + 1 + int(data[at])
		if left == 0 {
			return data[at+1 : end]
		}
		at = end
	}
	r := skipTexts(data, index)
	return r.Text()
}

// block returns some rows of stored records, which must all have this layout.
func (l *layout) block(a *record.Arena, byRow []string, rows []uint32) record.Block {
	block := record.Block{Schema: l.schema, Format: l.Format, Dropped: l.Dropped, Rows: rows, Columns: a.Columns.Take(len(l.schema.Names()))}
	for i := range block.Columns {
		block.Columns[i] = l.column(i, byRow)
	}
	if !l.JSON {
		return block
	}
	texts := a.Texts.Take(rowSpan(rows))
	clear(texts)
	if !l.Objects {
		block.Objects = parseObjects(a, texts)
		record.Fill(block.Objects, jsonscan.Node{Text: "{}"})
		return block
	}
	for _, row := range rows {
		texts[row] = storedText(byRow[row], 0)
	}
	block.Objects = parseObjects(a, texts)
	return block
}

// column returns the column with an index in the layout's schema.
func (l *layout) column(i int, byRow []string) record.Column {
	if i < len(l.Members) {
		return storedJSON{byRow, i}
	}
	i -= len(l.Members)
	column := storedValues{byRow, len(l.Members) + record.Bit(l.Objects), i}
	if c := l.Columns[i]; c.Type.Known() {
		return record.Typed{Column: column, Type: c.Type, Inferred: c.Inferred}
	}
	return column
}

// storedJSON is a column of one of the JSON texts of stored records.
type storedJSON struct {
	byRow []string
	index int
}

func (c storedJSON) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		values[i] = a.FromJSON(storedText(c.byRow[row], c.index))
	}
	return values
}

func (c storedJSON) Vector(a *record.Arena, rows []uint32) *record.Vector {
	texts := a.Texts.Take(len(rows))
	for i, row := range rows {
		texts[i] = storedText(c.byRow[row], c.index)
	}
	return a.VectorFromJSON(texts)
}

// storedValues is a column of one of the values that follow the texts of stored records.
type storedValues struct {
	byRow        []string
	texts, index int
}

func (c storedValues) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.Vector(a, rows).Values(a)
}

func (c storedValues) Vector(a *record.Arena, rows []uint32) *record.Vector {
	stored := a.Texts.Take(len(rows))
	for i, row := range rows {
		stored[i] = skipValues(unchecked.String(skipTexts(c.byRow[row], c.texts).Rest), c.index)
	}
	return a.ReadVector(stored)
}

// skipValues returns what follows the first n of some stored values.
func skipValues(stored string, n int) string {
	r := varint.NewReader(stored)
	for range n {
		record.ReadValue(&r)
	}
	return unchecked.String(r.Rest)
}

// storedRecords is a record.Struct of stored records of any layouts. A row whose record is "" is null.
type storedRecords struct {
	layouts []*layout
	byRow   []string
}

func (c *recordCodec) records(byRow []string) storedRecords {
	return storedRecords{*c.layouts.Load(), byRow}
}

// typed returns the column with the types that are known of its members.
func (c storedRecords) typed() record.Column {
	var fields []types.Field
	for _, l := range c.layouts {
		for _, f := range l.Columns {
			if f.Type.Known() && !slices.ContainsFunc(fields, func(known types.Field) bool { return known.Name == f.Name }) {
				fields = append(fields, types.Field{Name: f.Name, Type: c.typeOf(f.Name)})
			}
		}
	}
	if fields == nil {
		return c
	}
	return record.WithType(c, types.StructOf(fields...))
}

// typeOf returns the type that holds a member in every layout that has it.
func (c storedRecords) typeOf(path string) (common types.Type) {
	var a record.Arena
	found := false
	for _, l := range c.layouts {
		if len(l.Columns) == 0 {
			return types.Type{}
		}
		block := l.block(&a, nil, nil)
		if column, err := block.Column(path); err == nil && found {
			common = expr.CommonType(common, record.BindingType(column))
		} else if err == nil {
			common, found = record.BindingType(column), true
		}
	}
	return common
}

func (c storedRecords) Member(path string) record.Column {
	return record.WithType(storedMember{c, path}, c.typeOf(path))
}

func (c storedRecords) Gather(a *record.Arena, rows []uint32) []record.Value {
	return c.gather(a, rows, func(l *layout, rows []uint32) []record.Value {
		if l.Objects && len(l.Columns)+len(l.Dropped) == 0 {
			return storedJSON{c.byRow, 0}.Gather(a, rows)
		}
		block := l.block(a, c.byRow, rows)
		objects := wholeRecords(a, &block)
		for i, text := range objects {
			objects[i] = record.NewJSON(text.Text())
		}
		return objects
	})
}

// gather decodes the rows of one layout after another.
func (c storedRecords) gather(a *record.Arena, rows []uint32, decode func(*layout, []uint32) []record.Value) []record.Value {
	if c.alike(rows) {
		return decode(c.layouts[0], rows)
	}
	values, left := a.Values.Take(len(rows)), a.Rows.Take(len(rows))[:0]
	for i, row := range rows {
		values[i] = record.Value{}
		if c.byRow[row] != "" {
			left = append(left, uint32(i))
		}
	}
	places, alike := a.Rows.Take(len(left)), a.Rows.Take(len(left))
	for len(left) > 0 {
		number, others := layoutNumber(c.byRow[rows[left[0]]]), left[:0]
		places, alike = places[:0], alike[:0]
		for _, i := range left {
			if layoutNumber(c.byRow[rows[i]]) == number {
				places, alike = append(places, i), append(alike, rows[i])
			} else {
				others = append(others, i)
			}
		}
		for k, value := range decode(c.layouts[number], alike) {
			values[places[k]] = value
		}
		left = others
	}
	return values
}

// alike reports whether there is only one layout, and each of the rows has a record.
func (c storedRecords) alike(rows []uint32) bool {
	return len(c.layouts) == 1 && !slices.ContainsFunc(rows, func(row uint32) bool { return c.byRow[row] == "" })
}

// A storedMember is the column at a path inside storedRecords.
type storedMember struct {
	records storedRecords
	path    string
}

func (m storedMember) Gather(a *record.Arena, rows []uint32) []record.Value {
	return m.records.gather(a, rows, func(l *layout, rows []uint32) []record.Value { return m.in(a, l, rows).Gather(a, rows) })
}

func (m storedMember) Vector(a *record.Arena, rows []uint32) *record.Vector {
	if m.records.alike(rows) {
		return a.Vector(m.in(a, m.records.layouts[0], rows), rows)
	}
	return a.Unbox(m.Gather(a, rows))
}

// in returns the member's column for rows of one layout.
func (m storedMember) in(a *record.Arena, l *layout, rows []uint32) record.Column {
	if i, ok := l.schema.Exact(m.path); ok && !strings.Contains(m.path, ".") {
		return l.column(i, m.records.byRow)
	}
	block := l.block(a, m.records.byRow, rows)
	if column, err := block.Column(m.path); err == nil {
		return column
	}
	return record.Constant{Value: record.NewAbsent()} // as with any object that lacks a member
}
