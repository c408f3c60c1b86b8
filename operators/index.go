package operators

import (
	"hash/maphash"
	"math"
	"slices"

	"github.com/streamer/streamer/internal/base/hugepage"
)

// An index is an open-addressing hash table that gives each key a numeric id. Unlike
// a map, it allocates nothing for a key, grows without hashing its keys again, and can
// look up many keys at once.
type index[K comparable, V any] struct {
	entries slab[entry[K, V]]
	made    uint32   // how many ids have been given out
	free    []uint32 // ids to give out again
	len     int
	// A slot is 0 if it is empty. Otherwise its upper 32 bits are a hash, and its
	// lower 32 an id plus 1. Slots are nearly in order of hash.
	slots []uint64
	// detachKey, unless nil, copies the strings of each new key, so that it keeps no input alive.
	detachKey func(*K)
}

type entry[K comparable, V any] struct {
	key   K
	value V
	hash  uint32

	// These are used by table: changed in this batch, changed since the last
	// barrier, and waiting to be released.
	touched, changed, removed bool
}

// A random seed keeps crafted input from making all keys collide. No result depends on it.
var seed = maphash.MakeSeed()

func hashOf[K comparable](key K) uint32 { return uint32(maphash.Comparable(seed, key)) }

func slotOf(hash, id uint32) uint64 { return uint64(hash)<<32 | uint64(id+1) }

// home is the first place in slots to try for a hash.
func home(hash uint32, slots []uint64) int { return int(uint64(hash) * uint64(len(slots)) >> 32) }

// add returns the entry of key, which it makes if there is none.
func (x *index[K, V]) add(key K, hash uint32) (id uint32, e *entry[K, V], isNew bool) {
	if 8*x.len >= 5*len(x.slots) {
		x.grow()
	}
	slots := x.slots
	at := home(hash, slots)
	for ; slots[at] != 0; at = (at + 1) & (len(slots) - 1) {
		if uint32(slots[at]>>32) == hash {
			id = uint32(slots[at]) - 1
			e = x.entries.at(id)
			if e.key == key {
				return id, e, false
			}
		}
	}
	if last := len(x.free) - 1; last >= 0 {
		id, x.free = x.free[last], x.free[:last]
	} else {
		id = x.made
		x.made++
	}
	x.len++
	slots[at] = slotOf(hash, id)
	e = x.entries.grownAt(id)
	e.key, e.hash = key, hash
	if x.detachKey != nil {
		x.detachKey(&e.key)
	}
	return id, e, true
}

// lookUp returns the entry of key, or nil.
func (x *index[K, V]) lookUp(key K, hash uint32) *entry[K, V] {
	if x.len == 0 {
		return nil
	}
	for at := home(hash, x.slots); x.slots[at] != 0; at = (at + 1) & (len(x.slots) - 1) {
		if uint32(x.slots[at]>>32) == hash {
			if e := x.entries.at(uint32(x.slots[at]) - 1); e.key == key {
				return e
			}
		}
	}
	return nil
}

func (x *index[K, V]) grow() {
	if x.len > math.MaxInt32 {
		panic("a step cannot hold more than two billion keys")
	}
	slots := make([]uint64, max(16, 2*len(x.slots)))
	hugepage.Advise(slots)
	for _, slot := range x.slots {
		if slot != 0 {
			at := home(uint32(slot>>32), slots)
			for slots[at] != 0 {
				at = (at + 1) & (len(slots) - 1)
			}
			slots[at] = slot
		}
	}
	x.slots = slots
}

// lookupGroup is how many keys are looked up together.
const lookupGroup = 64

// A place is where a key is in an index.
type place struct {
	id    uint32
	isNew bool
}

// addAll is add for many keys, whose places it appends. It is faster on an index that is larger than the cache.
func (x *index[K, V]) addAll(places []place, keys []K, hashes []uint32) []place {
	var guesses [lookupGroup]uint32
	for some := range slices.Chunk(keys, lookupGroup) {
		x.guess(some, hashes, &guesses)
		for i, key := range some {
			found := place{id: guesses[i] - 1}
			if guesses[i] == 0 {
				found.id, _, found.isNew = x.add(key, hashes[i])
			}
			places = append(places, found)
		}
		hashes = hashes[len(some):]
	}
	return places
}

// guess sets each of guesses to its key's id plus 1, or to 0 if it did not find
// the key. It may miss a key that shares its hash with another.
// It reads all slots, then all entries, then all keys, in loops whose branches can
// be predicted, so that their cache misses overlap.
func (x *index[K, V]) guess(keys []K, hashes []uint32, guesses *[lookupGroup]uint32) {
	clear(guesses[:])
	if x.len == 0 {
		return
	}
	slots := x.slots
	var first [lookupGroup]uint64
	for i := range keys {
		first[i] = slots[home(hashes[i], slots)]
	}
	likely := make([]int, 0, lookupGroup)
	for i := range keys {
		slot, at := first[i], home(hashes[i], slots)
		for slot != 0 && uint32(slot>>32) != hashes[i] {
			at = (at + 1) & (len(slots) - 1)
			slot = slots[at]
		}
		if slot != 0 {
			guesses[i], likely = uint32(slot), append(likely, i)
		}
	}
	var found [lookupGroup]K
	for _, i := range likely {
		found[i] = x.entries.at(guesses[i] - 1).key
	}
	for _, i := range likely {
		if found[i] != keys[i] {
			guesses[i] = 0
		}
	}
}

// unlink keeps an entry from being found. It stays in place until it is released.
func (x *index[K, V]) unlink(id uint32) {
	slots, mask, hash := x.slots, len(x.slots)-1, x.entries.at(id).hash
	gap := home(hash, slots)
	for slots[gap] != slotOf(hash, id) {
		gap = (gap + 1) & mask
	}
	// A search stops at an empty slot, so any later slot whose search passes the gap moves into it.
	for at := (gap + 1) & mask; slots[at] != 0; at = (at + 1) & mask {
		if (at-home(uint32(slots[at]>>32), slots))&mask >= (at-gap)&mask {
			slots[gap], gap = slots[at], at
		}
	}
	slots[gap] = 0
	x.len--
}

// release lets the id of an unlinked entry be given out again.
func (x *index[K, V]) release(id uint32) {
	*x.entries.at(id) = entry[K, V]{}
	x.free = append(x.free, id)
}

// reset removes all entries, and keeps their memory.
func (x *index[K, V]) reset() {
	clear(x.slots)
	for _, chunk := range x.entries {
		clear(chunk)
	}
	x.made, x.free, x.len = 0, nil, 0
}

// A slab is a list that grows without moving its elements.
type slab[T any] [][]T

const chunkLen = 512

func (s slab[T]) at(i uint32) *T { return &s[i/chunkLen][i%chunkLen] }

// grownAt is like at, but first grows the slab if i lies past its end.
func (s *slab[T]) grownAt(i uint32) *T {
	for int(i/chunkLen) >= len(*s) {
		*s = append(*s, make([]T, chunkLen))
	}
	return s.at(i)
}
