package extsort

import (
	"encoding/binary"
	"math/bits"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// fewEntries is the most entries for which an insertion sort is faster than a radix sort.
const fewEntries = 24

// A radixSorter sorts Rows stably, from the first bit of their keys on. It skips the bits that
// all keys of a group share.
type radixSorter struct {
	rows, sorted   Rows
	entries, spare []entry
	// counts is a stack with the buckets of each level.
	counts []uint32
}

// An entry stands for a row, with eight bytes of its key.
type entry struct {
	word       uint64
	start, end uint32
}

func (s *radixSorter) sortRows(rows Rows) Rows {
	n := rows.Len()
	s.rows, s.entries, s.spare = rows, hugepage.Grow(s.entries[:0], n)[:n], hugepage.Grow(s.spare[:0], n)[:n]
	for i := range s.entries {
		s.entries[i] = entry{start: rows.starts[i], end: rows.starts[i+1]}
	}
	s.sortFrom(s.entries, 0)

	data, starts := hugepage.Grow(s.sorted.Data[:0], len(rows.bytes())+unchecked.Spare), hugepage.Grow(s.sorted.starts[:0], n+1)[:n+1]
	for i, e := range s.entries {
		starts[i], data = uint32(len(data)), unchecked.Append(data, unchecked.String(rows.Data[e.start:e.end]))
	}
	starts[n] = uint32(len(data))
	s.rows, s.sorted = Rows{}, Rows{data, starts}
	return s.sorted
}

// sortFrom sorts entries whose keys are equal before an offset.
func (s *radixSorter) sortFrom(entries []entry, offset int) {
	for ; len(entries) > 1; offset += 8 {
		differ, more := s.load(entries, offset)
		if differ != 0 {
			s.sort(entries, differ, offset, more)
		}
		if differ != 0 || !more {
			return
		}
	}
}

// load sets each entry's word to its key from an offset. It returns the bits in which those differ,
// and whether any key goes on after them.
func (s *radixSorter) load(entries []entry, offset int) (differ uint64, more bool) {
	data, some, all, longest := s.rows.Data, uint64(0), ^uint64(0), 0
	for i := range entries {
		e := &entries[i]
		length, at := int(data[e.start]), int(e.start)+1
		if length >= 0x80 {
			long, size := binary.Uvarint(data[e.start:])
			length, at = int(long), int(e.start)+size
		}
		length, at = max(length-offset, 0), at+offset
		if at+8 <= len(data) {
			e.word = binary.BigEndian.Uint64(data[at:]) &^ (^uint64(0) >> (8 * uint(min(length, 8))))
		} else {
			var padded [8]byte
			copy(padded[:], data[min(at, len(data)):][:length])
			e.word = binary.BigEndian.Uint64(padded[:])
		}
		some, all, longest = some|e.word, all&e.word, max(longest, length)
	}
	return some ^ all, longest > 8
}

// sort sorts entries whose words differ in some bits. If more is set, equal words are then
// ordered by the rest of their keys.
func (s *radixSorter) sort(entries []entry, differ uint64, offset int, more bool) {
	if len(entries) <= fewEntries {
		s.sortFew(entries, offset, more)
		return
	}
	width := min(bits.Len(uint(len(entries)))+1, 11)
	shift, mask := uint(max(bits.Len64(differ)-width, 0))&63, uint64(1)<<width-1
	level := len(s.counts)
	s.counts = append(s.counts, make([]uint32, 1<<width)...)
	ends, spare := s.counts[level:], s.spare[:len(entries)]
	for i := range entries {
		ends[entries[i].word>>shift&mask]++
	}
	var sum uint32
	for i, count := range ends {
		ends[i], sum = sum, sum+count
	}
	for _, e := range entries {
		end := &ends[e.word>>shift&mask]
		spare[*end] = e
		*end++
	}
	copy(entries, spare)

	// Neighbouring small buckets take one insertion sort, in which nothing moves far.
	var start, few uint32
	for _, end := range ends {
		if end-start > fewEntries {
			s.sortFew(entries[few:start], offset, more)
			s.sortBucket(entries[start:end], offset, more)
			few = end
		}
		start = end
	}
	s.sortFew(entries[few:], offset, more)
	s.counts = s.counts[:level]
}

func (s *radixSorter) sortBucket(entries []entry, offset int, more bool) {
	first, differ := entries[0].word, uint64(0)
	for i := range entries {
		differ |= entries[i].word ^ first
	}
	if differ != 0 {
		s.sort(entries, differ, offset, more)
	} else if more {
		s.sortFrom(entries, offset+8)
	}
}

// sortFew is an insertion sort.
func (s *radixSorter) sortFew(entries []entry, offset int, more bool) {
	for i := 1; i < len(entries); i++ {
		e, at := entries[i], i
		for ; at > 0 && entries[at-1].word > e.word; at-- {
			entries[at] = entries[at-1]
		}
		entries[at] = e
	}
	for start := 0; more && start < len(entries); {
		end := start + 1
		for end < len(entries) && entries[end].word == entries[start].word {
			end++
		}
		if end-start > 1 {
			s.sortFrom(entries[start:end], offset+8)
		}
		start = end
	}
}
