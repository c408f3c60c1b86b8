package spill

import (
	"bytes"
	"slices"
	"sync"
)

// A search is the memory that Find works in.
type search struct {
	// order has the keys' ranks and indexes, in the order of a run. The next two follow it.
	order      []ref
	signatures []signature
	missing    []uint64

	settled []bool // by index
	spare   []ref
	room    []byte
	// tails has what newer runs append to a value that is yet to be found.
	tails map[int][]byte
}

var searches = sync.Pool{New: func() any { return &search{tails: map[int][]byte{}} }}

// Find calls found, in any order, with the index of each key that the table has. The value is
// valid only during the call.
func (t *Table) Find(section int64, keys [][]byte, found func(i int, value []byte)) error {
	if len(t.runs) == 0 || len(keys) == 0 || section < t.floor || t.err != nil {
		return t.err
	}
	s := searches.Get().(*search)
	defer searches.Put(s)
	s.reset(section, keys)
	for _, r := range slices.Backward(t.runs) {
		if r.entries == 0 || section < r.blocks[0].first.Section || section > r.last.Section {
			continue
		}
		if err := s.searchRun(r, section, keys, found); err != nil {
			return t.explain(err)
		}
	}
	for i, tail := range s.tails {
		found(i, tail)
	}
	return nil
}

// reset sorts the keys, so that each filter and each run is read from front to back, and no block twice.
func (s *search) reset(section int64, keys [][]byte) {
	n := len(keys)
	s.order, s.spare, s.settled = resized(s.order, n), resized(s.spare, n), resized(s.settled, n)
	s.signatures, s.missing = resized(s.signatures, n), resized(s.missing, n)
	clear(s.settled)
	clear(s.tails)
	for i, key := range keys {
		s.order[i] = ref{Hash(key), i}
	}
	radixSort(s.order, s.spare)
	eachTie(s.order, func(tied []ref) {
		slices.SortFunc(tied, func(x, y ref) int { return bytes.Compare(keys[x.at], keys[y.at]) })
	})
	for i, key := range s.order {
		s.signatures[i] = signatureOf(Place{section, key.number})
	}
}

func resized[T any](s []T, n int) []T { return slices.Grow(s[:0], n)[:n] }

// searchRun looks for the keys that pass a run's filter.
func (s *search) searchRun(r *run, section int64, keys [][]byte, found func(int, []byte)) error {
	r.filter.test(s.signatures, s.missing)
	c := cursor{run: r, room: s.room}
	for i, missing := range s.missing {
		if missing != 0 || s.settled[s.order[i].at] {
			continue
		}
		hit := s.order[i]
		at, key := Place{section, hit.number}, keys[hit.at]
		err := c.seek(at)
		for err == nil && !c.ended && c.Place == at && bytes.Compare(c.key(), key) < 0 {
			err = c.next()
		}
		if err != nil {
			return err
		}
		if !c.ended && c.Place == at && bytes.Equal(c.key(), key) {
			s.apply(hit.at, &c.entry, found)
		}
	}
	s.room = c.room
	return nil
}

// apply takes the next older entry of key i.
func (s *search) apply(i int, e *entry, found func(int, []byte)) {
	value := e.value()
	tail, hasTail := s.tails[i]
	if hasTail || e.operation == appends {
		s.tails[i] = slices.Concat(value, tail)
	} else if e.operation == replaces {
		found(i, value)
	}
	s.settled[i] = e.operation != appends
}

// Get returns a copy of one key's value.
func (t *Table) Get(section int64, key []byte) (value []byte, ok bool, err error) {
	err = t.Find(section, [][]byte{key}, func(_ int, found []byte) { value, ok = bytes.Clone(found), true })
	return value, ok, err
}
