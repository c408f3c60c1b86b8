package record

import (
	"iter"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/query/types"
)

// A dotted name such as user.id is a path. Since a name may itself have dots, each dot may
// or may not separate a parent from its member.

// splits yields each way to split a path into a parent and the rest, longest parent first.
func splits(path string) iter.Seq2[string, string] {
	return func(yield func(parent, rest string) bool) {
		for dot := strings.LastIndexByte(path, '.'); dot > 0; dot = strings.LastIndexByte(path[:dot], '.') {
			if !yield(path[:dot], path[dot+1:]) {
				return
			}
		}
	}
}

// Inside returns what follows a parent's name in a path, if the path starts with that name.
func Inside(parent, path string) (rest string, ok bool) {
	if len(path) <= len(parent) || path[len(parent)] != '.' || !strings.HasPrefix(path, parent) {
		return "", false
	}
	return path[len(parent)+1:], true
}

// A pathStart is a field from which a path may be followed. If rest is "", the field's own
// name is the whole path.
type pathStart struct {
	column Column
	rest   string
}

// A pathColumn has, for each row, the value from the first start that leads to one.
type pathColumn []pathStart

// path returns the column for a dotted name, or nil if the block has no field that it may
// start from.
func (b *Block) path(name string) Column {
	var starts pathColumn
	var known types.Type
	add := func(column Column, rest string) {
		if column != nil {
			starts, known = append(starts, pathStart{column, rest}), firstKnown(known, typeAt(BindingType(column), rest))
		}
	}
	_, isColumn := b.Index(name)
	if isColumn {
		add(b.Field(name), "")
	}
	for parent, rest := range splits(name) {
		if member := memberOf(b.Field(parent), rest); member != nil && !isColumn {
			return member
		}
		add(b.Field(parent), rest)
	}
	if !isColumn {
		add(b.Field(name), "")
	}
	if starts == nil {
		return nil
	}
	return Extracted(starts, known)
}

func (c pathColumn) Gather(a *Arena, rows []uint32) []Value {
	values := a.Values.Take(len(rows))
	for k, start := range c {
		complete := true
		for i, value := range start.column.Gather(a, rows) {
			if k > 0 && values[i].kind != Absent {
				continue
			}
			if start.rest != "" {
				value = a.FromJSON(a.follow(a.nestedText(value), start.rest))
			}
			values[i], complete = value, complete && value.kind != Absent
		}
		if complete {
			break
		}
	}
	return values
}

// nestedText returns the JSON text of an object or list, and "" for other values.
func (a *Arena) nestedText(v Value) string {
	if v.kind == JSON || v.kind == List {
		return a.Text(v)
	}
	return ""
}

func isNested(text string) bool { return text != "" && (text[0] == '{' || text[0] == '[') }

// follow returns the JSON text at a path inside a value, or "". In a list it follows the
// path in each element, and returns the list of the results.
func (a *Arena) follow(text, path string) string {
	if !isNested(text) {
		return ""
	}
	node := a.Node(NewJSON(text))
	if text[0] == '[' {
		results, found := make([]string, len(node.Members)), len(node.Members) == 0
		for i, element := range slices.Clone(node.Members) {
			results[i] = "null"
			if result := a.follow(node.Value(element), path); result != "" {
				results[i], found = result, true
			}
		}
		if !found {
			return ""
		}
		return "[" + strings.Join(results, ",") + "]"
	}
	for parent, rest := range splits(path) {
		if member := node.Find(parent); isNested(member) {
			if result := a.follow(member, rest); result != "" {
				return result
			}
			node = a.Node(NewJSON(text)) // following has overwritten its members
		}
	}
	return node.Find(path)
}

// typeAt returns the type of what follow finds in a value of type t.
func typeAt(t types.Type, path string) types.Type {
	switch {
	case path == "" || !t.Known():
		return t
	case t.Kind == types.List:
		if member := typeAt(t.Element(), path); member.Known() {
			return types.ListOf(member)
		}
		return types.Type{}
	}
	for parent, rest := range splits(path) {
		if member := t.Member(parent); member.Nested() || member.Kind == types.JSON {
			return typeAt(member, rest)
		}
	}
	return t.Member(path)
}

func firstKnown(a, b types.Type) types.Type {
	if a.Known() {
		return a
	}
	return b
}

// BindingType returns a column's type, unless that is only inferred.
func BindingType(column Column) types.Type {
	if typed := AsTyped(column); !typed.Inferred {
		return typed.Type
	}
	return types.Type{}
}

// WithType returns a column that has a type, or the column itself if the type is unknown.
func WithType(column Column, t types.Type) Column {
	if !t.Known() {
		return column
	}
	return Typed{Column: column, Type: t}
}

// Extracted is WithType for values that may have been taken out of nested ones, where a time
// or bytes can only be text.
func Extracted(column Column, t types.Type) Column {
	switch t.Kind {
	case types.Date, types.Micros, types.Nanos:
		column = timesFromText{column, t.Kind == types.Date, t.Zoneless}
	case types.Bytes:
		column = bytesFromText{column}
	}
	return WithType(column, t)
}

type bytesFromText struct{ column Column }

func (c bytesFromText) Gather(a *Arena, rows []uint32) []Value {
	return a.Vector(c.column, rows).Map(a, Value.BytesFromJSON).Values(a)
}

type timesFromText struct {
	column            Column
	dates, wallClocks bool
}

func (c timesFromText) Gather(a *Arena, rows []uint32) []Value {
	values := c.column.Gather(a, rows)
	if !slices.ContainsFunc(values, Value.IsText) {
		return values
	}
	times := a.Values.Take(len(values))
	for i, v := range values {
		times[i] = v
		if v.kind != Text {
			continue
		}
		switch moment := (Locale{}).Time(v); {
		case moment.kind != Time:
		case c.dates:
			times[i] = NewDate(moment.bits / microsPerDay)
		case c.wallClocks:
			times[i] = NewWallClock(moment.bits).WithText(v.text)
		default:
			times[i] = moment.WithText(v.text)
		}
	}
	return times
}
