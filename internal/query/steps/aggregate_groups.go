package steps

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// blockRows is how many groups are merged or emitted at a time.
const blockRows = 4096

// A groupTable holds the groups of an aggregation: their keys, and the state of each
// aggregate function for each group. With windows, each key has a number as its prefix (see
// keys.WithPrefix).
type groupTable struct {
	keys keys.Table
	// types has the type of each key field of each group, taken from the group's first record.
	// The key table itself stores only text.
	types  []keys.Type
	width  int // the number of key fields
	states []aggregate.States
}

func (p *compiledAggregation) newGroupTable() *groupTable {
	g := &groupTable{width: len(p.keys)}
	for _, c := range p.calls {
		g.states = append(g.states, c.New(c.fraction))
	}
	return g
}

func (g *groupTable) size() int {
	size := g.keys.Size() + cap(g.types)*2
	for _, states := range g.states {
		size += states.Size()
	}
	return size
}

func (g *groupTable) typesOf(id uint32) []keys.Type { return g.types[int(id)*g.width:][:g.width] }

// grow makes room for the keys that have been added.
func (g *groupTable) grow() { g.reserve(g.keys.Len()) }

// reserve makes room for n groups in all.
func (g *groupTable) reserve(n int) {
	g.keys.Reserve(n)
	g.growStates(n)
}

// growStates is reserve for a table whose keys are only listed.
func (g *groupTable) growStates(n int) {
	g.types = keys.GrowLen(g.types, n*g.width)
	for _, states := range g.states {
		states.Grow(n)
	}
}

// addKeys returns the id of each key in values, and adds those that are new. A new group
// copies its key types from the corresponding group of other, whose ids are in otherIDs.
func (g *groupTable) addKeys(a *record.Arena, values []record.Value, other *groupTable, otherIDs []uint32) []uint32 {
	ids, inserted := g.keys.Add(a, a.Boxed(values))
	g.grow()
	for _, i := range inserted {
		copy(g.typesOf(ids[i]), other.typesOf(otherIDs[i]))
	}
	return ids
}

func (g *groupTable) merge(ids []uint32, other *groupTable, otherIDs []uint32) {
	for i, states := range g.states {
		states.Merge(ids, other.states[i], otherIDs)
	}
}

// appendResults appends a group's results in a form that can be compared for equality.
func (g *groupTable) appendResults(dst []byte, id uint32) []byte {
	for _, states := range g.states {
		dst = states.Result(id).AppendStored(dst)
	}
	return dst
}

// appendGroup appends a group's key and states for the journal. readGroup restores them.
func (g *groupTable) appendGroup(dst []byte, id uint32, whole bool) []byte {
	return g.appendStates(g.keys.Key(id).AppendStored(dst), id, whole)
}

func (g *groupTable) appendTypes(dst []byte, id uint32) []byte {
	for _, t := range g.typesOf(id) {
		dst = binary.AppendUvarint(dst, uint64(t))
	}
	return dst
}

// appendStates appends what follows a group's key.
func (g *groupTable) appendStates(dst []byte, id uint32, whole bool) []byte {
	dst = g.appendTypes(dst, id)
	for _, states := range g.states {
		dst = states.Append(dst, id, whole)
	}
	return dst
}

func (g *groupTable) readGroup(a *record.Arena, r *varint.Reader) uint32 {
	id := g.keys.AddOne(a, record.ReadValue(r))
	g.readStates(r, id)
	return id
}

// readStates restores what follows a group's key.
func (g *groupTable) readStates(r *varint.Reader, id uint32) {
	g.grow()
	g.decodeStates(r, id)
}

// decodeStates is readStates for a table that has room.
func (g *groupTable) decodeStates(r *varint.Reader, id uint32) {
	for i := range g.width {
		g.typesOf(id)[i] = keys.Type(r.Uint())
	}
	for _, states := range g.states {
		states.Read(r, id)
	}
}

// appendPositions appends what a group needs besides its states, to be merged in any order.
func (g *groupTable) appendPositions(dst []byte, id uint32) []byte {
	for _, states := range g.states {
		if p, ok := states.(aggregate.Positioned); ok {
			dst = p.AppendPositions(dst, id)
		}
	}
	return dst
}

func (g *groupTable) decodePositions(r *varint.Reader, id uint32) {
	for _, states := range g.states {
		if p, ok := states.(aggregate.Positioned); ok {
			p.ReadPositions(r, id)
		}
	}
}

// A resultRows lists groups to emit. They do not change until the barrier has passed.
type resultRows struct {
	*groupTable
	ids    []uint32
	format string
}
