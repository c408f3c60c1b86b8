package record

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/types"
)

// ApplyPath is Apply for a name that may be a path. It replaces the value wherever the path
// leads, and otherwise adds it, with any parents that are missing. A null adds no parent.
// failures is nil, or has a value for each row, which is Bad where the value has no place.
func (s *Setter) ApplyPath(a *Arena, b Block, column Column) (_ Block, failures []Value) {
	parents := b.parentsOf(s.Name)
	if parents == nil {
		return s.Apply(a, b, column), nil
	}
	values, placed := column.Gather(a, b.Rows), make([]bool, len(b.Rows))
	if flat := b.Field(s.Name); flat != nil {
		replaced := a.Values.Take(len(values))
		copy(replaced, flat.Gather(a, b.Rows))
		for i := range replaced {
			if replaced[i].kind != Absent {
				replaced[i], placed[i] = values[i], true
			}
		}
		if _, isColumn := b.Index(s.Name); isColumn || slices.Contains(placed, true) {
			b = s.Apply(a, b, WithType(&Computed{b.Rows, replaced}, BindingType(column)))
		}
	}
	for k, parent := range parents {
		e, edited := editor{arena: a, name: s.Name}, a.Values.Take(len(values))
		for i, old := range parent.column.Gather(a, b.Rows) {
			holds := old.kind != Absent || k == len(parents)-1
			e.value = values[i]
			edited[i] = e.apply(old, parent.rest, holds && !placed[i])
			placed[i] = placed[i] || holds
			failures = noteFailure(failures, edited, i)
		}
		t := BindingType(parent.column)
		if t.Known() || slices.ContainsFunc(edited, isObject) {
			t = typeWith(t, parent.rest, BindingType(column))
		}
		b = s.parents.replace(a, b, parent.name(s.Name), edited, t)
	}
	return b, failures
}

// ApplyPaths is Apply for names that may be paths. It also removes the members that they
// lead to, from every element of a list. failures is as for Setter.ApplyPath.
func (d *Dropper) ApplyPaths(a *Arena, b Block) (_ Block, failures []Value) {
	b = d.Apply(a, b)
	for _, name := range d.Names {
		for _, parent := range b.parentsOf(name) {
			e, edited := editor{arena: a, name: name, drops: true}, a.Values.Take(len(b.Rows))
			for i, old := range parent.column.Gather(a, b.Rows) {
				edited[i] = e.apply(old, parent.rest, false)
				failures = noteFailure(failures, edited, i)
			}
			b = d.parents.replace(a, b, parent.name(name), edited, typeWithout(BindingType(parent.column), parent.rest))
		}
	}
	return b, failures
}

func isObject(v Value) bool { return v.kind == JSON && v.text[0] == '{' }

func noteFailure(failures, edited []Value, i int) []Value {
	if edited[i].kind != Bad {
		return failures
	}
	if failures == nil {
		failures = make([]Value, len(edited))
	}
	failures[i], edited[i] = edited[i], Value{}
	return failures
}

// parentsOf returns the fields that a path may lead into, longest name first.
func (b *Block) parentsOf(path string) (parents []pathStart) {
	for parent, rest := range splits(path) {
		if column := b.Field(parent); column != nil {
			parents = append(parents, pathStart{column, rest})
		} else if b.Objects != nil { // it was dropped
			parents = append(parents, pathStart{Constant{NewAbsent()}, rest})
		}
	}
	return parents
}

func (p pathStart) name(path string) string { return path[:len(path)-len(p.rest)-1] }

// parentSetters has a Setter for each parent that has been edited.
type parentSetters map[string]*Setter

// replace sets a parent to its edited values, unless it is a member that no row has.
func (p *parentSetters) replace(a *Arena, b Block, name string, edited []Value, t types.Type) Block {
	_, isColumn := b.Index(name)
	if !isColumn && !slices.ContainsFunc(edited, func(v Value) bool { return v.kind != Absent }) {
		return b
	}
	if *p == nil {
		*p = parentSetters{}
	}
	if (*p)[name] == nil {
		(*p)[name] = &Setter{Name: name}
	}
	return (*p)[name].Apply(a, b, WithType(&Computed{b.Rows, edited}, t))
}

// An editor sets or drops a member in JSON text. It copies the other members as they are.
type editor struct {
	arena *Arena
	name  string // the whole path, for messages
	drops bool
	value Value

	members []jsonscan.Member // those of the nodes that are being edited, as a stack
	failure Value
}

// apply returns a field with the edit made at a path inside it, or Bad. adds says whether
// to add the member if it is missing.
func (e *editor) apply(field Value, path string, adds bool) Value {
	e.failure = Value{}
	text := e.arena.nestedText(field)
	if !e.value.ValidUTF8() || !field.ValidUTF8() && text != "" {
		return Badf("%v", ErrNotUTF8)
	}
	if !jsonscan.IsNested(text) {
		if !e.replacesScalar(field, path, adds) {
			return e.result(field)
		}
		text = "{}"
	}
	return e.result(NewJSON(e.arena.Keep(e.append(e.arena.Buffer(), text, path, adds))))
}

