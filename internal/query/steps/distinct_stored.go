package steps

import (
	"cmp"
	"encoding/binary"

	"golang.org/x/sync/errgroup"

	"github.com/streamer/streamer/internal/query/keys"
)

// journalKeys is the most keys that a Distinct step saves in its journal, which a restart has to load.
const journalKeys = 2 << 20

// Once its keys have outgrown memory or the journal, a Distinct step keeps them in a spill.Table, and
// its own table is a cache. If keys expire, a value is when the key's record was passed on, and the
// sections are stretches of time, so that expired keys go without being read.

func (s *seenKeys) section(passed int64) int64 {
	if s.within == 0 {
		return 0
	}
	return passed / s.within
}

func (s *seenKeys) store(id uint32) {
	if s.within == 0 {
		s.stored.Put(0, keys.Bytes(s.table.Key(id)), nil)
		return
	}
	var room [binary.MaxVarintLen64]byte
	s.stored.Put(s.section(s.passed[id]), keys.Bytes(s.table.Key(id)), binary.AppendVarint(room[:0], s.passed[id]))
}

// recall looks on disk for the keys from some id on, which are new to the cache. It returns for each
// when its record was last passed on, which is 1 if keys do not expire, or 0 if it has not been.
func (s *seenKeys) recall(first int) (passed []int64, err error) {
	s.wanted = s.wanted[:0]
	for id := first; id < s.table.Len(); id++ {
		s.wanted = append(s.wanted, keys.Bytes(s.table.Key(uint32(id))))
	}
	s.recalled = keys.GrowLen(s.recalled[:0], len(s.wanted))
	clear(s.recalled)
	// The other workers wait for their turn at this step, so their cores are free.
	const worthACore = 2048
	n := len(s.wanted)
	cores := max(min(s.stage.Pipeline().Options().Workers, n/worthACore), 1)
	var others errgroup.Group
	for core := 1; core < cores; core++ {
		others.Go(func() error { return s.recallSome(n*core/cores, n*(core+1)/cores) })
	}
	return s.recalled, cmp.Or(s.recallSome(0, n/cores), others.Wait())
}

func (s *seenKeys) recallSome(from, to int) (err error) {
	for section := s.section(s.now - s.within); section <= s.section(s.now) && err == nil; section++ {
		err = s.stored.Find(section, s.wanted[from:to], func(i int, value []byte) {
			at, _ := binary.Varint(value)
			s.recalled[from+i] = max(at, 1)
		})
	}
	return err
}

// makeRoom declares the step's memory, and moves keys to disk if it has too many.
func (s *seenKeys) makeRoom() error {
	s.memory.Set(s.table.Size() + cap(s.passed)*8)
	crowded := s.memory.Crowded()
	if !s.spilled && (crowded || s.table.Len() > journalKeys && s.stage.Pipeline().Durable()) {
		for id := range uint32(s.table.Len()) {
			s.store(id)
		}
		s.spilled, s.staleJournal = true, true
	}
	switch {
	case crowded:
		// It has just doubled, so the cache is emptied well before it has this many keys again.
		s.table, s.passed, s.cacheKeys = keys.Table{}, nil, s.table.Len()/4*3
		s.memory.Set(0)
	case s.cacheKeys > 0 && s.table.Len() >= s.cacheKeys:
		s.table.Reset()
		s.table.Reserve(s.cacheKeys)
		s.passed = s.passed[:0]
	default:
		return s.stored.Err()
	}
	s.incomplete = true
	return s.stored.Flush()
}
