// Package keys is the hash table behind group-by, distinct and lookup. It gives each
// distinct key a consecutive id. Its memory holds no pointers, so the garbage collector
// need not scan it.
package keys

import (
	"encoding/binary"
	"math/bits"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// Missing is the id that Find returns for a key that is not in the table.
const Missing = ^uint32(0)

// sparseSlots is the size up to which an index stays in a core's cache.
const sparseSlots = 32 << 10

// A Table numbers keys from 0, in the order in which they are added. Two values are the
// same key if they have the same Canonical text. The zero Table is empty.
type Table struct {
	entries []entry // by id
	long    []byte  // the keys that are too long for an entry, each after its length
	// slots is an open-addressing hash index. A slot is 0 if empty, or else an id plus 1. The
	// high bits, which no id needs, hold a tag from the hash.
	slots []uint32
}

// Len returns the number of keys.
func (t *Table) Len() int { return len(t.entries) }

// Size returns the bytes that the table takes.
func (t *Table) Size() int { return cap(t.entries)*len(entry{}) + cap(t.long) + len(t.slots)*4 }

// Reset removes all keys, and keeps the memory.
func (t *Table) Reset() { t.entries, t.long, t.slots = t.entries[:0], t.long[:0], t.slots[:0] }

// Key returns a key as its canonical text, or null. It stays valid as long as the table.
func (t *Table) Key(id uint32) record.Value {
	switch e := &t.entries[id]; e[inline] {
	case nullMark:
		return record.Value{}
	case longMark:
		_, high := e.words()
		return record.NewText(t.longKey(high), 0)
	default:
		return record.NewText(unchecked.String(e[:e[inline]]), 0)
	}
}

func (t *Table) longKey(high uint64) string {
	at := high << 8 >> 8
	return unchecked.String(t.long[at+4:][:binary.LittleEndian.Uint32(t.long[at:])])
}

// Add adds the keys that are new. It returns the id of each value, and the indexes of
// the values that it inserted.
func (t *Table) Add(a *record.Arena, v *record.Vector) (ids, inserted []uint32) {
	texts := CanonicalTexts(a, v)
	ids, inserted = a.Rows.Take(len(texts)), a.Rows.Take(len(texts))[:0]
	var g probeBatch
	for from := 0; from < len(texts); from += batchSize {
		some := texts[from:min(from+batchSize, len(texts))]
		t.Reserve(len(t.entries) + len(some))
		g.load(some, v, from, t.slots)
		for _, i := range t.tryFirstSlots(&g, ids[from:][:len(some)]) {
			id, slot := t.search(&g.probes[i], some[i])
			if id == Missing {
				id, inserted = t.insert(&g.probes[i], some[i], slot), append(inserted, uint32(from+int(i)))
			}
			ids[from+int(i)] = id
		}
	}
	a.Rows.Return(cap(inserted) - len(inserted))
	return ids, inserted
}

// AddOne is Add for a single value.
func (t *Table) AddOne(a *record.Arena, v record.Value) uint32 {
	t.Reserve(len(t.entries) + 1)
	text := Canonical(a, v)
	p := newProbe(text, v.IsEmpty())
	id, slot := t.search(&p, text)
	if id == Missing {
		return t.insert(&p, text, slot)
	}
	return id
}

// Find returns the id of each value, or Missing. It may be called concurrently.
func (t *Table) Find(a *record.Arena, v *record.Vector) []uint32 {
	ids := a.Rows.Take(v.Len)
	if len(t.entries) == 0 {
		record.Fill(ids, Missing)
		return ids
	}
	texts := CanonicalTexts(a, v)
	var g probeBatch
	for from := 0; from < len(texts); from += batchSize {
		some := texts[from:min(from+batchSize, len(texts))]
		g.load(some, v, from, t.slots)
		for _, i := range t.tryFirstSlots(&g, ids[from:][:len(some)]) {
			ids[from+int(i)], _ = t.search(&g.probes[i], some[i])
		}
	}
	return ids
}

// tryFirstSlots looks for each probe only in its first slot, where most keys are. It sets
// ids, and returns the indexes of the probes that need a full search. It does not branch
// on what it reads, so the cache misses of all probes overlap. t.entries must have
// capacity for at least one entry.
func (t *Table) tryFirstSlots(g *probeBatch, ids []uint32) (failed []uint8) {
	if simd.Vector && len(t.entries) > 0 {
		return g.failed[:tryVector(g, ids, t.slots, t.entries)]
	}
	slots, mask, count := t.slots, uint32(len(t.slots)-1), uint32(len(t.entries))
	for i := range ids {
		hash := g.probes[uint8(i)].hash
		ids[i] = slots[uint32(hash)&mask] ^ tag(hash, mask) - 1
	}
	entries, n := t.entries[:max(count, 1)], 0
	for i, id := range ids {
		p := &g.probes[uint8(i)]
		valid := uint32((int64(id) - int64(count)) >> 63) // all ones or none
		low, high := entries[id&valid].words()
		differs := (low ^ p.low) | (high ^ p.high) | uint64(^valid)
		g.failed[uint8(n)] = uint8(i)
		n += int((differs | -differs) >> 63)
	}
	return g.failed[:n]
}

// tag returns the bits of a hash that are stored in a slot beside the id.
func tag(hash uint64, mask uint32) uint32 { return uint32(hash>>32) &^ mask }

// search returns a key's id, or Missing and the slot where it belongs.
func (t *Table) search(p *probe, text string) (id, slot uint32) {
	mask := uint32(len(t.slots) - 1)
	slot = uint32(p.hash) & mask
	for ; t.slots[slot] != 0; slot = (slot + 1) & mask {
		id = t.slots[slot] ^ tag(p.hash, mask) - 1
		if id >= mask {
			continue
		}
		low, high := t.entries[id].words()
		if low == p.low && (high == p.high || high&p.high>>56 == longMark && t.longKey(high) == text) {
			return id, slot
		}
	}
	return Missing, slot
}

func (t *Table) insert(p *probe, text string, slot uint32) uint32 {
	id, high := uint32(len(t.entries)), p.high
	if high>>56 == longMark {
		high = longMark<<56 | uint64(len(t.long))
		t.long = append(binary.LittleEndian.AppendUint32(hugepage.Grow(t.long, 4+len(text)), uint32(len(text))), text...)
	}
	t.entries = t.entries[:id+1]
	binary.LittleEndian.PutUint64(t.entries[id][:8], p.low)
	binary.LittleEndian.PutUint64(t.entries[id][8:], high)
	t.slots[slot] = tag(p.hash, uint32(len(t.slots)-1)) | (id + 1)
	return id
}

// Reserve makes room for n keys in all.
func (t *Table) Reserve(n int) {
	t.entries = hugepage.Grow(t.entries, n-len(t.entries))
	// A small index is kept sparse, so that nearly every key is in its first slot.
	size := max(2*n, min(16*len(t.entries), sparseSlots))
	if size <= len(t.slots) {
		return
	}
	size = 1 << bits.Len(uint(size-1))
	if size <= cap(t.slots) {
		clear(t.slots[:size])
	}
	t.slots = hugepage.Grow(t.slots[:0], size+spareSlots)[:size]
	slots, mask := t.slots, uint32(len(t.slots)-1)
	var room [batchSize]candidate
	for from := 0; from < len(t.entries); from += batchSize {
		waiting := room[:min(batchSize, len(t.entries)-from)]
		for i := range waiting {
			waiting[i].hash = t.entries[from+i].hash()
		}
		prefetch(slots, waiting)
		for i, c := range waiting {
			slot := uint32(c.hash) & mask
			for slots[slot] != 0 {
				slot = (slot + 1) & mask
			}
			slots[slot] = tag(c.hash, mask) | uint32(from+i+1)
		}
	}
}
