package codec

import (
	"reflect"
	"slices"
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
		rows, texts := c.arena.Sequence(values.Len), c.arena.Texts.Take(values.Len)
		rest := c.copyOf(values)
		for i, v := range rest {
			texts[i] = ""
			if v.Kind() == record.JSON && v.Text()[0] == '{' {
				texts[i], rest[i] = v.Text(), record.Value{}
			}
		}
		others(c, c.arena.Boxed(rest), to)
		objects := c.arena.Nodes(texts)
		c.nullable = true
		for _, f := range fields {
			members := record.Members(objects, f.name).Vector(&c.arena, rows)
			f.fill(c, c.inAnyCase(members, f.name, objects, rows), slots{to.first.Add(f.offset), to.stride})
		}
	}
}

// copyOf returns boxed values that the caller may change.
func (c *conversion) copyOf(values *record.Vector) []record.Value {
	return append(c.arena.Values.Take(values.Len)[:0], values.Values(&c.arena)...)
}

// inAnyCase returns the values of a member in some rows of objects. Where those are absent, it looks
// for the name in any letter case, as encoding/json does.
func (c *conversion) inAnyCase(values *record.Vector, name string, objects []jsonscan.Node, rows []uint32) *record.Vector {
	if !values.AnyMisfit(func(v record.Value) bool { return v.Kind() == record.Absent }) {
		return values
	}
	all := c.copyOf(values)
	previous, found := &jsonscan.Node{}, -1
	for i, row := range rows {
		if all[i].Kind() != record.Absent {
			continue
		}
		object := &objects[row]
		if !object.HasNamesOf(previous) {
			previous, found = object, indexInAnyCase(object, name)
		}
		if found >= 0 {
			all[i] = c.arena.FromJSON(object.Value(object.Members[found]))
		}
	}
	return c.arena.Unbox(all)
}

// indexInAnyCase returns the index of the last member with a name in any letter case, or -1.
func indexInAnyCase(object *jsonscan.Node, name string) int {
	for i, member := range slices.Backward(object.Members) {
		if strings.EqualFold(object.Name(member), name) {
			return i
		}
	}
	return -1
}
