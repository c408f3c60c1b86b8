package parquet

import (
	"encoding/binary"

	pq "github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/internal/query/types"
)

// A shredder splits the spooled values of one type into the leaf columns that Parquet stores.
type shredder struct {
	types.Type
	parts  []*shredder // the members of a struct, the element of a list, or a map's key and value
	leaves []*leaf
}

// A leaf is some rows of a stored column.
type leaf struct {
	width   int
	kind    pq.Kind
	spooled []byte
	levels  []level // for each spooled value, or nil in a top-level column
}

// A level is the place of a value in its row, as Parquet defines it.
type level struct{ repetition, definition uint8 }

func newShredder(t types.Type) *shredder {
	s := &shredder{Type: t}
	switch t.Kind {
	case types.Struct:
		for _, f := range t.Fields {
			s.parts = append(s.parts, newShredder(f.Type))
		}
	case types.List:
		s.parts = []*shredder{newShredder(t.Element())}
	case types.Map:
		s.parts = []*shredder{newShredder(t.KeyType()), newShredder(t.Element())}
	default:
		s.leaves = []*leaf{{width: spooledWidth(t), kind: leafNode(t).Type().Kind()}}
	}
	for _, part := range s.parts {
		s.leaves = append(s.leaves, part.leaves...)
	}
	return s
}

// node returns the schema for the type. Leaves whose loaded values repeat get a dictionary.
func (s *shredder) node() pq.Node {
	switch s.Kind {
	case types.Struct:
		names, nodes := make([]string, len(s.parts)), make([]pq.Node, len(s.parts))
		for i, part := range s.parts {
			names[i], nodes[i] = s.Fields[i].Name, part.node()
		}
		return groupOf(names, nodes)
	case types.List:
		return pq.List(pq.Optional(s.parts[0].node()))
	case types.Map:
		return pq.Map(s.parts[0].node(), pq.Optional(s.parts[1].node()))
	}
	if suitsDictionary(s.Type, s.leaves[0].spooled) {
		return pq.Encoded(leafNode(s.Type), &pq.RLEDictionary)
	}
	return leafNode(s.Type)
}

// load replaces the values of the leaves by those of a spooled column.
func (s *shredder) load(spooled []byte) {
	if !s.Nested() {
		s.leaves[0].spooled = spooled
		return
	}
	for _, l := range s.leaves {
		l.spooled, l.levels = l.spooled[:0], l.levels[:0]
	}
	for len(spooled) > 0 {
		spooled = s.shred(spooled, level{}, 0)
	}
}

// shred adds the first spooled value to the leaves, and returns the rest. at is the level that
// it has if it is null, and lists is the number of lists and maps around it.
func (s *shredder) shred(spooled []byte, at level, lists uint8) []byte {
	if spooled[0] == 0 {
		s.addNull(at)
		return spooled[1:]
	}
	at.definition++
	switch s.Kind {
	case types.Struct:
		spooled = spooled[1:]
		for _, member := range s.parts {
			spooled = member.shred(spooled, at, lists)
		}
		return spooled
	case types.List, types.Map:
		return s.shredEntries(spooled[1:], at, lists+1)
	}
	l := s.leaves[0]
	_, rest := cutValue(spooled, l.width)
	l.spooled, l.levels = append(l.spooled, spooled[:len(spooled)-len(rest)]...), append(l.levels, at)
	return rest
}

func (s *shredder) shredEntries(spooled []byte, at level, lists uint8) []byte {
	count, spooled := binary.LittleEndian.Uint32(spooled), spooled[4:]
	if count == 0 {
		s.addNull(at)
	}
	for range count {
		if s.Kind == types.Map { // a key is required, so it has no level of its own
			spooled = s.parts[0].shred(spooled, at, lists)
		}
		spooled = s.parts[len(s.parts)-1].shred(spooled, level{at.repetition, at.definition + 1}, lists)
		at.repetition = lists
	}
	return spooled
}

func (s *shredder) addNull(at level) {
	for _, l := range s.leaves {
		l.spooled, l.levels = append(l.spooled, 0), append(l.levels, at)
	}
}
