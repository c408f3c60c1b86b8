package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"time"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A converter converts between record values and one Go type.
type converter struct {
	// fill stores values in slots that are zero. What it stores shares no memory with them.
	fill fillFunc
	// value reads the Go value at an address. It returns Bad if that cannot be written.
	value valueFunc
	// vector, unless nil, is a faster way to the values of n slots.
	vector func(c *conversion, from slots, n int) *record.Vector
	stored types.Type
}

type fillFunc func(c *conversion, values *record.Vector, to slots)

type valueFunc func(a *record.Arena, at unchecked.Address) record.Value

// slots are the addresses of one field in consecutive structs.
type slots struct {
	first  unchecked.Address
	stride uintptr
}

func (s slots) at(i int) unchecked.Address { return s.first.Add(uintptr(i) * s.stride) }

var scalars = map[reflect.Kind]converter{
	reflect.String: texts, reflect.Bool: bools,
	reflect.Int: integers[int](), reflect.Int8: integers[int8](), reflect.Int16: integers[int16](),
	reflect.Int32: integers[int32](), reflect.Int64: integers[int64](),
	reflect.Uint: integers[uint](), reflect.Uint8: integers[uint8](), reflect.Uint16: integers[uint16](),
	reflect.Uint32: integers[uint32](), reflect.Uint64: integers[uint64](),
	reflect.Float32: floats[float32](), reflect.Float64: floats[float64](),
}

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

func isText(t reflect.Type) bool {
	return implements[encoding.TextUnmarshaler](t) || implements[encoding.TextMarshaler](t)
}

func converterFor(t reflect.Type, tag tag) (converter, bool) {
	ownJSON := implements[json.Unmarshaler](t) || implements[json.Marshaler](t) || t == reflect.TypeFor[json.Number]()
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return times(tag), true
	case kind == reflect.Pointer:
		inner, ok := converterFor(t.Elem(), tag)
		return pointers(t.Elem(), inner), ok
	case ownJSON && (tag.key == "json" || !isText(t)):
		return nested(t, tag), true
	case isText(t):
		return marshaled(t, scalars[kind]), true
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && tag.key != "json":
		return byteSlices, true
	case kind == reflect.Struct || kind == reflect.Slice || kind == reflect.Array || kind == reflect.Map || kind == reflect.Interface:
		convert := nested(t, tag)
		if fields := flatFields(t); fields != nil && tag.key == "json" {
			convert.fill = fillFlat(fields, convert.fill)
		}
		return convert, true
	}
	scalar, ok := scalars[t.Kind()]
	return scalar, ok
}

// pointers returns the converter for a pointer type. A null becomes nil. The pointers of
// one block all point into one allocation.
func pointers(element reflect.Type, inner converter) converter {
	slice, textual := reflect.SliceOf(element), inner.stored.Kind == types.String || inner.stored.Kind == types.Bytes
	size := element.Size()
	return converter{
		stored: inner.stored,
		fill: func(c *conversion, values *record.Vector, to slots) {
			elements := slots{unchecked.MakeSlice(slice, values.Len), size}
			c.nullable = true
			inner.fill(c, values, elements)
			for i, v := range values.Values(&c.arena) {
				if !v.IsEmpty() && (textual || !v.IsText() || !record.IsNullWord(v.Text())) {
					to.at(i).StorePointer(elements.at(i))
				}
			}
		},
		value: func(a *record.Arena, at unchecked.Address) record.Value {
			target, ok := at.LoadPointer(size)
			if !ok {
				return record.Value{}
			}
			return inner.value(a, target)
		},
	}
}

// marshaled returns the converter for a type with MarshalText or UnmarshalText. If it has
// only one of them and is a scalar, the other direction uses the underlying type.
func marshaled(t reflect.Type, underlying converter) converter {
	convert := underlying
	if underlying.fill == nil || implements[encoding.TextUnmarshaler](t) {
		convert.fill = func(c *conversion, values *record.Vector, to slots) {
			for i, v := range values.Values(&c.arena) {
				if target, ok := to.at(i).Reflect(t).Interface().(encoding.TextUnmarshaler); !ok {
					c.fail(i, t.String()+" has no UnmarshalText method")
				} else if !v.IsEmpty() {
					if err := target.UnmarshalText(v.AppendText(c.arena.Buffer())); err != nil {
						c.fail(i, err.Error())
					}
				}
			}
		}
	}
	if underlying.fill == nil || implements[encoding.TextMarshaler](t) {
		convert.stored, convert.vector = types.Of(types.String), nil
		convert.value = func(_ *record.Arena, at unchecked.Address) record.Value {
			source, ok := at.Reflect(t).Interface().(encoding.TextMarshaler)
			if !ok {
				return record.Badf("%s has no MarshalText method", t)
			}
			text, err := source.MarshalText()
			if err != nil {
				return record.Badf("%v", err)
			}
			return record.NewText(unchecked.String(text), 0)
		}
	}
	return convert
}

// nested returns a converter that uses encoding/json. In CSV, such a value is JSON text.
func nested(t reflect.Type, tag tag) converter {
	inTable, want := tag.key != "json", nestedType(t, types.Bytes, nil)
	return converter{
		stored: nestedType(t, types.String, nil),
		fill: func(c *conversion, values *record.Vector, to slots) {
			for i, v := range values.Values(&c.arena) {
				if v.IsEmpty() {
					continue
				}
				text := v.AppendText(c.arena.Buffer())
				if v.Kind() == record.JSON && needsRespelling(c.columnType) {
					text = c.appendRespelled(nil, v.Text(), c.columnType, want)
				} else if !inTable || !v.IsText() || !holdsJSON(v, text) {
					text = v.AppendJSON(text[:0])
				}
				if err := json.Unmarshal(text, to.at(i).Reflect(t).Interface()); err != nil {
					c.fail(i, err.Error())
				}
			}
		},
		value: func(a *record.Arena, at unchecked.Address) record.Value {
			text, err := json.Marshal(at.Reflect(t).Interface())
			if err != nil {
				return record.Badf("%v", err)
			}
			return a.FromJSON(unchecked.String(text))
		},
	}
}

// holdsJSON reports whether text from CSV or Parquet is JSON itself, rather than a plain
// string.
func holdsJSON(v record.Value, text []byte) bool {
	return json.Valid(text) && (v.Kind() == record.Cell || text[0] == '{' || text[0] == '[')
}
