package record

import (
	"cmp"
	"iter"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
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

func (c pathColumn) Gather(a *Arena, rows []uint32) []Value { return c.Vector(a, rows).Values(a) }

func (c pathColumn) Vector(a *Arena, rows []uint32) *Vector {
	values := c[0].vector(a, rows)
	for _, start := range c[1:] {
		absent := slices.DeleteFunc(values.Misfits(a), func(i uint32) bool { return values.boxed[i].kind != Absent })
		if len(absent) == 0 {
			break
		}
		if len(absent) == len(rows) {
			values = start.vector(a, rows)
			continue
		}
		values = values.Clone(a)
		values.Scatter(absent, start.vector(a, Pick(&a.Rows, rows, absent)))
	}
	return values
}

func (s pathStart) vector(a *Arena, rows []uint32) *Vector {
	if s.rest == "" {
		return a.Vector(s.column, rows)
	}
	var parents []string
	if member, ok := s.column.(memberColumn); ok {
		parents, _ = member.texts(a, rows)
	} else {
		parents = a.Texts.Take(len(rows))
		for i, value := range s.column.Gather(a, rows) {
			parents[i] = a.nestedText(value)
		}
	}
	return a.VectorFromJSON(a.follow(parents, s.rest))
}

// nestedText returns the JSON text of an object or list, and "" for other values.
func (a *Arena) nestedText(v Value) string {
	if v.kind == JSON || v.kind == List {
		return a.Text(v)
	}
	return ""
}

// follow returns the JSON text at a path inside each value, or "". In a list it follows the
// path in each element, and returns the list of the results.
func (a *Arena) follow(texts []string, path string) []string {
	nodes, rows := a.Nodes(texts), a.Sequence(len(texts))
	found, _ := memberColumn{nodes, path}.texts(a, rows)
	for dot := 1; dot < len(path); dot++ { // the longest parent comes last, and wins
		if path[dot] != '.' {
			continue
		}
		if parents, _ := (memberColumn{nodes, path[:dot]}).texts(a, rows); slices.ContainsFunc(parents, jsonscan.IsNested) {
			for i, text := range a.follow(parents, path[dot+1:]) {
				found[i] = cmp.Or(text, found[i])
			}
		}
	}
	if slices.ContainsFunc(texts, func(text string) bool { return strings.HasPrefix(text, "[") }) {
		a.followInLists(found, nodes, path)
	}
	return found
}

// followInLists is follow for those of nodes that are arrays.
func (a *Arena) followInLists(found []string, nodes []jsonscan.Node, path string) {
	elements, lengths, _ := a.flatten(nodes)
	elements = a.follow(elements, path)
	for i := range nodes {
		if !nodes[i].IsArray() {
			continue
		}
		list, has := append(a.Buffer(), '['), lengths[i] == 0
		for _, text := range elements[:lengths[i]] {
			list, has = append(append(list, cmp.Or(text, "null")...), ','), has || text != ""
		}
		elements, found[i] = elements[lengths[i]:], ""
		if has {
			found[i] = a.Keep(closeWith(list, ']'))
		}
	}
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
