// Package keys numbers the distinct keys of records, in memory that holds no
// pointers and so costs the collector nothing.
package keys

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"
	"slices"
	"unsafe"

	"github.com/streamer/streamer/internal/record"
)

// Missing is the id of a key that a table lacks.
const Missing = ^uint32(0)

const (
	inline = 15 // the longest key that lies in its entry
	// The last byte of an entry is the length of an inline key, or one of these.
	nullMark = 0xfe
	longMark = 0xff

	// stride is how many keys are looked up together, so that their cache misses overlap.
	stride = 128
	// cachedSlots is the size up to which a table is likely to be in the cache.
	cachedSlots = 1 << 18
)

// An entry is a key padded with zeros, or the hash of a long key and its offset.
type entry [16]byte

func (e *entry) words() (low, high uint64) {
	return binary.LittleEndian.Uint64(e[:8]), binary.LittleEndian.Uint64(e[8:])
}

// A probe is a key on its way into a table.
type probe struct{ low, high, hash uint64 }

// Random seeds keep input from choosing its collisions. No result depends on them.
var (
	lowSeed, highSeed = rand.Uint64(), rand.Uint64()
	longSeed          = maphash.MakeSeed()
)

func mix(low, high uint64) uint64 {
	if high>>56 == longMark {
		return low
	}
	x, y := bits.Mul64(low^lowSeed, high^highSeed)
	x, y = bits.Mul64(x^y, 0x9e3779b97f4a7c15)
	return x ^ y
}

// A Table numbers keys from 0, in the order in which they are added. Two values
// are the same key if they have the same Spelling. The zero Table is empty.
type Table struct {
	entries []entry
	long    []byte
	// A slot is 0, or an id plus 1. The bits that no id needs hold some of the hash.
	slots []uint32
}

// Len returns the number of keys.
func (t *Table) Len() int { return len(t.entries) }

// Size returns the bytes that the table takes.
func (t *Table) Size() int { return cap(t.entries)*len(entry{}) + cap(t.long) + len(t.slots)*4 }

// Key returns a key's spelling as text, or null. It stays valid as long as the table.
func (t *Table) Key(id uint32) record.Value {
	switch e := &t.entries[id]; e[inline] {
	case nullMark:
		return record.Value{}
	case longMark:
		_, high := e.words()
		return record.NewText(t.longKey(high), 0)
	default:
		return record.NewText(record.String(e[:e[inline]]), 0)
	}
}

func (t *Table) longKey(high uint64) string {
	at := high << 8 >> 8
	return record.String(t.long[at+4:][:binary.LittleEndian.Uint32(t.long[at:])])
}

// Add returns the id of each value, and the indexes of the values that were new.
func (t *Table) Add(a *record.Arena, values []record.Value) (ids, fresh []uint32) {
	ids, fresh = a.Rows.Take(len(values)), a.Rows.Take(len(values))[:0]
	var probes [stride]probe
	for from := 0; from < len(values); from += stride {
		some := values[from:min(from+stride, len(values))]
		t.Reserve(len(t.entries) + len(some))
		t.prepare(a, some, &probes)
		slots, mask, found := t.slots, uint32(len(t.slots)-1), ids[from:]
		for i := range some {
			// Most keys are short, known, and in the first slot that is tried.
			p := &probes[i]
			if id := slots[uint32(p.hash)&mask] ^ tag(p.hash, mask) - 1; uint(id) < uint(len(t.entries)) {
				if low, high := t.entries[id].words(); low == p.low && high == p.high {
					found[i] = id
					continue
				}
			}
			id, slot := t.search(a, p, &some[i])
			if id == Missing {
				id, fresh = t.insert(a, p, &some[i], slot), append(fresh, uint32(from+i))
			}
			found[i] = id
		}
	}
	a.Rows.Return(cap(fresh) - len(fresh))
	return ids, fresh
}

// AddOne returns the id of one value.
func (t *Table) AddOne(a *record.Arena, v record.Value) uint32 {
	t.Reserve(len(t.entries) + 1)
	p := newProbe(a, v)
	id, slot := t.search(a, &p, &v)
	if id == Missing {
		return t.insert(a, &p, &v, slot)
	}
	return id
}

// Find returns the id of each value, or Missing. It may be called concurrently.
func (t *Table) Find(a *record.Arena, values []record.Value) []uint32 {
	ids := a.Rows.Take(len(values))
	var probes [stride]probe
	for from := 0; from < len(values); from += stride {
		some := values[from:min(from+stride, len(values))]
		t.prepare(a, some, &probes)
		for i := range some {
			if ids[from+i] = Missing; len(t.entries) > 0 {
				ids[from+i], _ = t.search(a, &probes[i], &some[i])
			}
		}
	}
	return ids
}

