package steps

import (
	"cmp"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/steps/aggregate"
)

// A sortBuffer holds rows that wait to be sorted.
type sortBuffer struct {
	blocks      []*packedBlock
	rows, bytes int
	memory      memoryAccount
}

// A sortEntry represents a row during the sort. It holds the start of the row's key, so
// most comparisons need not read the row.
type sortEntry struct {
	high, low     uint64 // the first 15 bytes of the key, then a byte that is 1 if the key is longer
	block, offset uint32 // where the row is
}

func (p *sortBuffer) push(added *packedBlock) {
	p.blocks, p.rows, p.bytes = append(p.blocks, added), p.rows+added.rows, p.bytes+len(added.data)
}

// account reports the buffer's size, including the entries that sorting will need.
func (p *sortBuffer) account() error {
	return p.memory.set(p.bytes + p.rows*unchecked.SizeOf[sortEntry]())
}

func sortByPosition(blocks []*packedBlock) {
	slices.SortStableFunc(blocks, func(a, b *packedBlock) int { return a.position.Compare(b.position) })
}

// sorted returns an entry for each row, in sorted order.
func (p *sortBuffer) sorted(workers int) []sortEntry {
	sortByPosition(p.blocks)
	entries := make([]sortEntry, 0, p.rows)
	for i, block := range p.blocks {
		for r := (varint.Reader{Rest: block.data}); len(r.Rest) > 0; r.Text() {
			var start [16]byte
			offset := len(block.data) - len(r.Rest)
			key := r.Text()
			start[15] = bit(copy(start[:15], key) < len(key))
			entries = append(entries, sortEntry{binary.BigEndian.Uint64(start[:8]), binary.BigEndian.Uint64(start[8:]), uint32(i), uint32(offset)})
		}
	}
	p.sort(entries, bits.Len(uint(workers-1))*2)
	return entries
}

func (p *sortBuffer) compare(a, b sortEntry) int {
	switch {
	case a.high != b.high:
		return 1 - 2*int(bit(a.high < b.high))
	case a.low != b.low:
		return 1 - 2*int(bit(a.low < b.low))
	case a.low&1 == 1:
		x, _ := p.blocks[a.block].row(a.offset)
		y, _ := p.blocks[b.block].row(b.offset)
		if sign := strings.Compare(x, y); sign != 0 {
			return sign
		}
	}
	return compareArrival(a, b)
}

// compareArrival orders entries as their rows were read, which makes the sort stable.
func compareArrival(a, b sortEntry) int {
	return cmp.Compare(uint64(a.block)<<32|uint64(a.offset), uint64(b.block)<<32|uint64(b.offset))
}

// sort is a parallel quicksort. It partitions the entries up to depth times, and sorts the
// partitions concurrently.
func (p *sortBuffer) sort(entries []sortEntry, depth int) {
	if depth == 0 || len(entries) < 1<<12 {
		slices.SortFunc(entries, p.compare)
		return
	}
	var sample [127]sortEntry
	for i := range sample {
		sample[i] = entries[rand.IntN(len(entries))]
	}
	slices.SortFunc(sample[:], p.compare)
	pivot, before := sample[len(sample)/2], 0
	for i, t := range entries {
		// Swapping unconditionally avoids a branch that the processor could not predict.
		entries[i], entries[before] = entries[before], t
		before += int(bit(p.compare(t, pivot) < 0))
	}
	var other sync.WaitGroup
	other.Go(func() { p.sort(entries[:before], depth-1) })
	p.sort(entries[before:], depth-1)
	other.Wait()
}

// trim keeps only the n rows that sort first, and returns the key and position of the last
// of them. The buffer must have at least n rows.
func (p *sortBuffer) trim(n int) (key string, position aggregate.Position) {
	entries := p.sorted(1)[:n]
	blocks, last := p.blocks, entries[n-1]
	key, _ = blocks[last.block].row(last.offset)
	slices.SortFunc(entries, compareArrival)
	*p = sortBuffer{memory: p.memory}
	var kept *packedBlock
	for i, t := range entries {
		from := blocks[t.block]
		if i == 0 || t.block != entries[i-1].block {
			kept = &packedBlock{position: from.position, header: from.header}
		}
		key, fields := from.row(t.offset)
		kept.data = varint.AppendSized(varint.AppendSized(kept.data, key), fields)
		kept.rows++
		if i == n-1 || t.block != entries[i+1].block {
			p.push(kept)
		}
	}
	return key, blocks[last.block].position
}
