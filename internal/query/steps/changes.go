package steps

import (
	"bytes"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// changes track which groups must be saved and which emitted, in a pipeline that is not atomic.
type changes struct {
	marks []marks // by group
	// touched are the groups that got records since the last barrier.
	touched []touched
	before  []byte
	due     []uint32
}

type marks struct{ touched, due bool }

type touched struct {
	id uint32
	// before[from:to] has its earlier results, if it is due only when they differ.
	from, to int
}

// touch notes groups that are about to get records. With compare, one that was
// there before becomes due only if its results then differ.
func (c *changes) touch(g *groups, ids []uint32, compare bool) {
	known := len(c.marks)
	c.marks, c.touched = keys.Grown(c.marks, g.keys.Len()), keys.Room(c.touched, len(ids))
	for _, id := range ids {
		if c.marks[id].touched {
			continue
		}
		t := touched{id: id, from: -1}
		if compare && int(id) < known {
			t.from, c.before = len(c.before), g.appendResults(c.before, id)
			t.to = len(c.before)
		}
		c.marks[id].touched, c.touched = true, append(c.touched, t)
	}
}

func (c *changes) markDue(g *groups) {
	var after []byte
	c.due = keys.Room(c.due, len(c.touched))
	for _, t := range c.touched {
		if t.from >= 0 {
			if after = g.appendResults(after[:0], t.id); bytes.Equal(after, c.before[t.from:t.to]) {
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

func (c *changes) takeDue() []uint32 {
	due := c.due
	for _, id := range due {
		c.marks[id].due = false
	}
	c.due = nil
	slices.Sort(due)
	return due
}

// settle starts the time until the next barrier.
func (c *changes) settle() {
	for _, t := range c.touched {
		c.marks[t.id].touched = false
	}
	c.touched, c.before = record.Recycle(c.touched), record.Recycle(c.before)
}

// The first byte of an entry in an aggregator's journal.
const (
	groupEntry    = iota // a group that is not due
	dueGroupEntry        // a group that is yet to be emitted
	emittedEntry         // no group before this is due any more
	formatEntry          // the format of the input
)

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
		// New groups were touched in the order of their ids, so they get the same ones again.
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

func (a *aggregator) read(r *varint.Reader) {
	switch kind := r.Uint(); kind {
	case groupEntry, dueGroupEntry:
		a.arena.Reset()
		id := a.all.readGroup(&a.arena, r)
		if a.changes.marks = keys.Grown(a.changes.marks, a.all.keys.Len()); kind == dueGroupEntry {
			a.changes.setDue(id)
		}
		if a.clock != nil {
			start, _ := keys.Cut(a.all.keys.Key(id))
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
