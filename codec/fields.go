package codec

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A field is a struct field, and how it maps to a column.
type field struct {
	converter
	name      string
	goType    reflect.Type
	offset    uintptr
	depth     int // how many embedded structs it is inside
	omitEmpty bool
}

// A tag is a parsed struct tag: its key, such as csv, and the options after the name.
type tag struct {
	key     string
	options []string
}

func (t tag) has(option string) bool { return slices.Contains(t.options, option) }

// fieldsOf returns the fields of the struct T, using the struct tags with the given key.
// As in Go, a field hides one of the same name in an embedded struct.
func fieldsOf[T any](key string) ([]field, error) {
	goType := reflect.TypeFor[T]()
	if goType.Kind() != reflect.Struct {
		return nil, fmt.Errorf("codec: %s is not a struct", goType)
	}
	all, err := appendFields(nil, goType, key, 0, 0)
	if err != nil {
		return nil, fmt.Errorf("codec: %s: %w", goType, err)
	}
	var fields []field
	for _, f := range all {
		if slices.ContainsFunc(all, func(outer field) bool { return outer.name == f.name && outer.depth < f.depth }) {
			continue
		}
		if slices.ContainsFunc(fields, func(other field) bool { return other.name == f.name }) {
			return nil, fmt.Errorf("codec: %s has two fields named %q", goType, f.name)
		}
		fields = append(fields, f)
	}
	if len(fields) == 0 {
		return nil, fmt.Errorf("codec: %s has no exported fields", goType)
	}
	return fields, nil
}

func appendFields(fields []field, goType reflect.Type, key string, offset uintptr, depth int) (_ []field, err error) {
	for f := range goType.Fields() {
		written := f.Tag.Get(key)
		words := strings.Split(written, ",")
		embedded := f.Anonymous && words[0] == "" && !isText(f.Type)
		switch {
		case written == "-":
		case embedded && f.Type.Kind() == reflect.Struct:
			fields, err = appendFields(fields, f.Type, key, offset+f.Offset, depth+1)
			if err != nil {
				return nil, err
			}
		case embedded && f.Type.Kind() == reflect.Pointer:
			return nil, fmt.Errorf("%s is an embedded pointer: embed the struct itself, or name it in a tag", f.Name)
		case f.IsExported():
			t := tag{key, words[1:]}
			convert, ok := converterFor(f.Type, t)
			if !ok {
				return nil, fmt.Errorf("%s has the unsupported type %s: leave it out with `%s:\"-\"`", f.Name, f.Type, key)
			}
			if key == "json" && len(t.options) > 0 {
				convert.value, convert.vector = withJSONOptions(convert.value, f.Type, t), nil
			}
			fields = append(fields, field{convert, cmp.Or(words[0], f.Name), f.Type, offset + f.Offset, depth, t.has("omitempty")})
		}
	}
	return fields, nil
}

// withJSONOptions gives omitempty, omitzero and string the meaning that they have in encoding/json.
func withJSONOptions(value valueFunc, goType reflect.Type, t tag) valueFunc {
	kind, quote := goType.Kind(), t.has("string")
	omitZero := t.has("omitzero") || t.has("omitempty") && kind != reflect.Struct && kind != reflect.Array
	omitShort := t.has("omitempty") && (kind == reflect.Slice || kind == reflect.Map)
	return func(a *record.Arena, at unchecked.Address) record.Value {
		if held := at.Reflect(goType).Elem(); omitZero && held.IsZero() || omitShort && held.Len() == 0 {
			return record.NewAbsent()
		}
		v := value(a, at)
		if quote && (v.IsNumber() || v.Kind() == record.Bool) {
			return record.NewText(a.Text(v), record.Plain)
		}
		return v
	}
}
