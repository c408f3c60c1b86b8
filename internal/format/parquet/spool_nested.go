package parquet

import (
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// appendValues writes the segments of all the leaves of a slot.
func (a *Appender) appendValues(s *slot, declared *types.Type, v *record.Vector, p *places) {
	defer a.arena.Release(a.arena.Mark())
	if !s.Nested() {
		a.appendScalars(s, declared, v, p)
		return
	}
	fits := isObject
	if s.Kind == types.List {
		fits = record.Value.IsList
	}
	values, present := v.Values(&a.arena), a.arena.Rows.Take(v.Len)[:0]
	for i, value := range values {
		if fits(value) {
			present = append(present, uint32(i))
		} else if !value.IsEmpty() {
			a.locate(p, uint32(i))
			a.handleMisfit(s, declared, value)
		}
	}
	if len(present) < len(values) {
		values = record.Pick(&a.arena.Values, values, present)
	}
	switch inside := a.inside(p, v.Len, present); s.Kind {
	case types.List:
		a.appendLists(s, declared, values, inside)
	case types.Struct:
		a.appendStructs(s, declared, a.parse(values), inside)
	default:
		a.appendMaps(s, declared, a.parse(values), inside)
	}
}

func (a *Appender) parse(objects []record.Value) []jsonscan.Node {
	texts := a.arena.Texts.Take(len(objects))
	for i, object := range objects {
		texts[i] = object.Text()
	}
	return a.arena.Nodes(texts)
}

var undeclared types.Type

// declaredPart returns the declared type of the i-th member of a struct, or of an element.
func (s *slot) declaredPart(declared *types.Type, i int) *types.Type {
	switch {
	case declared.Kind != s.Kind:
		return &undeclared
	case declared.Elem != nil:
		return declared.Elem
	case s.Kind != types.Struct:
		return &undeclared
	case i < len(declared.Fields) && declared.Fields[i].Name == s.Fields[i].Name:
		return &declared.Fields[i].Type
	}
	i = slices.IndexFunc(declared.Fields, func(f types.Field) bool { return f.Name == s.Fields[i].Name })
	if i >= 0 {
		return &declared.Fields[i].Type
	}
	return &undeclared
}

func (a *Appender) appendLists(s *slot, declared *types.Type, lists []record.Value, p places) {
	elements, lengths := a.arena.Flatten(lists)
	p = a.repeat(p, lengths, s.elem.lists)
	a.appendValues(s.elem, s.declaredPart(declared, 0), elements, &p)
}

func (a *Appender) appendStructs(s *slot, declared *types.Type, objects []jsonscan.Node, p places) {
	a.rescueNewMembers(s, objects, &p)
	all := a.arena.Sequence(len(objects))
	for i, member := range s.members {
		mark := a.arena.Mark()
		p.name = s.Fields[i].Name
		a.appendValues(member, s.declaredPart(declared, i), record.Members(objects, p.name).Vector(&a.arena, all), &p)
		a.arena.Release(mark)
	}
}

func (a *Appender) rescueNewMembers(s *slot, objects []jsonscan.Node, p *places) {
	fitting := &jsonscan.Node{} // the last object that had no new member
	for i := range objects {
		object, fits := &objects[i], true
		if object.HasNamesOf(fitting) {
			continue
		}
		for _, member := range object.Members {
			name := object.Name(member)
			if s.names[name] {
				continue
			}
			fits = false
			if v := a.arena.FromJSON(object.Value(member)); !v.IsNull() {
				a.locateMember(p.outer, p.owners[i], name)
				a.rescueNew(v, !a.Closed && !s.full && admits(s.Fields, name))
			}
		}
		if fits {
			fitting = object
		}
	}
}

func (a *Appender) appendMaps(s *slot, declared *types.Type, objects []jsonscan.Node, p places) {
	total := 0
	for i := range objects {
		total += len(objects[i].Members)
	}
	names, texts, lengths := a.arena.Texts.Take(total)[:0], a.arena.Texts.Take(total)[:0], a.arena.Rows.Take(len(objects))
	keys := a.to.leaves[s.key.firstLeaf].newScalars(&a.arena, total)
	last := make(map[string]int) // readers refuse a map that repeats a key; as elsewhere, the last such member counts
	for i := range objects {
		object, before := &objects[i], len(names)
		for k, member := range object.Members {
			last[object.Name(member)] = k
		}
		for k, member := range object.Members {
			name := object.Name(member)
			if last[name] != k {
				continue
			}
			key, fits := s.key.encode(&a.arena, s.key.keyValue(name))
			if !fits {
				a.locateMember(p.outer, p.owners[i], name)
				a.rescue(a.arena.FromJSON(object.Value(member)))
				continue
			}
			keys.set(len(names), key)
			names, texts = append(names, name), append(texts, object.Value(member))
		}
		lengths[i] = uint32(len(names) - before)
	}
	p = a.repeat(p, lengths, s.elem.lists)
	p.positions, p.keys = nil, names
	a.appendLeaf(s.key.firstLeaf, keys.slice(0, len(names)), nil, &p)
	a.appendValues(s.elem, s.declaredPart(declared, 0), a.arena.VectorFromJSON(texts), &p)
}

// keyValue returns the name of a member as the key of a map.
func (s *slot) keyValue(name string) record.Value {
	text := record.NewText(name, 0)
	if isText(s.Type) {
		return s.fromJSON(text)
	}
	if s.Kind == types.Bool {
		return record.Locale{}.Bool(text)
	}
	if n, ok := (record.Locale{Spelling: record.DecimalPoint}).TryNumber(text); ok {
		return n
	}
	return s.fromJSON(text)
}

// isTextInJSON reports whether a scalar is a time or bytes, which inside a nested value can only be text.
func (s *slot) isTextInJSON() bool {
	return s.Kind == types.Bytes || s.Kind == types.Date || s.Kind == types.Micros || s.Kind == types.Nanos
}

// fromJSON converts a value from inside a nested one.
func (s *slot) fromJSON(v record.Value) record.Value {
	if s.Kind == types.Bytes {
		return v.BytesFromJSON()
	}
	if v.Kind() == record.Text && s.isTextInJSON() {
		if moment, ok := (record.Locale{}).TryTime(v); ok && moment.Kind() == record.Time {
			if s.Zoneless {
				moment = record.NewWallClock(moment.Micros())
			}
			return moment.WithText(v.Text())
		}
	}
	return v
}
