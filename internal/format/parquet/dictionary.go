package parquet

import (
	"math/bits"
	"math/rand/v2"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// A dictionary gives the distinct values of a leaf codes from 0, in their order of appearance.
type dictionary struct {
	texts keys.Table
	words []int64  // by code
	slots []uint32 // an open-addressing index of words: a code plus 1, or 0
}

// wordSeed is random, so that crafted input cannot cause collisions. No result depends on it.
var wordSeed = rand.Uint64()

func (d *dictionary) len() int { return d.texts.Len() + len(d.words) }

func (d *dictionary) reset() {
	d.texts.Reset()
	d.words, d.slots = d.words[:0], d.slots[:0]
}

// add returns the code of each value, and the indexes of those that were new.
func (d *dictionary) add(a *record.Arena, values scalars) (codes, added []uint32) {
	if values.texts != nil {
		return d.texts.Add(a, a.TextVector(values.texts))
	}
	codes, added = a.Rows.Take(len(values.words)), a.Rows.Take(len(values.words))[:0]
	d.reserve(len(d.words) + len(values.words))
	for i, word := range values.words {
		slot := d.find(word)
		if *slot == 0 {
			d.words, added = append(d.words, word), append(added, uint32(i))
			*slot = uint32(len(d.words))
		}
		codes[i] = *slot - 1
	}
	return codes, added
}

// find returns the slot that has a word, or in which it belongs.
func (d *dictionary) find(word int64) *uint32 {
	high, low := bits.Mul64(uint64(word)^wordSeed, 0x9e3779b97f4a7c15)
	for at := (high ^ low) * 0xbf58476d1ce4e5b9 >> 32; ; at++ {
		if slot := &d.slots[at&uint64(len(d.slots)-1)]; *slot == 0 || d.words[*slot-1] == word {
			return slot
		}
	}
}

// reserve makes room for n words in all. The index is sparse, so that few words collide.
func (d *dictionary) reserve(n int) {
	if 2*n <= len(d.slots) {
		return
	}
	size := 1 << bits.Len(uint(4*n))
	d.slots = hugepage.Grow(d.slots[:0], size)[:size]
	clear(d.slots)
	for code, word := range d.words {
		*d.find(word) = uint32(code + 1)
	}
}

// lookUp returns the values that have some codes.
func (d *dictionary) lookUp(a *record.Arena, codes []uint32) scalars {
	if d.texts.Len() == 0 {
		return scalars{words: record.Pick(&a.Ints, d.words, codes)}
	}
	texts := a.Texts.Take(len(codes))
	for i, code := range codes {
		texts[i] = d.texts.Key(code).Text()
	}
	return scalars{texts: texts}
}
