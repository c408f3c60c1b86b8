package codec

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// CSV reads and writes structs as rows under a header. A field's column is named
// by its `csv` tag, or else by the field, in any letter case. A file that lacks
// the column fails, and an empty cell is a bad record for a number, bool or time,
// unless the tag says omitempty. Pointers take empty cells as nil.
func CSV[T any](options ...Options) Codec[T] { return newStructCodec[T](format.CSV, "csv", options) }

// TSV is CSV with tabs. It uses the same `csv` tags.
func TSV[T any](options ...Options) Codec[T] { return newStructCodec[T](format.TSV, "csv", options) }

// JSON reads and writes structs as JSON Lines, by their `json` tags. A member
// that is missing or null leaves its field zero.
func JSON[T any](options ...Options) Codec[T] {
	return newStructCodec[T](format.JSONLines, "json", options)
}

// Parquet reads and writes structs by their `parquet` tags, with the rules of
// CSV. Only the struct's columns are read. Times are written to the microsecond,
// or to the nanosecond if the tag says nanos.
func Parquet[T any](options ...Options) Codec[T] {
	return newStructCodec[T](format.Parquet, "parquet", options)
}

func newStructCodec[T any](name, tag string, options []Options) Codec[T] {
	fields, err := fieldsOf[T](tag)
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = f.name
	}
	schema, locales := record.NewSchema(names...), localesOf(fields, options)
	c := newCodec(name, options,
		func() blockReader[T] {
			return newStructReader[T](fields, locales)
		},
		func() flow.Step[T, record.Block] {
			return (&structConverter[T]{fields: fields, schema: schema, sparse: name == format.JSONLines}).write
		})
	c.err = cmp.Or(c.err, err)
	c.decoder.Project(record.ReferredBy(names...), false)
	return c
}

// localesOf returns the locale of each field, which all workers share.
func localesOf(fields []field, options []Options) (locales []record.Locale) {
	locale := localeOf(options)
	for _, f := range fields {
		locales = append(locales, locale.For(f.name))
	}
	return locales
}

// A structConverter is one worker's state for converting between blocks and structs. It
// converts one field of all rows at a time.
type structConverter[T any] struct {
	fields  []field
	locales []record.Locale // one for each field, when reading
	schema  *record.Schema
	sparse  bool // the format can leave a field out, as JSON does
	// dictionaries has, for each field, the last dictionary of its column.
	dictionaries []dictionary
	conversion
}

func newStructReader[T any](fields []field, locales []record.Locale) blockReader[T] {
	return (&structConverter[T]{fields: fields, locales: locales, dictionaries: make([]dictionary, len(fields))}).read
}

// slotsOf returns the place of a field in each of the items.
func slotsOf[T any](items []T, f *field) slots {
	if len(items) == 0 {
		return slots{}
	}
	return slots{unchecked.AddressOfSlice(items).Add(f.offset), uintptr(unchecked.SizeOf[T]())}
}

func (s *structConverter[T]) read(block *record.Block, out *flow.Batch[T]) {
	const cached = 256 // this many structs stay in the L1 cache while their fields are filled
	tile := *block
	for rows := range slices.Chunk(block.Rows, cached) {
		tile.Rows = rows
		if err := s.readRows(&tile, out); err != nil {
			out.Rejects = block.Fail(out.Rejects, err)
			return
		}
	}
}

func (s *structConverter[T]) readRows(block *record.Block, out *flow.Batch[T]) error {
	start, end := len(out.Items), len(out.Items)+len(block.Rows)
	items := slices.Grow(out.Items, len(block.Rows))[:end]
	clear(items[start:])
	clear(s.faults)
	for i := range s.fields {
		if err := s.readField(block, i, slotsOf(items[start:], &s.fields[i])); err != nil {
			return err
		}
	}
	if len(s.faults) == 0 {
		out.Items, out.Origins = items, appendOrigins(out.Origins, block)
		return nil
	}
	out.Items = items[:start]
	for i, row := range block.Rows {
		if cause, bad := s.faults[i]; bad {
			out.Rejects = append(out.Rejects, block.Reject(row, cause))
		} else {
			out.Items, out.Origins = append(out.Items, items[start+i]), append(out.Origins, block.Origin(row))
		}
	}
	return nil
}

