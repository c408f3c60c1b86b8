package extsort

import (
	"encoding/binary"
	"math/bits"

	"github.com/streamer/streamer/internal/base/hugepage"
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

// An entry stands for a row, with sixteen bytes of its key. It is sorted by the first word of those.
type entry struct {
	word, next uint64
	start, end uint32
}

func (s *radixSorter) sortRows(rows Rows) Rows {
	n := rows.Len()
	s.rows, s.entries, s.spare = rows, hugepage.Grow(s.entries[:0], n)[:n], hugepage.Grow(s.spare[:0], n)[:n]
	for i := range s.entries {
		s.entries[i] = entry{start: rows.starts[i], end: rows.starts[i+1]}
	}
	s.sortFrom(s.entries, depth{longest: 1})

	const short = 64
	data, starts := hugepage.Grow(s.sorted.Data[:0], len(rows.bytes())+short), hugepage.Grow(s.sorted.starts[:0], n+1)[:n+1]
	for i := range s.entries {
		at, row := len(data), rows.Data[s.entries[i].start:s.entries[i].end]
		starts[i] = uint32(at)
		if len(row) > short || int(s.entries[i].start)+short > len(rows.Data) {
			data = append(data, row...)
			continue
		}
		// A copy of fixed size has no branches, so the cache misses of many rows overlap.
		bytes := [short]byte(row[:short])
		*(*[short]byte)(data[at : at+short]) = bytes
		data = data[:at+len(row)]
	}
	starts[n] = uint32(len(data))
	s.rows, s.sorted = Rows{}, Rows{data, starts}
	return s.sorted
}

// A depth is the offset of the entries' words in their keys, and a bound on the length of those keys.
type depth struct{ offset, longest int }

func (d depth) next() depth { return depth{d.offset + 8, d.longest} }

// sortFrom sorts entries whose keys are equal before a depth.
func (s *radixSorter) sortFrom(entries []entry, d depth) {
	for ; len(entries) > 1 && d.offset < d.longest; d = d.next() {
		if d.offset%16 == 0 {
			d.longest = s.load(entries, d.offset)
		} else {
			for i := range entries {
				entries[i].word = entries[i].next
			}
		}
		if differ := differences(entries); differ != 0 {
			s.sort(entries, differ, d)
			return
		}
	}
}

// differences returns the bits in which the entries' words differ.
func differences(entries []entry) (differ uint64) {
	for i := range entries {
		differ |= entries[i].word ^ entries[0].word
	}
	return differ
}

// load sets the entries' words to their keys from an offset, and returns the length of the longest key.
func (s *radixSorter) load(entries []entry, offset int) (longest int) {
	data := s.rows.Data
	for i := range entries {
		e := &entries[i]
		length, at := int(data[e.start]), int(e.start)+1
		if length >= 0x80 {
			long, size := binary.Uvarint(data[e.start:])
			length, at = int(long), int(e.start)+size
		}
		key, left := data[at+min(offset, length):], uint(max(length-offset, 0))
		if len(key) < 16 {
			key = append(key[:len(key):len(key)], make([]byte, 16)...)
		}
		e.word = binary.BigEndian.Uint64(key) &^ (^uint64(0) >> (8 * left))
		e.next = binary.BigEndian.Uint64(key[8:]) &^ (^uint64(0) >> (8 * (max(left, 8) - 8)))
		longest = max(longest, length)
	}
	return longest
}

// sort sorts entries whose words differ in some bits.
func (s *radixSorter) sort(entries []entry, differ uint64, d depth) {
	if len(entries) <= fewEntries {
		s.sortFew(entries, d)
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
			s.sortFew(entries[few:start], d)
			s.sortBucket(entries[start:end], d)
			few = end
		}
		start = end
	}
	s.sortFew(entries[few:], d)
	s.counts = s.counts[:level]
}

func (s *radixSorter) sortBucket(entries []entry, d depth) {
	if differ := differences(entries); differ != 0 {
		s.sort(entries, differ, d)
	} else {
		s.sortFrom(entries, d.next())
	}
}

// sortFew is an insertion sort.
func (s *radixSorter) sortFew(entries []entry, d depth) {
	for i := 1; i < len(entries); i++ {
		e, at := entries[i], i
		for ; at > 0 && entries[at-1].word > e.word; at-- {
			entries[at] = entries[at-1]
		}
		entries[at] = e
	}
	for start := 0; d.offset+8 < d.longest && start < len(entries); {
		end := start + 1
		for end < len(entries) && entries[end].word == entries[start].word {
			end++
		}
		if end-start > 1 {
			s.sortFrom(entries[start:end], d.next())
		}
		start = end
	}
}
