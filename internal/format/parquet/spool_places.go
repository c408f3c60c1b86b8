package parquet

import (
	"slices"

	"github.com/streamer/streamer/internal/query/record"
)

// places says where the values of one slot are in a chunk. A chunk is written a slot at a time:
// the places of a struct's members or a list's elements follow from its own.
type places struct {
	// levels has an entry for each value, with the level that it has if it is null, and for each
	// null or empty value further out. It is nil for a column, whose levels are all zero.
	levels []level
	// entries has each value's index in levels. It is nil if that is the value's own index.
	entries []uint32

	// These give a value's row and path, which only a rescue or a bad record needs. owners has each
	// value's index in outer, or its row if there is no outer.
	outer     *places
	owners    []uint32
	name      string
	positions []uint32 // of elements in their lists
	keys      []string // of a map's values
}

func (p *places) entry(i uint32) uint32 {
	if p.entries == nil {
		return i
	}
	return p.entries[i]
}

// allLevels returns a copy of the levels, of which there are count if they are nil.
func (a *Appender) allLevels(p *places, count int) []level {
	if p.levels != nil {
		return append(a.levels.Take(len(p.levels))[:0], p.levels...)
	}
	levels := a.levels.Take(count)
	clear(levels)
	return levels
}

// locate sets the current row and path to those of a value.
func (a *Appender) locate(p *places, i uint32) {
	for a.path = a.path[:0]; p != nil; p, i = p.outer, p.owners[i] {
		step := pathStep{p.name, noIndex}
		if p.positions != nil {
			step.index = int(p.positions[i])
		} else if p.keys != nil {
			step.name = p.keys[i]
		}
		a.path = append(a.path, step)
	}
	slices.Reverse(a.path)
	a.row = i
}

// locateMember is locate for a member of a value.
func (a *Appender) locateMember(p *places, i uint32, name string) {
	a.locate(p, i)
	a.path = append(a.path, pathStep{name, noIndex})
}

// inside returns the places of the members of those of count values that are present.
func (a *Appender) inside(p *places, count int, present []uint32) places {
	members := places{levels: a.allLevels(p, count), entries: p.entries, outer: p, owners: present}
	if len(present) < count {
		members.entries = present
		if p.entries != nil {
			members.entries = record.Pick(&a.arena.Rows, p.entries, present)
		}
	}
	for i := range present {
		members.levels[members.entry(uint32(i))].definition++
	}
	return members
}

// repeat turns the places inside lists or maps into those of their elements, given how many
// each has. A further element starts at a level of repetition.
func (a *Appender) repeat(lists places, lengths []uint32, repetition uint8) places {
	total, entries := 0, len(lists.levels)
	for _, n := range lengths {
		total, entries = total+int(n), entries+max(int(n)-1, 0)
	}
	elements := places{
		levels: a.levels.Take(entries)[:0], entries: a.arena.Rows.Take(total)[:0],
		outer: lists.outer, owners: a.arena.Rows.Take(total)[:0], positions: a.arena.Rows.Take(total)[:0],
	}
	done := uint32(0)
	for i, n := range lengths {
		if n == 0 {
			continue
		}
		entry := lists.entry(uint32(i))
		if entry > done {
			elements.levels = append(elements.levels, lists.levels[done:entry]...)
		}
		at := lists.levels[entry]
		at.definition++
		for position := range n {
			elements.entries, elements.levels = append(elements.entries, uint32(len(elements.levels))), append(elements.levels, at)
			elements.owners, elements.positions = append(elements.owners, lists.owners[i]), append(elements.positions, position)
			at.repetition = repetition
		}
		done = entry + 1
	}
	elements.levels = append(elements.levels, lists.levels[done:]...)
	return elements
}
