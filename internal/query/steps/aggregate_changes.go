package steps

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// A trackedTable is a groupTable that knows which groups must be saved and which must be
// emitted. It is used in a pipeline that commits more than once.
type trackedTable struct {
	*groupTable
	marks []groupFlags // by group id
	// touched lists the groups that got records since the last barrier.
	touched []touchedGroup
	before  []byte
	due     []uint32 // the groups that are yet to be emitted
	// written counts, by id, how often the first groups have been emitted.
	written []uint32
}

func (p *compiledAggregation) newTrackedTable() *trackedTable {
	return &trackedTable{groupTable: p.newGroupTable()}
}

func (g *trackedTable) size() int {
	return g.groupTable.size() + cap(g.marks)*2 + cap(g.touched)*unchecked.SizeOf[touchedGroup]() + cap(g.before) + (cap(g.due)+cap(g.written))*4
}

// entries counts the groups, and the members of their sets.
func (g *trackedTable) entries() int {
	n := g.keys.Len()
	for _, states := range g.states {
		if sets, ok := states.(aggregate.Sets); ok {
			n += sets.MemberCount()
		}
	}
	return n
}

func (g *trackedTable) isDue(id uint32) bool { return int(id) < len(g.marks) && g.marks[id].due }

// groupFlags says whether a group is in touched, and whether it is in due.
type groupFlags struct{ touched, due bool }

type touchedGroup struct {
	id uint32
	// before[from:to] holds the group's earlier results. from is -1 if the group is
	// due whether or not they change.
	from, to int
}

// merger returns what merges groups into the table, and touches them. If compare is set, an
// existing group becomes due only if its results change.
func (g *trackedTable) merger(arena *record.Arena, compare bool) *merger {
	return &merger{into: g.groupTable, arena: arena, beforeChange: func(ids []uint32) { g.touch(ids, compare) }}
}

// touch records that groups are about to get records.
func (g *trackedTable) touch(ids []uint32, compare bool) {
	known := len(g.marks)
	g.marks, g.touched = keys.GrowLen(g.marks, g.keys.Len()), hugepage.Grow(g.touched, len(ids))
	for _, id := range ids {
		if g.marks[id].touched {
			continue
		}
		t := touchedGroup{id: id, from: -1}
		if compare && int(id) < known {
			t.from, g.before = len(g.before), g.appendResults(g.before, id)
			t.to = len(g.before)
		}
		g.marks[id].touched, g.touched = true, append(g.touched, t)
	}
}

// markDue marks the touched groups as due, except those whose results are unchanged. It returns
// those whose earlier results were compared, and differ.
func (g *trackedTable) markDue() (replaced []touchedGroup) {
	var after []byte
	g.due = hugepage.Grow(g.due, len(g.touched))
	for _, t := range g.touched {
		if t.from >= 0 {
			after = g.appendResults(after[:0], t.id)
			if bytes.Equal(after, g.before[t.from:t.to]) {
				continue
			}
			replaced = append(replaced, t)
		}
		g.setDue(t.id)
	}
	return replaced
}

func (g *trackedTable) setDue(id uint32) {
	if !g.marks[id].due {
		g.marks[id].due, g.due = true, append(g.due, id)
	}
}

// takeDue returns the groups that are due, in order of id, and clears their marks.
func (g *trackedTable) takeDue() []uint32 {
	due := g.due
	for _, id := range due {
		g.marks[id].due = false
	}
	g.due = nil
	slices.Sort(due)
	return due
}

// clearTouched empties the list of touched groups, after a barrier has saved them.
func (g *trackedTable) clearTouched() {
	for _, t := range g.touched {
		g.marks[t.id].touched = false
	}
	g.touched, g.before = record.Recycle(g.touched), record.Recycle(g.before)
}

func (g *trackedTable) timesWritten(id uint32) uint32 {
	if int(id) < len(g.written) {
		return g.written[id]
	}
	return 0
}

func (g *trackedTable) setWritten(id, times uint32) {
	g.written = keys.GrowLen(g.written, int(id)+1)
	g.written[id] = times
}

// save adds journal entries for the touched groups, or for all groups if whole is set.
func (g *trackedTable) save(j *journal, whole bool) {
	n := len(g.touched)
	if whole {
		n = g.keys.Len()
	}
	j.addEach(n, func(dst []byte, i int) []byte {
		id := uint32(i)
		if !whole {
			// New groups were touched in id order, so reading the journal gives them the same ids.
			id = g.touched[i].id
		}
		dst = g.appendGroup(append(dst, groupEntry+bit(g.isDue(id))), id, whole)
		if g.timesWritten(id) > 0 {
			dst = g.appendTimesWritten(dst, id)
		}
		return dst
	})
}

func (g *trackedTable) appendTimesWritten(dst []byte, id uint32) []byte {
	return binary.AppendUvarint(binary.AppendUvarint(append(dst, writtenEntry), uint64(id)), uint64(g.written[id]))
}

// load restores an entry that save has added.
func (g *trackedTable) load(a *record.Arena, kind uint64, r *varint.Reader) {
	switch kind {
	case groupEntry:
		g.restore(a, r)
	case dueGroupEntry:
		g.setDue(g.restore(a, r))
	case writtenEntry:
		if id, times := r.Uint(), r.Uint(); id < uint64(g.keys.Len()) {
			g.setWritten(uint32(id), uint32(times))
		} else {
			r.Fail()
		}
	default:
		r.Fail()
	}
}

// restore reads one group, and returns its id.
func (g *trackedTable) restore(a *record.Arena, r *varint.Reader) uint32 {
	a.Reset()
	id := g.readGroup(a, r)
	g.marks = keys.GrowLen(g.marks, g.keys.Len())
	return id
}
