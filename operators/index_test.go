package operators

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestIndexEqualsAMap(t *testing.T) {
	for name, hash := range map[string]func(int) uint32{
		"spread": hashOf[int],
		// These collide, and their run of slots wraps round the end.
		"crowded": func(key int) uint32 { return math.MaxUint32 - uint32(key%7)<<24 },
	} {
		t.Run(name, func(t *testing.T) {
			const keys = 3 * chunkLen
			var x index[int, int]
			random, ids := rand.New(rand.NewPCG(1, 2)), map[int]uint32{}
			for range 20_000 {
				key := random.IntN(keys)
				want, known := ids[key]
				id, e, isNew := x.add(key, hash(key))
				expect.Equal(t, isNew, !known)
				ids[key] = id
				if isNew {
					expect.Equal(t, e.value, 0)
					e.value = -key
				} else {
					expect.Equal(t, id, want)
					expect.Equal(t, e.value, -key)
				}
				if random.IntN(3) == 0 {
					x.unlink(id)
					x.release(id)
					delete(ids, key)
				}
				expect.Equal(t, x.len, len(ids))
			}
			expect.Equal(t, x.made <= keys, true)
		})
	}
}

func TestLookingAheadTellsKeysOfOneHashApart(t *testing.T) {
	var x index[int, int]
	items, counts := make([]int, 10*lookupGroup+1), map[int]int{}
	var hashes []uint32
	for i := range items {
		items[i] = i * i % 101
		hashes = append(hashes, uint32(items[i]%3))
	}
	for i, at := range x.addAll(nil, items, hashes) {
		e := x.entries.at(at.id)
		expect.Equal(t, e.key, items[i])
		expect.Equal(t, e.value, counts[e.key])
		expect.Equal(t, at.isNew, e.value == 0)
		e.value++
		counts[e.key]++
	}
	expect.Equal(t, x.len, len(counts))
}

func TestIndexForgetsAKeyThatIsNotEqualToItself(t *testing.T) {
	var x index[float64, int]
	id, _, _ := x.add(math.NaN(), hashOf(math.NaN()))
	x.unlink(id)
	expect.Equal(t, x.slots, make([]uint64, len(x.slots)))
}
