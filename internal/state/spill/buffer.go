package spill

import (
	"bytes"
	"math/bits"
	"slices"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// A buffer collects entries, and sorts them.
type buffer struct {
	data        []byte
	refs, spare []ref
	section     int64 // of the last entry
	mixed       bool  // the entries have several sections
}

// A ref is where an entry starts in a buffer, and the number that it is being sorted by.
type ref struct {
	number uint64
	at     int
}

func (b *buffer) add(at Place, op operation, key, value []byte) {
	b.mixed, b.section = b.mixed || len(b.refs) > 0 && at.Section != b.section, at.Section
	b.refs = append(b.refs, ref{at.Rank, len(b.data)})
	b.data = appendEntry(b.data, at, op, key, value)
}

// used is the memory that the entries take while they are sorted, and size is all that the buffer has.
func (b *buffer) used() int { return len(b.data) + 2*len(b.refs)*unchecked.SizeOf[ref]() }
func (b *buffer) size() int { return cap(b.data) + (cap(b.refs)+cap(b.spare))*unchecked.SizeOf[ref]() }

// drain visits the entries by place, then by key, then in the order of adding, and empties the buffer.
func (b *buffer) drain(visit func(*entry) error) error {
	b.sort()
	refs, data := b.refs, b.data
	b.refs, b.data, b.mixed = refs[:0], data[:0], false
	var entries [64]entry
	for some := range slices.Chunk(refs, len(entries)) {
		for i, r := range some { // in a loop of its own, so that the cache misses overlap
			entries[i].decode(data[r.at:])
		}
		for i := range some {
			if err := visit(&entries[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

func (b *buffer) sort() {
	b.spare = slices.Grow(b.spare[:0], len(b.refs))[:len(b.refs)]
	if !b.mixed {
		b.sortSection(b.refs)
		return
	}
	var e entry
	for i, r := range b.refs {
		e.decode(b.data[r.at:])
		b.refs[i].number = uint64(e.Section) ^ 1<<63
	}
	radixSort(b.refs, b.spare)
	eachTie(b.refs, func(section []ref) {
		for i, r := range section {
			e.decode(b.data[r.at:])
			section[i].number = e.Rank
		}
		b.sortSection(section)
	})
}

func (b *buffer) sortSection(refs []ref) {
	radixSort(refs, b.spare[:len(refs)])
	eachTie(refs, func(tied []ref) {
		slices.SortStableFunc(tied, func(x, y ref) int {
			var first, second entry
			first.decode(b.data[x.at:])
			second.decode(b.data[y.at:])
			return bytes.Compare(first.key(), second.key())
		})
	})
}

// eachTie visits each series of two or more refs with the same number.
func eachTie(refs []ref, visit func([]ref)) {
	for from, to := 0, 1; from < len(refs); from, to = to, to+1 {
		for to < len(refs) && refs[to].number == refs[from].number {
			to++
		}
		if to-from > 1 {
			visit(refs[from:to])
		}
	}
}

// radixSort is a stable sort by number. It divides refs by the highest bits in which they differ,
// and then sorts each part.
func radixSort(refs, spare []ref) {
	const maxBits, few = 10, 24
	if len(refs) <= few {
		insertionSort(refs)
		return
	}
	least, most := refs[0].number, refs[0].number
	for _, r := range refs {
		least, most = min(least, r.number), max(most, r.number)
	}
	if least == most {
		return
	}
	shift := uint(max(bits.Len64(most-least)-min(bits.Len(uint(len(refs)))+1, maxBits), 0)) & 63
	var room [1 << maxBits]uint32
	ends := room[:(most-least)>>shift+1]
	for _, r := range refs {
		ends[(r.number-least)>>shift]++
	}
	var total, largest uint32
	for i, n := range ends {
		ends[i], total, largest = total, total+n, max(largest, n)
	}
	for _, r := range refs {
		part := (r.number - least) >> shift
		spare[ends[part]] = r
		ends[part]++
	}
	copy(refs, spare)
	if largest <= few {
		insertionSort(refs)
		return
	}
	from := uint32(0)
	for _, to := range ends {
		radixSort(refs[from:to], spare[from:to])
		from = to
	}
}

func insertionSort(refs []ref) {
	for i := 1; i < len(refs); i++ {
		r, at := refs[i], i
		for ; at > 0 && refs[at-1].number > r.number; at-- {
			refs[at] = refs[at-1]
		}
		refs[at] = r
	}
}
