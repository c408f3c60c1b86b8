package steps

import (
	"bytes"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// changes tracks which groups must be saved and which must be emitted. It is used in a
// pipeline that commits more than once.
type changes struct {
	marks []groupFlags // by group id
	// touched lists the groups that got records since the last barrier.
	touched []touchedGroup
	before  []byte
	due     []uint32 // the groups that are yet to be emitted
}

// groupFlags says whether a group is in changes.touched, and whether it is in changes.due.
type groupFlags struct{ touched, due bool }

type touchedGroup struct {
	id uint32
	// changes.before[from:to] holds the group's earlier results. from is -1 if the group is
	// due whether or not they change.
	from, to int
}

// touch records that groups are about to get records. If compare is set, an existing group
// becomes due only if its results change.
func (c *changes) touch(g *groupTable, ids []uint32, compare bool) {
	known := len(c.marks)
	c.marks, c.touched = keys.GrowLen(c.marks, g.keys.Len()), keys.GrowCap(c.touched, len(ids))
	for _, id := range ids {
		if c.marks[id].touched {
			continue
		}
		t := touchedGroup{id: id, from: -1}
		if compare && int(id) < known {
			t.from, c.before = len(c.before), g.appendResults(c.before, id)
			t.to = len(c.before)
		}
		c.marks[id].touched, c.touched = true, append(c.touched, t)
	}
}

// markDue marks the touched groups as due, except those whose results are unchanged.
func (c *changes) markDue(g *groupTable) {
	var after []byte
	c.due = keys.GrowCap(c.due, len(c.touched))
	for _, t := range c.touched {
		if t.from >= 0 {
			after = g.appendResults(after[:0], t.id)
			if bytes.Equal(after, c.before[t.from:t.to]) {
				continue
			}
		}
		c.setDue(t.id)
	}
}

func (c *changes) setDue(id uint32) {
	if !c.marks[id].due {
		c.marks[id].due, c.due = true, append(c.due, id)
	}
}

// takeDue returns the groups that are due, in order of id, and clears their marks.
func (c *changes) takeDue() []uint32 {
	due := c.due
	for _, id := range due {
		c.marks[id].due = false
	}
	c.due = nil
	slices.Sort(due)
	return due
}

// clearTouched empties the list of touched groups, after a barrier has saved them.
func (c *changes) clearTouched() {
	for _, t := range c.touched {
		c.marks[t.id].touched = false
	}
	c.touched, c.before = record.Recycle(c.touched), record.Recycle(c.before)
}

// The first byte of an entry in an aggregator's journal.
const (
	groupEntry    = iota // a group that is not due
	dueGroupEntry        // a group that is yet to be emitted
	emittedEntry         // all groups in earlier entries have been emitted
	formatEntry          // the format of the input
)

// write adds journal entries for the touched groups, or for all groups if whole is set.
// emitted says that this barrier emits the groups that were due.
func (a *aggregator) write(whole, emitted bool) {
	c := &a.changes
	add := func(id uint32) {
		due := int(id) < len(c.marks) && c.marks[id].due
		a.journal.add(func(dst []byte) []byte { return a.all.appendGroup(append(dst, groupEntry+bit(due)), id, whole) })
	}
	if whole {
		for id := range a.all.keys.Len() {
			add(uint32(id))
		}
	} else {
		// New groups were touched in id order, so reading the journal gives them the same ids.
		for _, t := range c.touched {
			add(t.id)
		}
	}
	if emitted {
		a.journal.add(func(dst []byte) []byte { return append(dst, emittedEntry) })
	}
	if whole || len(c.touched) > 0 {
		a.journal.add(func(dst []byte) []byte { return varint.AppendSized(append(dst, formatEntry), a.format) })
	}
}

// read restores one journal entry.
func (a *aggregator) read(r *varint.Reader) {
	switch kind := r.Uint(); kind {
	case groupEntry, dueGroupEntry:
		a.arena.Reset()
		id := a.all.readGroup(&a.arena, r)
		a.changes.marks = keys.GrowLen(a.changes.marks, a.all.keys.Len())
		if kind == dueGroupEntry {
			a.changes.setDue(id)
		}
		if a.clock != nil {
			start, _ := keys.CutPrefix(a.all.keys.Key(id))
			a.oldest = min(a.oldest, start)
		}
	case emittedEntry:
		a.changes.takeDue()
	case formatEntry:
		a.format = strings.Clone(r.Text())
	default:
		r.Fail()
	}
}