// readField fills field number i of a block's structs.
func (s *structConverter[T]) readField(block *record.Block, i int, to slots) error {
	s.field, s.locale = &s.fields[i], s.locales[i]
	s.arena.Reset()
	column, err := block.Column(s.field.name)
	if err != nil {
		if !s.field.omitEmpty {
			return err
		}
		column = record.Constant{}
	}
	s.columnType, s.nullable = record.TypeOf(column), s.field.omitEmpty || block.Objects != nil
	if s.field.goType == reflect.TypeFor[string]() {
		if codes, entries := s.arena.Codes(column, block.Rows); entries != nil {
			s.dictionaries[i].fill(&s.conversion, codes, entries, to)
			return nil
		}
	}
	values := s.arena.Vector(column, block.Rows)
	if block.Objects != nil {
		values = s.inAnyCase(values, s.field.name, block.Objects, block.Rows)
	}
	s.field.fill(&s.conversion, values, to)
	return nil
}

func (s *structConverter[T]) write(_ context.Context, in *flow.Batch[T], out *flow.Batch[record.Block]) error {
	s.arena.Reset()
	clear(s.faults)
	rows := s.arena.Sequence(len(in.Items))
	block := record.Block{Schema: s.schema, Rows: rows, Columns: s.arena.Columns.Take(len(s.fields)), Input: inputOf(in)}
	if s.sparse {
		block.Objects = emptyObjects(&s.arena, len(rows))
	}
	for c := range s.fields {
		s.field = &s.fields[c]
		values := s.gather(slotsOf(in.Items, s.field), len(rows))
		block.Columns[c] = record.Typed{Column: &record.Decoded{Rows: rows, Values: values}, Type: s.field.stored}
	}
	if len(s.faults) > 0 {
		block.Rows = slices.DeleteFunc(slices.Clone(rows), func(row uint32) bool {
			cause, bad := s.faults[int(row)]
			if bad {
				out.Rejects = append(out.Rejects, block.Reject(row, cause))
			}
			return bad
		})
	}
	out.Items = append(out.Items, block)
	return nil
}

// emptyObjects returns n empty JSON objects. A block that has objects leaves Absent values
// out when it is written as JSON.
func emptyObjects(a *record.Arena, n int) []jsonscan.Node {
	objects := a.Objects.Take(n)
	clear(objects)
	return objects
}

// A conversion is the state that the converters of all fields use for one block.
type conversion struct {
	arena      record.Arena
	locale     record.Locale
	field      *field
	columnType types.Type     // of the column that is read into field
	nullable   bool           // a null leaves the field zero
	faults     map[int]string // by row: the cause of its first failure
}

// gather returns the values of the current field in n structs.
func (c *conversion) gather(from slots, n int) *record.Vector {
	if c.field.vector != nil {
		return c.field.vector(c, from, n)
	}
	values := c.arena.Values.Take(n)
	for i := range values {
		values[i] = c.valueAt(from, i)
	}
	return c.arena.Unbox(values)
}

// valueAt returns the current field of one struct. If that cannot be written, it marks the row as bad.
func (c *conversion) valueAt(from slots, row int) record.Value {
	v := c.field.value(&c.arena, from.at(row))
	if v.Kind() == record.Bad {
		c.fail(row, v.Text())
		return record.Value{}
	}
	return v
}

func (c *conversion) fail(row int, cause string) {
	if c.faults == nil {
		c.faults = map[int]string{}
	}
	if _, known := c.faults[row]; !known {
		c.faults[row] = fmt.Sprintf("field %q: %s", c.field.name, cause)
	}
}

// misfit handles a value that is null, Bad, or out of its field's range. It marks the row
// as bad, unless the value is a null that the field allows.
func (c *conversion) misfit(row int, v record.Value) {
	switch {
	case v.Kind() == record.Bad:
		c.fail(row, v.Text())
	case !v.IsNull():
		c.fail(row, fmt.Sprintf("%s does not fit %s", v.Quoted(), c.field.goType))
	case !c.nullable:
		c.fail(row, "there is no value: make the field a pointer, or tag it omitempty")
	}
}
