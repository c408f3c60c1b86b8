package parquet

import (
	"slices"
	"sync"

	"github.com/streamer/streamer/internal/query/record"
)

// A leafSection is the rows of one leaf in one section.
type leafSection struct {
	leaf                *node
	dictionary, entries *record.Vector // those of the cursor
	// count is the number of values and nulls. definitions is empty if there are no nulls, and
	// repetitions if the leaf does not repeat.
	count                    int
	definitions, repetitions []uint32
	// The values that are not null are those of the stretches, in order.
	stretches []stretch
	codes     []uint32
	arena     record.Arena
}

// A stretch is consecutive values from one page. If they have codes, it has no buffer, and from
// is an index into leafSection.codes.
type stretch struct {
	buffer      *buffer
	values      array
	from, count int
}

var leafSections = sync.Pool{New: func() any { return new(leafSection) }}

// release lets the section's memory, and that of its pages, be reused.
func (s *leafSection) release() {
	for _, part := range s.stretches {
		part.buffer.release()
	}
	clear(s.stretches)
	s.arena.Reset()
	s.count, s.stretches, s.codes, s.dictionary, s.entries = 0, s.stretches[:0], record.Recycle(s.codes), nil, nil
	s.definitions, s.repetitions = record.Recycle(s.definitions), record.Recycle(s.repetitions)
	leafSections.Put(s)
}

// extend returns a slice with n more elements, and those elements.
func extend(slice []uint32, n int) (all, added []uint32) {
	all = slices.Grow(slice, n)[:len(slice)+n]
	return all, all[len(slice):]
}

// take moves the next n values and nulls from a page. It panics if the page is damaged.
func (s *leafSection) take(p *page, n int) {
	if n == 0 {
		return
	}
	defined, values := uint32(s.leaf.definition), n
	if defined > 0 && (len(s.definitions) > 0 || !p.definitions.skipRun(n, defined)) {
		var levels []uint32
		s.definitions, levels = extend(s.definitions, s.count-len(s.definitions))
		record.Fill(levels, defined)
		s.definitions, levels = extend(s.definitions, n)
		p.definitions.read(levels)
		for _, level := range levels {
			values -= record.Bit(level != defined)
		}
	}
	if p.repetitions != nil {
		s.repetitions, p.repetitions = append(s.repetitions, p.repetitions[:n]...), p.repetitions[n:]
	}
	s.count, p.left = s.count+n, p.left-n
	switch {
	case values == 0:
	case p.coded:
		var codes []uint32
		s.stretches = append(s.stretches, stretch{from: len(s.codes), count: values})
		s.codes, codes = extend(s.codes, values)
		p.codes.read(codes)
		// Most codes are in range by their width alone.
		if entries := int64(s.entries.Len); 1<<p.codes.width > entries && int64(slices.Max(codes)) >= entries {
			panic(errBroken)
		}
	case p.next+values > p.values.length:
		panic(errTooFew)
	default:
		s.stretches, p.next = append(s.stretches, stretch{p.buffer.hold(), p.values, p.next, values}), p.next+values
	}
}

// values returns those that are not null, and then so many nulls.
func (s *leafSection) values(nulls int) *record.Vector {
	count := 0
	for _, part := range s.stretches {
		count += part.count
	}
	v, at := s.arena.NewVector(s.leaf.kind, count+nulls), 0
	for _, part := range s.stretches {
		if part.buffer != nil {
			part.values.copyTo(&s.arena, v, at, part.from, part.count)
		} else {
			for i, code := range s.codes[part.from:][:part.count] {
				v.Put(at+i, s.dictionary.At(int(code)))
			}
		}
		at += part.count
	}
	for ; at < v.Len; at++ {
		v.Put(at, record.Value{})
	}
	return v
}

// spread returns, for each row of a flat leaf, the next of indexes, or null if the row is null.
func (s *leafSection) spread(indexes []uint32, null uint32) []uint32 {
	if len(indexes) == s.count {
		return indexes
	}
	spread, next := s.arena.Rows.Take(s.count), 0
	for i, level := range s.definitions {
		spread[i] = null
		if level == 1 {
			spread[i] = indexes[next]
			next++
		}
	}
	return spread
}

// flatColumn returns the column of a top-level field that has one value in each row.
func (s *leafSection) flatColumn(rows []uint32) record.Column {
	if s.dictionary != nil && !slices.ContainsFunc(s.stretches, func(part stretch) bool { return part.buffer != nil }) {
		if len(s.codes) == s.count {
			return &record.Coded{Rows: rows, Indexes: s.codes, Dictionary: s.entries}
		}
		return &record.Coded{Rows: rows, Indexes: s.spread(s.codes, uint32(s.entries.Len)), Dictionary: s.dictionary}
	}
	if !slices.Contains(s.definitions, 0) {
		return &record.Decoded{Rows: rows, Values: s.values(0)}
	}
	values := s.values(1)
	null := values.Len - 1
	return &record.Decoded{Rows: rows, Values: values.Pick(&s.arena, s.spread(rows[:null], uint32(null)))}
}
