package steps

import (
	"math"
	"slices"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// rankBlockBytes is the size of the blocks that a rankTable fills itself.
const rankBlockBytes = 1 << 20

// A rankTable holds the first n rows of each key, in order. Apart from the list of blocks, its
// memory has no pointers.
type rankTable struct {
	n     int
	keys  keys.Table
	lists []rankList // by the id of their key
	// bounds has, by id, the prefix of a full list's last row, and otherwise the greatest prefix.
	bounds []uint64
	// rows has each list in a stretch of its own. A list that outgrows that moves to the end.
	rows   []rankedRow
	blocks []*packedBlock
	// bytes and packed are the size and the rows of the blocks. held of those are in a list.
	bytes, packed, held int

	// serials counts the keys that there have been, also those on disk.
	serials uint64
	// changed are the keys that differ from what is on disk.
	changed []uint32

	// tracks says that the rest is kept up to date, and remembers that earlier is too.
	tracks, remembers bool
	// due are the keys that are yet to be emitted, and earlier has the rows that they had before.
	due     []uint32
	earlier map[uint32][]rankedRow
	// written counts, for each place of each key, how often it has been emitted. It is kept only if
	// results are numbered.
	written map[uint32][]uint32
}

type rankList struct {
	at, length, room uint32
	// due is the first rank that is yet to be emitted, or 0.
	due uint32
	// serial is the place of the key among all keys by their first records, from 1.
	serial uint64
	// logged counts the updates and rows in the key's log on disk.
	logged  uint32
	changed bool
}

type rankedRow struct {
	// prefix is the start of the order key, so that most comparisons need not read the row.
	prefix        uint64
	block, offset uint32
	// unsaved says that the key's log lacks the row.
	unsaved bool
}

func (t *rankTable) size() int {
	const mapEntry = 64
	rows := cap(t.rows) + len(t.earlier)*min(t.n, t.held/max(len(t.lists), 1)+1)
	return t.keys.Size() + cap(t.lists)*unchecked.SizeOf[rankList]() + rows*unchecked.SizeOf[rankedRow]() + t.bytes +
		cap(t.bounds)*8 + (cap(t.changed)+cap(t.due))*4 + (len(t.earlier)+len(t.written))*mapEntry
}

// growLists gives each new key an empty list.
func (t *rankTable) growLists() {
	known := len(t.lists)
	t.lists, t.bounds = keys.GrowLen(t.lists, t.keys.Len()), keys.GrowLen(t.bounds, t.keys.Len())
	record.Fill(t.bounds[known:], math.MaxUint64)
}

func (t *rankTable) idsFrom(first int) []uint32 {
	ids := make([]uint32, len(t.lists)-first)
	for i := range ids {
		ids[i] = uint32(first + i)
	}
	return ids
}

func (t *rankTable) rowsOf(id uint32) []rankedRow {
	l := &t.lists[id]
	return t.rows[l.at : l.at+l.length]
}

func rankedRowAt(block *packedBlock, offset uint32) rankedRow {
	order, _ := block.row(offset)
	return rankedRow{prefix: record.HeadOf(order), offset: offset}
}

func (t *rankTable) orderOf(row *rankedRow) string {
	order, _ := t.blocks[row.block].row(row.offset)
	return order
}

// admits reports whether a row with an order key would now be among the first of its key.
func (t *rankTable) admits(id uint32, order string) bool {
	rows := t.rowsOf(id)
	return len(rows) < t.n || order < t.orderOf(&rows[len(rows)-1])
}

// insertAll offers each row of a block to its key. The rows of one key must be next to each other, in order.
func (t *rankTable) insertAll(block *packedBlock, ids []uint32, rows []rankedRow) {
	t.blocks, t.bytes, t.packed = append(t.blocks, block), t.bytes+len(block.data), t.packed+block.rows
	for from, to := 0, 0; from < len(rows); from = to {
		id := ids[from]
		for ; to < len(rows) && ids[to] == id; to++ {
			rows[to].block, rows[to].unsaved = uint32(len(t.blocks)-1), true
		}
		if place := t.placeOf(t.rowsOf(id), &rows[from]); place < t.n {
			t.track(id, place)
			t.merge(id, place, rows[from:to])
		}
	}
}

// placeOf returns the number of sorted rows that come before a row which was read after them.
func (t *rankTable) placeOf(rows []rankedRow, row *rankedRow) (place int) {
	for end := len(rows); place < end; {
		middle := (place + end) / 2
		if other := &rows[middle]; row.prefix < other.prefix || row.prefix == other.prefix && t.orderOf(row) < t.orderOf(other) {
			end = middle
		} else {
			place = middle + 1
		}
	}
	return place
}

// merge inserts sorted rows into a key's list. The first of them belongs at a given place. It works
// from the end, so that each row of a long list moves only once.
func (t *rankTable) merge(id uint32, first int, added []rankedRow) {
	end := int(t.lists[id].length)
	rows := t.lengthen(id, min(end+len(added), t.n))
	for i, row := range slices.Backward(added) {
		place := first
		if i > 0 {
			place += t.placeOf(rows[first:end], &added[i])
		}
		if place+i < len(rows) {
			copy(rows[place+i+1:], rows[place:end])
			rows[place+i] = row
		}
		end = place
	}
	if len(rows) == t.n {
		t.bounds[id] = rows[t.n-1].prefix
	}
}

// lengthen gives a key's list a length, and returns its rows.
func (t *rankTable) lengthen(id uint32, length int) []rankedRow {
	l := &t.lists[id]
	if length > int(l.room) {
		at, room := len(t.rows), min(t.n, max(4*int(l.room), length))
		t.rows = keys.GrowLen(t.rows, at+room)
		copy(t.rows[at:], t.rowsOf(id))
		l.at, l.room = uint32(at), uint32(room)
	}
	t.held += length - int(l.length)
	l.length = uint32(length)
	return t.rowsOf(id)
}

func (t *rankTable) noteChange(id uint32) {
	if l := &t.lists[id]; !l.changed {
		l.changed, t.changed = true, append(t.changed, id)
	}
}

// track notes that a key is about to change from a place on.
func (t *rankTable) track(id uint32, place int) {
	t.noteChange(id)
	switch l, rank := &t.lists[id], uint32(place+1); {
	case !t.tracks:
	case l.due > 0:
		l.due = min(l.due, rank)
	default:
		l.due, t.due = rank, append(t.due, id)
		if t.remembers {
			setIfAny(&t.earlier, id, slices.Clone(t.rowsOf(id)))
		}
	}
}

func (t *rankTable) timesWritten(id uint32, place int) uint32 {
	if times := t.written[id]; place < len(times) {
		return times[place]
	}
	return 0
}

// clearDue notes that the due ranks have been emitted, and counts that if asked to.
func (t *rankTable) clearDue(count bool) {
	for _, id := range t.due {
		l := &t.lists[id]
		if count {
			times := keys.GrowLen(t.written[id], int(l.length))
			for i := l.due - 1; i < l.length; i++ {
				times[i]++
			}
			setIfAny(&t.written, id, times)
		}
		l.due = 0
		t.noteChange(id)
	}
	t.due, t.earlier = nil, nil
}

func setIfAny[T any](byID *map[uint32][]T, id uint32, list []T) {
	if len(list) == 0 {
		return
	}
	if *byID == nil {
		*byID = map[uint32][]T{}
	}
	(*byID)[id] = list
}

// compact copies the rows that are still held to new blocks, once most are not.
func (t *rankTable) compact() {
	const slack = 4 << 20
	if t.bytes < slack || t.packed < 3*t.held {
		return
	}
	old, open := t.blocks, map[*blockHeader]int{}
	t.blocks, t.bytes, t.packed = nil, 0, 0
	move := func(rows []rankedRow) {
		for i := range rows {
			from := old[rows[i].block]
			at, ok := open[from.header]
			if !ok || len(t.blocks[at].data) > rankBlockBytes {
				at, t.blocks = len(t.blocks), append(t.blocks, &packedBlock{header: from.header})
				open[from.header] = at
			}
			to, row := t.blocks[at], from.rowBytes(rows[i].offset)
			rows[i].block, rows[i].offset = uint32(at), uint32(len(to.data))
			to.data, to.rows = append(hugepage.Grow(to.data, len(row)), row...), to.rows+1
			t.bytes, t.packed = t.bytes+len(row), t.packed+1
		}
	}
	for id := range uint32(len(t.lists)) {
		move(t.rowsOf(id))
	}
	for _, rows := range t.earlier {
		move(rows)
	}
}
