package parquet

import (
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// appendNested adds some rows of a nested column. It loads their JSON into a parser a few KiB at a
// time, which is much faster than loading each value and each of its parts.
func (a *Appender) appendNested(s *slot, declared *types.Type, v *record.Vector, rows []uint32) {
	a.column.MaxDepth = anyDepth
	for len(rows) > 0 {
		joined, n := a.arena.Buffer(), 0
		for ; n < len(rows) && len(joined) < 8<<10; n++ {
			if value := v.At(int(rows[n])); value.Kind() == record.JSON {
				joined = append(joined, value.Text()...)
			}
		}
		a.joined = a.arena.Keep(joined)
		a.column.Reset()
		a.column.Load(a.joined)
		rest := a.joined
		for _, a.row = range rows[:n] {
			value := v.At(int(a.row))
			if size := len(value.Text()); value.Kind() == record.JSON {
				value, rest = record.NewJSON(rest[:size]), rest[size:]
			}
			a.appendValue(s, declared, value, level{})
		}
		rows = rows[n:]
	}
	a.joined = ""
}

// anyDepth lets a parser read whatever --max-depth has let in.
const anyDepth = 1 << 30

// appendValue adds the value at the current path to the leaves, with all that it contains. at is
// the level that it has if it is null.
func (a *Appender) appendValue(s *slot, declared *types.Type, v record.Value, at level) {
	inside := level{at.repetition, at.definition + 1}
	switch {
	case v.IsNull() || v.IsEmpty() && !isText(s.Type):
		a.appendNull(s, at)
	case s.encode != nil:
		if len(a.path) > 1 {
			v = s.fromJSON(v)
		}
		value, fits := s.encode(&a.arena, v)
		if !fits {
			value, fits = a.handleMisfit(s, declared, v)
		}
		if fits {
			a.leaves[s.firstLeaf].add(value, at.repetition)
		} else {
			a.appendNull(s, at)
		}
	case s.Kind == types.List && isArray(v):
		a.appendList(s, declared, v, inside)
	case s.Kind == types.Struct && isObject(v):
		a.appendStruct(s, declared, a.parse(v), inside)
	case s.Kind == types.Map && isObject(v):
		a.appendMap(s, declared, a.parse(v), inside)
	default:
		a.handleMisfit(s, declared, v)
		a.appendNull(s, at)
	}
}

// appendNull adds a null, or an empty list or map, to all the leaves of a slot.
func (a *Appender) appendNull(s *slot, at level) {
	for i := s.firstLeaf; i < s.endLeaf; i++ {
		a.leaves[i].addLevel(at)
	}
}

// fromJSON converts a time or bytes inside a nested value, where those can only be text.
func (s *slot) fromJSON(v record.Value) record.Value {
	if s.Kind == types.Bytes {
		return v.BytesFromJSON()
	}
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
func (a *Appender) parse(v record.Value) (node jsonscan.Node) {
	if at, loaded := unchecked.OffsetIn(a.joined, v.Text()); loaded {
		_ = a.column.Read(&node, at) // it was validated when it was read
		return node
	}
	for len(a.parsers) <= len(a.path) {
		a.parsers = append(a.parsers, &jsonscan.Parser{MaxDepth: anyDepth})
	}
	parser := a.parsers[len(a.path)]
	parser.Reset()
	node, _ = parser.Parse(v.Text())
	return node
}

// appendPart is appendValue for a member or element of the value at the current path.
func (a *Appender) appendPart(step pathStep, s *slot, declared *types.Type, v record.Value, at level) {
	a.path = append(a.path, step)
	a.appendValue(s, declared, v, at)
	a.path = a.path[:len(a.path)-1]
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

// entryLevel returns the level of a null in the i-th entry of a list or map, given the level
// that this has if it is empty.
func (s *slot) entryLevel(empty level, i int) level {
	if i > 0 {
		empty.repetition = s.elem.lists
	}
	return level{empty.repetition, empty.definition + 1}
}

func (a *Appender) appendList(s *slot, declared *types.Type, v record.Value, at level) {
	declared = s.declaredPart(declared, 0)
	var count int
	if v.Kind() == record.List {
		count = len(v.List())
		for i, element := range v.List() {
			a.appendPart(pathStep{index: i}, s.elem, declared, element, s.entryLevel(at, i))
		}
	} else {
		array := a.parse(v)
		count = len(array.Members)
		for i, element := range array.Members {
			a.appendPart(pathStep{index: i}, s.elem, declared, a.arena.FromJSON(array.Value(element)), s.entryLevel(at, i))
		}
	}
	if count == 0 {
		a.appendNull(s, at)
	}
}

func (a *Appender) appendStruct(s *slot, declared *types.Type, object jsonscan.Node, at level) {
	base := len(a.members)
	a.members = append(a.members, make([]record.Value, len(s.members))...)
	values := a.members[base:]
	for i, member := range object.Members {
		name, v := object.Name(member), a.arena.FromJSON(object.Value(member))
		if i < len(values) && s.Fields[i].Name == name {
			values[i] = v
		} else if k, ok := s.index[name]; ok {
			values[k] = v
		} else if !v.IsNull() {
			a.path = append(a.path, pathStep{name, noIndex})
			a.rescueNew(v, !a.Closed && !s.full && admits(s.Fields, name))
			a.path = a.path[:len(a.path)-1]
		}
	}
	for i, member := range s.members {
		a.appendPart(pathStep{s.Fields[i].Name, noIndex}, member, s.declaredPart(declared, i), values[i], at)
	}
	a.members = a.members[:base]
}

func (a *Appender) appendMap(s *slot, declared *types.Type, object jsonscan.Node, at level) {
	// Readers refuse a map that repeats a key. As elsewhere, the last such member counts.
	last := make(map[string]int)
	for i, member := range object.Members {
		last[object.Name(member)] = i
	}
	count := 0
	for i, member := range object.Members {
		name, v := object.Name(member), a.arena.FromJSON(object.Value(member))
		if last[name] != i {
			continue
		}
		key, fits := s.key.encode(&a.arena, s.key.keyValue(name))
		if !fits {
			a.path = append(a.path, pathStep{name, noIndex})
			a.rescue(v)
			a.path = a.path[:len(a.path)-1]
			continue
		}
		entry := s.entryLevel(at, count)
		a.leaves[s.key.firstLeaf].add(key, entry.repetition)
		a.appendPart(pathStep{name, noIndex}, s.elem, s.declaredPart(declared, 0), v, entry)
		count++
	}
	if count == 0 {
		a.appendNull(s, at)
	}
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
