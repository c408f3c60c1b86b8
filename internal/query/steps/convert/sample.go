package convert

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// numberScale is the most decimal places that an output keeps of a number.
const numberScale = 9

// A Sample holds copies of some records' values, field by field, to find their types.
type Sample struct {
	Locale record.Locale
	// Bytes is about how much memory the sample holds.
	Bytes int

	fields   []*sampledField // in order of appearance
	exact    map[string]*sampledField
	anyCase  map[string]*sampledField // the fields that are matched in any case, by folded name
	unpacked record.Arena
}

type sampledField struct {
	name     string
	values   []record.Value // none is empty
	carried  []types.Type   // what its columns said of themselves, without repeats
	hasCells bool
}

// Add copies a block's values.
func (s *Sample) Add(block *record.Block) {
	const valueSize = 32
	for _, name := range block.Names() {
		field, column := s.field(name, block.Objects == nil), block.Field(name)
		if carried := record.TypeOf(column); !slices.ContainsFunc(field.carried, carried.Equal) {
			field.carried = append(field.carried, carried)
		}
		s.unpacked.Reset()
		for _, v := range column.Gather(&s.unpacked, block.Rows) {
			field.hasCells = field.hasCells || v.Kind() == record.Cell
			if !v.IsEmpty() {
				field.values, s.Bytes = append(field.values, v.Clone()), s.Bytes+valueSize+len(v.Text())
			}
		}
	}
}

func (s *Sample) field(name string, anyCase bool) *sampledField {
	if field := s.exact[name]; field != nil {
		return field
	}
	if field := s.anyCase[record.Fold(name)]; field != nil && anyCase {
		return field
	}
	if s.exact == nil {
		s.exact, s.anyCase = map[string]*sampledField{}, map[string]*sampledField{}
	}
	field := &sampledField{name: strings.Clone(name)}
	s.fields, s.exact[field.name] = append(s.fields, field), field
	if anyCase {
		s.anyCase[record.Fold(field.name)] = field
	}
	return field
}

// Fields returns the sample's fields, each with a type that all its values convert to.
func (s *Sample) Fields() (fields []Field) {
	for _, field := range s.fields {
		fields = append(fields, Field{Name: field.name, Type: s.typeOf(field)})
	}
	return fields
}

// CellFields is like Fields, but leaves out those that have no cells.
func (s *Sample) CellFields() (fields []Field) {
	for _, field := range s.fields {
		if field.hasCells {
			fields = append(fields, Field{Name: field.name, Type: s.typeOf(field)})
		}
	}
	return fields
}

// infer returns the type that an output would choose if it had only these values.
func infer(values []record.Value) types.Type {
	return parquet.Inference{Complete: true, Final: true}.Extend("", types.Type{}, values)
}

func (s *Sample) typeOf(field *sampledField) types.Type {
	s.unpacked.Reset()
	switch {
	case len(field.carried) == 1 && field.carried[0].Known():
		return field.carried[0]
	case field.hasCells:
		return s.typeOfCells(field)
	}
	return s.declarable(infer(field.values), field.values)
}

func (s *Sample) typeOfCells(field *sampledField) types.Type {
	values := slices.DeleteFunc(slices.Clone(field.values), func(v record.Value) bool { return v.IsText() && record.IsNullWord(v.Text()) })
	if len(values) == 0 || namesCode(field.name) {
		return types.Of(types.String)
	}
	if dates, ok := s.readAll(values, readDate); ok && !slices.ContainsFunc(dates, func(v record.Value) bool { return !v.IsDate() }) {
		return types.Of(types.Date)
	}
	for _, read := range []reading{readNumber, readBool, readTime} {
		typed, ok := s.readAll(values, read)
		if !ok {
			continue
		}
		inferred := infer(typed)
		if inferred.Kind == types.Decimal && inferred.Scale <= numberScale {
			return types.Of(types.Number) // exact, and with room for places that the sample lacks
		}
		return s.declarable(inferred, typed)
	}
	return types.Of(types.String)
}

// readAll applies a reading to the values that are text, and reports whether it read them all.
func (s *Sample) readAll(values []record.Value, read reading) (typed []record.Value, ok bool) {
	for _, v := range values {
		if v.IsText() {
			v, ok = read(s.Locale, v)
			if !ok {
				return nil, false
			}
		}
		typed = append(typed, v)
	}
	return typed, true
}

// declarable adapts the type that an output would infer for some values to a schema, which
// can also convert text to times, but cannot rescue a value that does not fit.
func (s *Sample) declarable(inferred types.Type, values []record.Value) types.Type {
	values = slices.DeleteFunc(slices.Clone(values), record.Value.IsNull)
	if len(values) == 0 {
		return types.Of(types.String)
	}
	if !slices.ContainsFunc(values, func(v record.Value) bool { return !v.IsText() }) {
		if _, ok := s.readAll(values, isoOnly(readDate)); ok {
			return types.Of(types.Date)
		}
		if times, ok := s.readAll(values, isoOnly(readTime)); ok {
			return infer(times)
		}
		return types.Of(types.String)
	}
	isNested := func(v record.Value) bool { return v.Kind() == record.JSON || v.Kind() == record.List }
	switch {
	case inferred.Nested():
		inferred = s.declarableParts(inferred, values)
	case slices.ContainsFunc(values, isNested):
		return types.Of(types.JSON)
	case slices.ContainsFunc(values, record.Value.IsText):
		return types.Of(types.String)
	case inferred.Kind == types.Decimal && inferred.Scale > 0:
		inferred = parquet.Inference{}.Extend("", types.Type{}, values) // later values may have more places
	}
	isBad := func(v record.Value) bool { return v.Kind() == record.Bad }
	a := new(record.Arena)
	if NewConverter(inferred, s.Locale).Convert(a, "", a.Unbox(values)).AnyMisfit(isBad) {
		return types.Of(types.JSON)
	}
	return inferred
}

// declarableParts applies declarable to the elements or members of a nested type.
func (s *Sample) declarableParts(inferred types.Type, values []record.Value) types.Type {
	var elements []record.Value
	members := map[string][]record.Value{}
	for _, v := range values {
		if list, ok := s.unpacked.Elements(v); ok {
			elements = append(elements, list...)
		} else if v.Kind() == record.JSON && v.Text()[0] == '{' {
			object := s.unpacked.Node(v)
			for _, member := range object.Members {
				name, value := object.Name(member), s.unpacked.FromJSON(object.Value(member))
				members[name], elements = append(members[name], value), append(elements, value)
			}
		}
	}
	if inferred.Kind != types.Struct {
		inferred.Elem = new(s.declarable(inferred.Element(), elements))
		return inferred
	}
	fields := slices.Clone(inferred.Fields)
	for i, field := range fields {
		fields[i].Type = s.declarable(field.Type, members[field.Name])
	}
	return types.StructOf(fields...)
}
