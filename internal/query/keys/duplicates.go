package keys

import (
	"math/bits"
	"slices"
	"sync"

	"github.com/streamer/streamer/internal/base/hugepage"
)

// A Range is the keys of a table whose ids are at least From and less than To.
type Range struct {
	*Table
	From, To uint32
}

// A Ref identifies a key by the index of its range and its id.
type Ref struct{ Range, ID uint32 }

// A Duplicate is a key that occurs in an earlier range too.
type Duplicate struct{ First, Again Ref }

// Duplicates finds the keys that occur in more than one range. It divides the keys among
// the cores by their hashes.
func Duplicates(ranges []Range, cores int) []Duplicate {
	starts := make([]uint32, len(ranges)+1)
	for i, keys := range ranges {
		starts[i+1] = starts[i] + keys.To - keys.From
	}
	nearRange := make([]uint32, 0, starts[len(ranges)]/numberStep+1)
	for i := range ranges {
		for uint32(len(nearRange))*numberStep < starts[i+1] {
			nearRange = append(nearRange, uint32(i))
		}
	}
	found := make([][]Duplicate, cores)
	var all sync.WaitGroup
	for core := range cores {
		all.Go(func() {
			found[core] = (&shard{ranges: ranges, starts: starts, nearRange: nearRange}).findDuplicates(uint64(core), uint64(cores))
		})
	}
	all.Wait()
	return slices.Concat(found...)
}

// A shard finds the duplicates among the keys with certain hashes. It numbers the keys of
// all ranges from 0, and indexes its own ones as a Table does.
type shard struct {
	ranges []Range
	starts []uint32 // the number of each range's first key, followed by the total
	// nearRange has the range of every numberStep-th key.
	nearRange []uint32
	slots     []uint32
	mask      uint32 // the bits of a slot that hold a number
	found     []Duplicate
}

const numberStep = 64

func (s *shard) findDuplicates(own, shards uint64) []Duplicate {
	count := s.starts[len(s.ranges)]
	// With few keys, one shard may get them all. With many, each gets nearly an equal part.
	s.slots = make([]uint32, 1<<bits.Len64(uint64(count)*3/2/shards+4096))
	hugepage.Advise(s.slots)
	s.mask = 1<<bits.Len32(count) - 1
	var waiting [batchSize]candidate
	n := 0
	for i, keys := range s.ranges {
		for id := keys.From; id < keys.To; id++ {
			hash := keys.entries[id].hash()
			waiting[uint8(n)] = candidate{hash: hash, Ref: Ref{uint32(i), id}}
			if uint64(uint16(hash>>32))*shards>>16 == own {
				n++
			}
			if n == batchSize {
				s.add(waiting[:])
				n = 0
			}
		}
	}
	s.add(waiting[:n])
	return s.found
}

func (s *shard) add(candidates []candidate) {
	slots, last := s.slots, uint32(len(s.slots)-1)
	prefetch(slots, candidates)
	for i := range candidates { // and then the keys that those slots point to
		if c := &candidates[i]; c.held^tag(c.hash, s.mask)-1 < s.starts[len(s.ranges)] {
			first := s.ref(c.held ^ tag(c.hash, s.mask) - 1)
			c.held = uint32(s.ranges[first.Range].entries[first.ID][0])
		}
	}
	for _, c := range candidates {
		at, keys := uint32(c.hash)&last, &s.ranges[c.Range]
		for ; slots[at] != 0; at = (at + 1) & last {
			if earlier := slots[at] ^ tag(c.hash, s.mask) - 1; earlier < s.mask {
				if first := s.ref(earlier); s.ranges[first.Range].sameKey(first.ID, keys.Table, c.ID) {
					s.found = append(hugepage.Grow(s.found, 1), Duplicate{first, c.Ref})
					break
				}
			}
		}
		if slots[at] == 0 {
			slots[at] = tag(c.hash, s.mask) | (s.starts[c.Range] + c.ID - keys.From + 1)
		}
	}
}

func (s *shard) ref(number uint32) Ref {
	i := s.nearRange[number/numberStep]
	for s.starts[i+1] <= number {
		i++
	}
	return Ref{i, s.ranges[i].From + number - s.starts[i]}
}

func (t *Table) sameKey(id uint32, other *Table, otherID uint32) bool {
	if t.entries[id][inline] == longMark {
		return t.Key(id) == other.Key(otherID)
	}
	return t.entries[id] == other.entries[otherID]
}
