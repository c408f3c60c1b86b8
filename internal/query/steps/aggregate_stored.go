package steps

import (
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/state/spill"
)

// Running totals are section 0 of a groupStore, and a window is the section of its number. The note
// of such a section says whether it has fresh parts.
const (
	allWritten = iota
	someFresh
)

// add moves the groups of a table to a section. fresh says which have not been emitted as they are.
func (s *groupStore) add(section int64, g *trackedTable, fresh func(id uint32) bool) error {
	note := s.notes[section]
	var value []byte
	for id := range uint32(g.keys.Len()) {
		isFresh := fresh(id)
		if isFresh {
			note = someFresh
		}
		value = s.appendGroup(value[:0], g, id, s.state.Next+uint64(id), isFresh)
		s.table.Append(section, keys.Bytes(g.keys.Key(id)), value)
	}
	s.numbered(g)
	s.setNote(section, note)
	return s.table.Err()
}

func always(uint32) bool { return true }
func never(uint32) bool  { return false }

// numbered notes that the groups of a table have got the next ordinals.
func (s *groupStore) numbered(g *trackedTable) {
	s.state.Next += uint64(g.keys.Len())
	s.changed = s.changed || g.keys.Len() > 0
}

// appendGroup appends a group as one part.
func (s *groupStore) appendGroup(dst []byte, g *trackedTable, id uint32, ordinal uint64, fresh bool) []byte {
	s.scratch = g.appendStates(s.scratch[:0], id, true)
	return s.appendPart(dst, part{ordinal: ordinal, fresh: fresh, times: g.timesWritten(id), states: s.scratch})
}

// An emission says how the groups of a section are emitted.
type emission struct {
	section int64
	// compare leaves out the groups whose results have not changed.
	compare bool
	// keep says that the groups can change again.
	keep bool
}

// emit adds the groups of a table to a section, and emits those that are due in the order of their
// first records.
func (s *groupStore) emit(e emission, g *trackedTable, out *resultWriter) error {
	collect := s.sortChanged
	if s.notes[e.section] == someFresh || s.compiled.Revising.Restates != nil {
		collect = s.sortSection
	}
	if err := collect(e.section, g); err != nil {
		return err
	}
	s.setNote(e.section, allWritten)
	return eachChunk(s.sorter, func(c *chunk) error {
		g, ordinals := s.decode(c, e.compare)
		replaced := g.markDue()
		changes := out.number(g, g.takeDue(), replaced)
		var value []byte
		for i := 0; i < len(g.touched) && e.keep; i++ {
			id := g.touched[i].id
			value = s.appendGroup(value[:0], g, id, ordinals[id], false)
			s.table.Put(e.section, keys.Bytes(g.keys.Key(id)), value)
		}
		if err := s.table.Err(); err != nil {
			return err
		}
		return out.write(g, changes)
	})
}

// sortGroup gives a group to the sorter.
func (s *groupStore) sortGroup(key, parts []byte) error {
	s.sorter.Add(spill.Place{Rank: readPart(&varint.Reader{Rest: parts}).ordinal}, key, parts)
	if err := s.sorter.Err(); err != nil {
		return err
	}
	return s.checkGroupFits(parts)
}

// sortChanged sorts the groups of a table, each with what the section has of it.
func (s *groupStore) sortChanged(section int64, g *trackedTable) error {
	const batch = 32 << 10
	defer s.numbered(g)
	err := s.table.Flush()
	var parts []byte
	sortWith := func(id uint32, key, earlier []byte) {
		if err == nil {
			parts = s.appendGroup(append(parts[:0], earlier...), g, id, s.state.Next+uint64(id), true)
			err = s.sortGroup(key, parts)
		}
	}
	for ids := range slices.Chunk(sequence(g.keys.Len()), batch) {
		wanted, found := make([][]byte, len(ids)), make([]bool, len(ids))
		for i, id := range ids {
			wanted[i] = keys.Bytes(g.keys.Key(id))
		}
		if err := s.table.Find(section, wanted, func(i int, earlier []byte) {
			found[i] = true
			sortWith(ids[i], wanted[i], earlier)
		}); err != nil {
			return err
		}
		for i, id := range ids {
			if !found[i] {
				sortWith(id, wanted[i], nil)
			}
		}
	}
	return err
}

// sortSection adds the groups of a table to a section, and sorts those of its groups that have a
// fresh part, or all for a restatement.
func (s *groupStore) sortSection(section int64, g *trackedTable) error {
	if err := s.add(section, g, always); err != nil {
		return err
	}
	if err := s.table.Flush(); err != nil {
		return err
	}
	return s.table.Scan(section, section, func(_ int64, key, parts []byte) error {
		wanted := s.compiled.Revising.Restates != nil
		for r := (varint.Reader{Rest: parts}); len(r.Rest) > 0 && !wanted; {
			wanted = readPart(&r).fresh
		}
		if !wanted {
			return nil
		}
		return s.sortGroup(key, parts)
	})
}

// decode merges the parts of some groups. Those with a fresh part are touched.
func (s *groupStore) decode(c *chunk, compare bool) (g *trackedTable, ordinals []uint64) {
	g = s.compiled.newTrackedTable()
	g.growStates(c.groups)
	older, later := s.newDecoder(), s.newDecoder()
	var unwritten, changed []uint32
	for in := (varint.Reader{Rest: c.data}); len(in.Rest) > 0; {
		id := g.keys.Append(keys.FromBytes(in.Bytes()))
		parts := varint.Reader{Rest: in.Bytes()}
		first := readPart(&parts)
		if first.layout == len(s.layouts)-1 {
			g.decodeStates(&varint.Reader{Rest: first.states}, id)
		} else {
			table, there, _ := older.add(first, id)
			copy(g.typesOf(id), table.typesOf(there))
		}
		ordinals = append(ordinals, first.ordinal)
		g.setWritten(id, first.times)
		if first.fresh {
			unwritten = append(unwritten, id)
		} else if len(parts.Rest) > 0 {
			changed = append(changed, id)
		}
		for len(parts.Rest) > 0 {
			later.add(readPart(&parts), id)
		}
	}
	older.mergeInto(g.groupTable)
	g.touch(unwritten, false)
	g.touch(changed, compare)
	later.mergeInto(g.groupTable)
	return g, ordinals
}