func (e *editor) result(v Value) Value {
	if e.failure.kind == Bad {
		return e.failure
	}
	return v
}

// replacesScalar handles a parent that is not nested. It reports whether an object should
// take its place, and notes a failure if the edit cannot be made. No message quotes the
// value, which may be what the edit is meant to hide.
func (e *editor) replacesScalar(v Value, path string, adds bool) bool {
	parent := pathStart{rest: path}.name(e.name)
	switch {
	case v.IsText() && jsonscan.IsNested(strings.TrimSpace(v.text)):
		e.failure = Badf("%s is text that may hold JSON: parse it first, with fromJSON(%[1]s)", parent)
	case !adds || e.value.IsEmpty():
	case v.IsEmpty():
		return true
	default:
		e.failure = Badf("%s is not an object, so it cannot have the member %s", parent, path)
	}
	return false
}

// append appends a JSON value with the edit made.
func (e *editor) append(dst []byte, text, path string, adds bool) []byte {
	if !jsonscan.IsNested(text) {
		var v Value
		if text[0] == '"' { // the arena's buffer is in use
			v = NewText(string(jsonscan.AppendUnescaped(nil, text[1:len(text)-1])), 0)
		} else if text != "null" {
			v = NewJSON(text)
		}
		if !e.replacesScalar(v, path, adds) {
			return append(dst, text...)
		}
		text = "{}"
	}
	node, first := e.arena.Node(NewJSON(text)), len(e.members)
	e.members = append(e.members, node.Members...)
	node.Members = e.members[first:]
	if text[0] == '{' {
		dst = e.appendObject(dst, &node, path, adds)
	} else {
		dst = append(dst, '[')
		for _, element := range node.Members {
			dst = append(e.append(dst, node.Value(element), path, adds), ',')
		}
		dst = closeWith(dst, ']')
	}
	e.members = e.members[:first]
	return dst
}

func (e *editor) appendObject(dst []byte, node *jsonscan.Node, path string, adds bool) []byte {
	dst, adds = append(dst, '{'), adds && node.Find(path) == ""
	missing := adds
	for _, member := range node.Members {
		name, label := node.Name(member), node.Text[member.NameStart-1:member.Start]
		switch rest, leadsInside := Inside(name, path); {
		case name == path && e.drops:
			continue
		case name == path:
			dst = e.value.AppendJSON(append(dst, label...))
		case leadsInside:
			dst, missing = e.append(append(dst, label...), node.Value(member), rest, adds), false
		default:
			dst = append(append(dst, label...), node.Value(member)...)
		}
		dst = append(dst, ',')
	}
	name, rest, deeper := strings.Cut(path, ".")
	switch {
	case !missing || e.value.kind == Absent || deeper && e.value.IsEmpty():
	case deeper:
		dst = e.append(append(jsonscan.AppendQuoted(dst, name), ':'), "{}", rest, true)
	default:
		dst = e.value.AppendJSON(append(jsonscan.AppendQuoted(dst, name), ':'))
	}
	return closeWith(dst, '}')
}

// closeWith ends an object or array, in place of the comma after its last item.
func closeWith(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

// typeWith returns t with the member at a path set to a type. The values of a map share
// one type, so a map keeps its own.
func typeWith(t types.Type, path string, member types.Type) types.Type {
	switch {
	case t.Kind == types.List:
		return types.ListOf(typeWith(t.Element(), path, member))
	case t.Kind == types.Map:
		if _, rest, deeper := strings.Cut(path, "."); deeper && t.Element().Nested() {
			return types.KeyedMapOf(t.KeyType(), typeWith(t.Element(), rest, member))
		}
		return t
	case t.Kind != types.Struct && (t.Known() || !member.Known()):
		return t
	}
	name, rest, deeper := strings.Cut(path, ".")
	for _, field := range t.Fields {
		if field.Name == path {
			return t.WithMember(path, member)
		}
		if inside, ok := Inside(field.Name, path); ok {
			name, rest = field.Name, inside
		}
	}
	if deeper {
		member = typeWith(t.Member(name), rest, member)
	}
	return t.WithMember(name, member)
}

// typeWithout returns t without the member at a path.
func typeWithout(t types.Type, path string) types.Type {
	if t.Kind == types.List {
		return types.ListOf(typeWithout(t.Element(), path))
	}
	for _, field := range t.Fields {
		if rest, ok := Inside(field.Name, path); ok {
			t = t.WithMember(field.Name, typeWithout(field.Type, rest))
		}
	}
	return t.WithoutMember(path)
}

// ListOnPath returns the shortest start of a path that is a list in any row, or "".
func (b *Block) ListOnPath(a *Arena, path string) (list string) {
	for parent := range splits(path) {
		if column, err := b.Column(parent); err == nil && slices.ContainsFunc(column.Gather(a, b.Rows), Value.IsList) {
			list = parent
		}
	}
	return list
}
