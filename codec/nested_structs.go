package codec

import (
	"reflect"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

// flatFields returns the fields of a struct that has only scalar fields and no methods.
// For other types it returns nil.
func flatFields(t reflect.Type) []field {
	if t.Kind() != reflect.Struct || reflect.PointerTo(t).NumMethod() > 0 {
		return nil
	}
	for f := range t.Fields() {
		_, scalar := scalars[f.Type.Kind()]
		if !scalar || reflect.PointerTo(f.Type).NumMethod() > 0 || strings.Contains(f.Tag.Get("json"), ",string") {
			return nil
		}
	}
	fields, _ := appendFields(nil, t, "json", 0, 0) // scalars are all supported
	return fields
}

// fillFlat is a fast path for nested structs of scalars, which avoids encoding/json. It
// passes values that are not JSON objects to the fallback others.
func fillFlat(fields []field, others fillFunc) fillFunc {
	return func(c *conversion, values *record.Vector, to slots) {
		n := values.Len
		members, rest := c.arena.Values.Take(n*len(fields)), c.arena.Values.Take(n)
		clear(members)
		for i, v := range values.Values(&c.arena) {
			rest[i] = v
			if v.Kind() != record.JSON || v.Text()[0] != '{' {
				continue
			}
			rest[i] = record.Value{}
			object := c.arena.Node(v)
			for f := range fields {
				text := object.Find(fields[f].name)
				if text == "" {
					text = findInAnyCase(&object, fields[f].name)
				}
				members[f*n+i] = c.arena.FromJSON(text)
			}
		}
		others(c, c.arena.Boxed(rest), to)
		c.nullable = true
		for f := range fields {
			fields[f].fill(c, c.arena.Unbox(members[f*n:][:n]), slots{to.first.Add(fields[f].offset), to.stride})
		}
	}
}

// findInAnyCase finds a member regardless of letter case, as encoding/json does when no
// name matches exactly.
func findInAnyCase(object *jsonscan.Node, name string) (text string) {
	for _, member := range object.Members {
		if strings.EqualFold(object.Name(member), name) {
			text = object.Value(member)
		}
	}
	return text
}
