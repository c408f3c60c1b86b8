package keys

import (
	"encoding/binary"
	"hash/maphash"
	"math/bits"
	"math/rand/v2"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

const (
	inline = 15 // the longest key that is stored in its entry
	// The last byte of an entry is the length of an inline key, or one of these.
	nullMark = 0xfe
	longMark = 0xff

	// batchSize is how many keys are looked up together. It is small enough for a byte to
	// index them.
	batchSize = 256
	// spareSlots follow the last slot of an index in memory, since the vector kernel reads four at once.
	spareSlots = 3
	mixFactor  = 0x9e3779b97f4a7c15
)

// An entry is how a table stores a key. A short key is stored inline, padded with zeros.
// For a long key it holds the hash and the key's offset in Table.long.
type entry [16]byte

func (e *entry) words() (low, high uint64) {
	return binary.LittleEndian.Uint64(e[:8]), binary.LittleEndian.Uint64(e[8:])
}

// A probe is a key that is being looked up: the two words of its entry, and its hash.
type probe struct{ low, high, hash uint64 }

// A probeBatch is the probes that are looked up together.
type probeBatch struct {
	probes [batchSize]probe
	failed [batchSize]uint8
}

// A candidate is an existing key that is being inserted into a new index.
type candidate struct {
	hash uint64
	Ref
	held uint32 // the content of its first slot, stored so that the load is not optimised away
}

// prefetch loads each candidate's first slot into the cache. It does not branch on what it
// reads, so the cache misses overlap.
func prefetch(slots []uint32, candidates []candidate) {
	for i := range candidates {
		candidates[i].held = slots[uint32(candidates[i].hash)&uint32(len(slots)-1)]
	}
}

// The seeds are random, so that crafted input cannot cause collisions. No result depends on them.
var (
	lowSeed, highSeed = rand.Uint64(), rand.Uint64()
	longSeed          = maphash.MakeSeed()
)

func (e *entry) hash() uint64 {
	low, high := e.words()
	if e[inline] == longMark {
		return low
	}
	return mix(low, high)
}

func mix(low, high uint64) uint64 {
	x, y := bits.Mul64(low^lowSeed, high^highSeed)
	x, y = bits.Mul64(x^y, mixFactor)
	return x ^ y
}

// masks[n] keeps the first n bytes of an entry's two words.
var masks = func() (masks [inline + 1][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{1<<(8*n) - 1, 1<<(8*max(n-8, 0)) - 1}
	}
	return masks
}()

// load makes a probe of each text. The texts are those of v from a given row on, and slots the
// index in which they will be looked up.
func (g *probeBatch) load(texts []string, v *record.Vector, from int, slots []uint32) {
	for _, i := range g.loadShort(texts, slots) {
		g.probes[i] = newProbe(texts[i], texts[i] == "" && v.At(from+int(i)).IsEmpty())
	}
}

// loadShort returns the indexes of the texts that it leaves to newProbe. It reads a short key as 16
// bytes and masks off the excess, because the processor could not predict branches on its length.
func (g *probeBatch) loadShort(texts []string, slots []uint32) []uint8 {
	if simd.Vector {
		return g.failed[:loadVector(g, texts, slots)]
	}
	failed := g.failed[:0]
	for i, text := range texts {
		if uint(len(text)-1) >= inline || !unchecked.CanPeek16(text) {
			failed = append(failed, uint8(i))
			continue
		}
		words := entry(unchecked.Peek16(text))
		low, high := words.words()
		mask := &masks[len(text)&inline]
		low, high = low&mask[0], high&mask[1]|uint64(len(text))<<56
		g.probes[uint8(i)] = probe{low, high, mix(low, high)}
	}
	return failed
}

func newProbe(text string, null bool) probe {
	var e entry
	switch {
	case null:
		e[inline] = nullMark
	case len(text) > inline:
		// No entry has this offset, so the fast path fails and search compares the full key.
		hash := maphash.String(longSeed, text)
		return probe{hash, ^uint64(0), hash}
	default:
		e[inline] = byte(copy(e[:], text))
	}
	low, high := e.words()
	return probe{low, high, mix(low, high)}
}
