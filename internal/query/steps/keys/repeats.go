package keys

import (
	"math/bits"
	"slices"
	"sync"
)

// A Run is the keys of a table with the ids From up to To.
type Run struct {
	*Table
	From, To uint32
}

// A Ref names a key by the index of its run, and its id.
type Ref struct{ Run, ID uint32 }

// A Repeat is a key that an earlier run has too.
type Repeat struct{ First, Again Ref }

// Repeats finds them on several cores, each of which takes the keys of some hashes.
func Repeats(runs []Run, cores int) []Repeat {
	starts := make([]uint32, len(runs)+1)
	for i, run := range runs {
		starts[i+1] = starts[i] + run.To - run.From
	}
	found := make([][]Repeat, cores)
	var all sync.WaitGroup
	for core := range cores {
		all.Go(func() { found[core] = (&shard{runs: runs, starts: starts}).repeats(uint64(core), uint64(cores)) })
	}
	all.Wait()
	return slices.Concat(found...)
}

// A shard numbers the keys of all runs from 0, and indexes some as a Table does.
type shard struct {
	runs   []Run
	starts []uint32 // the number of each run's first key, then the count
	slots  []uint32
	mask   uint32 // the bits of a slot that hold a number
	found  []Repeat
}

func (s *shard) repeats(own, shards uint64) []Repeat {
	count := s.starts[len(s.runs)]
	// A small shard may get all keys. A large one gets very nearly its share.
	s.slots = make([]uint32, 1<<bits.Len64(uint64(count)*3/2/shards+4096))
	preferHugePages(s.slots)
	s.mask = 1<<bits.Len32(count) - 1
	var waiting [stride]candidate
	n := 0
	for i, run := range s.runs {
		for id := run.From; id < run.To; id++ {
			hash := run.entries[id].hash()
			waiting[uint8(n)] = candidate{hash: hash, Ref: Ref{uint32(i), id}}
			if uint64(uint16(hash>>32))*shards>>16 == own {
				n++
			}
			if n == stride {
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
	readAhead(slots, candidates)
	for _, c := range candidates {
		at, run := uint32(c.hash)&last, &s.runs[c.Run]
		for ; slots[at] != 0; at = (at + 1) & last {
			if earlier := slots[at] ^ tag(c.hash, s.mask) - 1; earlier < s.mask {
				if first := s.ref(earlier); s.runs[first.Run].Key(first.ID) == run.Key(c.ID) {
					s.found = append(s.found, Repeat{first, c.Ref})
					break
				}
			}
		}
		if slots[at] == 0 {
			slots[at] = tag(c.hash, s.mask) | (s.starts[c.Run] + c.ID - run.From + 1)
		}
	}
}

func (s *shard) ref(number uint32) Ref {
	after, _ := slices.BinarySearch(s.starts, number+1)
	return Ref{uint32(after - 1), s.runs[after-1].From + number - s.starts[after-1]}
}
