package parquet

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// appendValue spools the value at the current path, with all that it contains.
func (a *Appender) appendValue(dst []byte, s *slot, declared *types.Type, v record.Value) []byte {
	switch {
	case v.IsNull() || v.IsEmpty() && !isText(s.Type):
		return append(dst, 0)
	case s.encode != nil:
		if encoded, fits := s.encode(append(dst, 1), s.fromJSON(v)); fits {
			return encoded
		}
	case s.Kind == types.List && isArray(v):
		return a.appendList(append(dst, 1), s, declared, v)
	case s.Kind == types.Struct && isObject(v):
		return a.appendStruct(append(dst, 1), s, declared, a.parse(v))
	case s.Kind == types.Map && isObject(v):
		return a.appendMap(append(dst, 1), s, declared, a.parse(v))
	}
	return a.appendMisfit(dst, s, declared, s.fromJSON(v))
}

// fromJSON converts a time inside a nested value, where it can only be text.
func (s *slot) fromJSON(v record.Value) record.Value {
	if v.Kind() == record.Text && (s.Kind == types.Date || s.Kind == types.Micros || s.Kind == types.Nanos) {
		if moment, ok := (record.Locale{}).TryTime(v); ok && moment.Kind() == record.Time {
			if s.Zoneless {
				moment = record.NewWallClock(moment.Micros())
			}
			return moment.WithText(v.Text())
		}
	}
	return v
}

// parse returns the members of the object or array at the current path. They stay valid while
// those below it are parsed.
func (a *Appender) parse(v record.Value) jsonscan.Node {
	for len(a.parsers) <= len(a.path) {
		a.parsers = append(a.parsers, &jsonscan.Parser{MaxDepth: 1 << 30})
	}
	parser := a.parsers[len(a.path)]
	parser.Reset()
	node, _ := parser.Parse(v.Text()) // it was validated when it was read
	return node
}

// appendPart is appendValue for a member or element of the value at the current path.
func (a *Appender) appendPart(dst []byte, step pathStep, s *slot, declared *types.Type, v record.Value) []byte {
	a.path = append(a.path, step)
	dst = a.appendValue(dst, s, declared, v)
	a.path = a.path[:len(a.path)-1]
	return dst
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

func (a *Appender) appendList(dst []byte, s *slot, declared *types.Type, v record.Value) []byte {
	declared = s.declaredPart(declared, 0)
	if v.Kind() == record.List {
		dst = binary.LittleEndian.AppendUint32(dst, uint32(len(v.List())))
		for i, element := range v.List() {
			dst = a.appendPart(dst, pathStep{index: i}, s.elem, declared, element)
		}
		return dst
	}
	array := a.parse(v)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(array.Members)))
	for i, element := range array.Members {
		dst = a.appendPart(dst, pathStep{index: i}, s.elem, declared, a.arena.FromJSON(array.Value(element)))
	}
	return dst
}

func (a *Appender) appendStruct(dst []byte, s *slot, declared *types.Type, object jsonscan.Node) []byte {
	base := len(a.members)
	a.members = append(a.members, make([]record.Value, len(s.members))...)
	values := a.members[base:]
	for i, member := range object.Members {
		name, v := object.Name(member), a.arena.FromJSON(object.Value(member))
		if i < len(values) && s.Fields[i].Name == name {
			values[i] = v
		} else if at, ok := s.index[name]; ok {
			values[at] = v
		} else if !v.IsNull() {
			a.path = append(a.path, pathStep{name, noIndex})
			a.rescueNew(v, !a.Closed && !s.full && admits(s.Fields, name))
			a.path = a.path[:len(a.path)-1]
		}
	}
	for i, member := range s.members {
		dst = a.appendPart(dst, pathStep{s.Fields[i].Name, noIndex}, member, s.declaredPart(declared, i), values[i])
	}
	a.members = a.members[:base]
	return dst
}

func (a *Appender) appendMap(dst []byte, s *slot, declared *types.Type, object jsonscan.Node) []byte {
	// Readers refuse a map that repeats a key. As elsewhere, the last such member counts.
	last := make(map[string]int)
	for i, member := range object.Members {
		last[object.Name(member)] = i
	}
	first, count := len(dst), uint32(0)
	dst = append(dst, 0, 0, 0, 0)
	for i, member := range object.Members {
		name, v := object.Name(member), a.arena.FromJSON(object.Value(member))
		if last[name] != i {
			continue
		}
		withKey, fits := s.key.encode(append(dst, 1), s.key.keyValue(name))
		if !fits {
			a.path = append(a.path, pathStep{name, noIndex})
			a.rescue(v)
			a.path = a.path[:len(a.path)-1]
			continue
		}
		dst = a.appendPart(withKey, pathStep{name, noIndex}, s.elem, s.declaredPart(declared, 0), v)
		count++
	}
	binary.LittleEndian.PutUint32(dst[first:], count)
	return dst
}

// keyValue returns the name of a member as the key of a map.
func (s *slot) keyValue(name string) record.Value {
	text := record.NewText(name, 0)
	if isText(s.Type) {
		return text
	}
	if s.Kind == types.Bool {
		return record.Locale{}.Bool(text)
	}
	if n, ok := (record.Locale{Spelling: record.DecimalPoint}).TryNumber(text); ok {
		return n
	}
	return s.fromJSON(text)
}
