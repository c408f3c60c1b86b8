package codec

import (
	"encoding"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/query/types"
)

// nestedType returns the type that stores what encoding/json makes of a Go type. Where only
// the values can tell, that is JSON. bytes is the kind to give a []byte. outer has the types that contain t.
func nestedType(t reflect.Type, bytes types.Kind, outer []reflect.Type) types.Type {
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[time.Time]():
		return types.Of(types.Micros)
	case slices.Contains(outer, t), implements[json.Marshaler](t), t == reflect.TypeFor[json.Number]():
		return types.Of(types.JSON)
	case kind == reflect.Pointer:
		return nestedType(t.Elem(), bytes, append(outer, t))
	case t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) && kind != reflect.Interface:
		return types.Of(types.String)
	case implements[encoding.TextMarshaler](t): // encoding/json calls it only where it has a pointer
		return types.Of(types.JSON)
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Uint8 && reflect.PointerTo(t.Elem()).NumMethod() == 0: // base64
		return types.Of(bytes)
	case kind == reflect.Slice || kind == reflect.Array:
		return types.ListOf(nestedType(t.Elem(), bytes, append(outer, t)))
	case kind == reflect.Map:
		return types.MapOf(nestedType(t.Elem(), bytes, append(outer, t)))
	case kind == reflect.Struct:
		if fields, ok := appendMembers(nil, t, bytes, append(outer, t)); ok && len(fields) > 0 {
			return types.StructOf(fields...)
		}
	case scalars[kind].stored.Known():
		return scalars[kind].stored
	}
	return types.Of(types.JSON)
}

// appendMembers appends the members that encoding/json writes for a struct. It reports false if
// their names clash, since a Parquet struct could not tell them apart.
func appendMembers(fields []types.Field, t reflect.Type, bytes types.Kind, outer []reflect.Type) (_ []types.Field, ok bool) {
	for f := range t.Fields() {
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		switch {
		case f.Tag.Get("json") == "-", !f.IsExported() && !embedded:
			continue
		case embedded && name == "":
			if slices.Contains(outer, inner) {
				return nil, false
			}
			fields, ok = appendMembers(fields, inner, bytes, append(outer, inner))
			if !ok {
				return nil, false
			}
			continue
		case name == "":
			name = f.Name
		}
		if slices.ContainsFunc(fields, func(other types.Field) bool { return strings.EqualFold(other.Name, name) }) {
			return nil, false
		}
		member := nestedType(f.Type, bytes, outer)
		if scalars[inner.Kind()].stored.Known() && member.Kind != types.JSON && slices.Contains(strings.Split(options, ","), "string") {
			member = types.Of(types.String)
		}
		fields = append(fields, types.Field{Name: name, Type: member})
	}
	return fields, true
}