func tag(hash uint64, mask uint32) uint32 { return uint32(hash>>32) &^ mask }

// masks keep the first n bytes of an entry.
var masks = func() (masks [inline + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// prepare reads a short key as 16 bytes and masks off the rest, because branches
// on its length cannot be predicted. Like the runtime's own hash, it does so only
// within a page, where the read cannot fault.
//
//go:norace
//go:nocheckptr
func (t *Table) prepare(a *record.Arena, values []record.Value, probes *[stride]probe) {
	const page = 4096
	for i := range values {
		text, p := values[i].Text(), &probes[i]
		data := unsafe.Pointer(unsafe.StringData(text))
		if !values[i].IsText() || uint(len(text)-1) >= inline || uintptr(data)%page > page-unsafe.Sizeof(entry{}) {
			*p = newProbe(a, values[i])
			continue
		}
		words := *(*entry)(data)
		low, high := words.words()
		mask := &masks[len(text)&inline]
		low, high = low&mask[0], high&mask[1]|uint64(len(text))<<56
		*p = probe{low, high, mix(low, high)}
	}
	if len(t.slots) > cachedSlots {
		t.touch(probes[:len(values)])
	}
}

// touch brings the probes' slots and entries into the cache, many at a time.
//
//go:noinline
func (t *Table) touch(probes []probe) (sum uint32) {
	mask := uint32(len(t.slots) - 1)
	for i := range probes {
		sum += t.slots[uint32(probes[i].hash)&mask]
	}
	for i := range probes {
		hash := probes[i].hash
		if id := t.slots[uint32(hash)&mask] ^ tag(hash, mask) - 1; uint(id) < uint(len(t.entries)) {
			sum += uint32(t.entries[id][0])
		}
	}
	return sum
}

func newProbe(a *record.Arena, v record.Value) probe {
	var e entry
	switch text := Spelling(a, v); {
	case v.IsEmpty():
		e[inline] = nullMark
	case len(text) > inline:
		// No entry has this offset, so only search can find the key.
		hash := maphash.String(longSeed, text)
		return probe{hash, ^uint64(0), hash}
	default:
		e[inline] = byte(copy(e[:], text))
	}
	low, high := e.words()
	return probe{low, high, mix(low, high)}
}

// search returns a key's id, or Missing and the slot where it belongs.
func (t *Table) search(a *record.Arena, p *probe, v *record.Value) (id, slot uint32) {
	mask := uint32(len(t.slots) - 1)
	for slot = uint32(p.hash) & mask; t.slots[slot] != 0; slot = (slot + 1) & mask {
		if id = t.slots[slot] ^ tag(p.hash, mask) - 1; id >= mask {
			continue
		}
		low, high := t.entries[id].words()
		if low == p.low && (high == p.high || high&p.high>>56 == longMark && t.longKey(high) == Spelling(a, *v)) {
			return id, slot
		}
	}
	return Missing, slot
}

func (t *Table) insert(a *record.Arena, p *probe, v *record.Value, slot uint32) uint32 {
	id, high := uint32(len(t.entries)), p.high
	if high>>56 == longMark {
		text := Spelling(a, *v)
		high = longMark<<56 | uint64(len(t.long))
		t.long = append(binary.LittleEndian.AppendUint32(Room(t.long, 4+len(text)), uint32(len(text))), text...)
	}
	t.entries = t.entries[:id+1]
	binary.LittleEndian.PutUint64(t.entries[id][:8], p.low)
	binary.LittleEndian.PutUint64(t.entries[id][8:], high)
	t.slots[slot] = tag(p.hash, uint32(len(t.slots)-1)) | (id + 1)
	return id
}

// Reserve makes room for n keys in all.
func (t *Table) Reserve(n int) {
	if t.entries = Room(t.entries, n-len(t.entries)); 2*n <= len(t.slots) {
		return
	}
	t.slots = make([]uint32, 1<<bits.Len(uint(2*n-1)))
	mask := uint32(len(t.slots) - 1)
	for id := range t.entries {
		hash := mix(t.entries[id].words())
		slot := uint32(hash) & mask
		for t.slots[slot] != 0 {
			slot = (slot + 1) & mask
		}
		t.slots[slot] = tag(hash, mask) | uint32(id+1)
	}
}

// Room is slices.Grow, except that it doubles even a large slice, which append
// would copy four times as often.
func Room[T any](s []T, more int) []T {
	if more <= cap(s)-len(s) {
		return s
	}
	return slices.Grow(s, max(more, len(s)))
}

// Grown returns s with at least n elements. The new ones are zero unless s was once longer.
func Grown[T any](s []T, n int) []T { return Room(s, n-len(s))[:max(n, len(s))] }
