package codec

import (
	"reflect"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

// flatFields returns the fields of a struct that has only plain scalars, or nil.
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

// fillFlat fills nested structs as it does records, a field at a time. It leaves
// what is no object to others.
func fillFlat(fields []field, others fillFunc) fillFunc {
	return func(c *conversion, values []record.Value, to slots) {
		n := len(values)
		members, rest := c.arena.Values.Take(n*len(fields)), c.arena.Values.Take(n)
		clear(members)
		for i, v := range values {
			if rest[i] = v; v.Kind() != record.JSON || v.Text()[0] != '{' {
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
		others(c, rest, to)
		c.nullable = true
		for f := range fields {
			fields[f].fill(c, members[f*n:][:n], slots{to.first.Add(fields[f].offset), to.stride})
		}
	}
}

// findInAnyCase is for a name that Find has missed: as in encoding/json, it may be in another letter case.
func findInAnyCase(object *jsonscan.Node, name string) (text string) {
	for _, member := range object.Members {
		if strings.EqualFold(object.Name(member), name) {
			text = object.Value(member)
		}
	}
	return text
}
