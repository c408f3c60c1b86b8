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
	"github.com/streamer/streamer/internal/query/steps/fold"
)

// A pile is packs of rows that wait to be sorted.
type pile struct {
	packs       []*pack
	rows, bytes int
	memory      holding
}

// A ticket stands for a row while it is sorted, with the start of its key.
type ticket struct {
	high, low    uint64 // 15 bytes of the key, and 1 if it has more
	pack, offset uint32
}

func (p *pile) push(added *pack) {
	p.packs, p.rows, p.bytes = append(p.packs, added), p.rows+added.rows, p.bytes+len(added.data)
}

func (p *pile) hold() error { return p.memory.set(p.bytes + p.rows*unchecked.SizeOf[ticket]()) }

func sortPacks(packs []*pack) {
	slices.SortStableFunc(packs, func(a, b *pack) int { return a.place.Compare(b.place) })
}

// sorted returns a ticket for each row, in order.
func (p *pile) sorted(workers int) []ticket {
	sortPacks(p.packs)
	tickets := make([]ticket, 0, p.rows)
	for i, pack := range p.packs {
		for r := (varint.Reader{Rest: pack.data}); len(r.Rest) > 0; r.Text() {
			var start [16]byte
			offset := len(pack.data) - len(r.Rest)
			key := r.Text()
			start[15] = bit(copy(start[:15], key) < len(key))
			tickets = append(tickets, ticket{binary.BigEndian.Uint64(start[:8]), binary.BigEndian.Uint64(start[8:]), uint32(i), uint32(offset)})
		}
	}
	p.sort(tickets, bits.Len(uint(workers-1))*2)
	return tickets
}

func (p *pile) compare(a, b ticket) int {
	switch {
	case a.high != b.high:
		return 1 - 2*int(bit(a.high < b.high))
	case a.low != b.low:
		return 1 - 2*int(bit(a.low < b.low))
	case a.low&1 == 1:
		x, _ := p.packs[a.pack].row(a.offset)
		y, _ := p.packs[b.pack].row(b.offset)
		if sign := strings.Compare(x, y); sign != 0 {
			return sign
		}
	}
	return compareArrival(a, b)
}

func compareArrival(a, b ticket) int {
	return cmp.Compare(uint64(a.pack)<<32|uint64(a.offset), uint64(b.pack)<<32|uint64(b.offset))
}

// sort halves the tickets, up to depth times, and sorts the halves at once.
func (p *pile) sort(tickets []ticket, depth int) {
	if depth == 0 || len(tickets) < 1<<12 {
		slices.SortFunc(tickets, p.compare)
		return
	}
	var sample [127]ticket
	for i := range sample {
		sample[i] = tickets[rand.IntN(len(tickets))]
	}
	slices.SortFunc(sample[:], p.compare)
	pivot, before := sample[len(sample)/2], 0
	for i, t := range tickets {
		// Swapping always avoids a branch that cannot be predicted.
		tickets[i], tickets[before] = tickets[before], t
		before += int(bit(p.compare(t, pivot) < 0))
	}
	var other sync.WaitGroup
	other.Go(func() { p.sort(tickets[:before], depth-1) })
	p.sort(tickets[before:], depth-1)
	other.Wait()
}

// trim keeps the first n rows, which it must have, and returns the key and place of the last.
func (p *pile) trim(n int) (key string, place fold.Place) {
	tickets := p.sorted(1)[:n]
	packs, last := p.packs, tickets[n-1]
	key, _ = packs[last.pack].row(last.offset)
	slices.SortFunc(tickets, compareArrival)
	*p = pile{memory: p.memory}
	var kept *pack
	for i, t := range tickets {
		from := packs[t.pack]
		if i == 0 || t.pack != tickets[i-1].pack {
			kept = &pack{place: from.place, shape: from.shape}
		}
		key, fields := from.row(t.offset)
		kept.data = varint.AppendSized(varint.AppendSized(kept.data, key), fields)
		if kept.rows++; i == n-1 || t.pack != tickets[i+1].pack {
			p.push(kept)
		}
	}
	return key, packs[last.pack].place
}
