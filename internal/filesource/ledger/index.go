package ledger

import (
	"cmp"
	"encoding/binary"
	"iter"
	"slices"
	"strings"
	"sync"

	"github.com/google/btree"
)

const treeDegree = 32

// A slot holds an entry in its stored form. It is kept small, because there may be millions.
type slot struct {
	data    string // the key, then the stored entry
	keySize uint16
	// upToDate says that the file has nothing to read, and has not been seen to change.
	upToDate bool
	dormant  bool   // see Ledger.MarkDormant
	seen     uint32 // the number of the last listing that found the file
}

func (s *slot) key() string   { return s.data[:s.keySize] }
func (s *slot) value() string { return s.data[s.keySize:] }

func (s *slot) number(at int) uint64 { return binary.LittleEndian.Uint64([]byte(s.value()[at : at+8])) }

// lastNames returns the last names in a key's path, or all of it.
func lastNames(key string, names int) string {
	path := PathOf(key)
	start := len(path)
	for ; names > 0 && start >= 0; names-- {
		start = strings.LastIndexByte(path[:start], '/')
	}
	return path[start+1:]
}

// An idSlot keeps a slot's ID beside the pointer, which saves a cache miss in each comparison.
type idSlot struct {
	id uint64
	*slot
}

func compareKeys(a, b *slot) int { return strings.Compare(a.key(), b.key()) }

func compareIDs(a, b idSlot) int {
	if a.id != b.id {
		return cmp.Compare(a.id, b.id)
	}
	return compareKeys(a.slot, b.slot)
}

// An index finds slots by key, by ID and by how their paths end.
type index struct {
	byKey     *btree.BTreeG[*slot]
	byID      *btree.BTreeG[idSlot]
	byEnding  map[int]*btree.BTreeG[*slot] // by the number of names; each is made when it is needed
	searchKey slot                         // reused by every search, to save an allocation
}

// newIndex is given slots in key order.
func newIndex(slots []*slot) index {
	var (
		x    = index{byEnding: map[int]*btree.BTreeG[*slot]{}}
		both sync.WaitGroup
	)
	both.Go(func() { x.byKey = newTree(slots, func(a, b *slot) bool { return a.key() < b.key() }) })
	ids := make([]idSlot, 0, len(slots))
	for _, s := range slots {
		if id := s.number(idAt); id != 0 {
			ids = append(ids, idSlot{id, s})
		}
	}
	slices.SortFunc(ids, compareIDs)
	x.byID = newTree(ids, func(a, b idSlot) bool { return compareIDs(a, b) < 0 })
	both.Wait()
	return x
}

// newTree inserts in two passes, because a tree that is filled in order has half-empty nodes.
func newTree[T any](items []T, less func(a, b T) bool) *btree.BTreeG[T] {
	tree := btree.NewG(treeDegree, less)
	for pass := range 2 {
		for i := pass; i < len(items); i += 2 {
			tree.ReplaceOrInsert(items[i])
		}
	}
	return tree
}

func (x *index) probe(key string) *slot {
	x.searchKey = slot{data: key, keySize: uint16(len(key))}
	return &x.searchKey
}

func (x *index) find(key string) *slot {
	s, _ := x.byKey.Get(x.probe(key))
	return s
}

// add returns the slot that had the same key, if any.
func (x *index) add(s *slot) (replaced *slot) {
	replaced, _ = x.byKey.ReplaceOrInsert(s)
	if replaced != nil {
		x.byID.Delete(idSlot{replaced.number(idAt), replaced})
	}
	if id := s.number(idAt); id != 0 {
		x.byID.ReplaceOrInsert(idSlot{id, s})
	}
	for _, tree := range x.byEnding {
		tree.ReplaceOrInsert(s)
	}
	return replaced
}

func (x *index) drop(s *slot) {
	x.byKey.Delete(s)
	x.byID.Delete(idSlot{s.number(idAt), s})
	for _, tree := range x.byEnding {
		tree.Delete(s)
	}
}

// withPrefix yields the slots whose keys start with prefix.
func (x *index) withPrefix(prefix string) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		x.byKey.AscendGreaterOrEqual(x.probe(prefix), func(s *slot) bool { return strings.HasPrefix(s.key(), prefix) && yield(s) })
	}
}

func (x *index) withID(id uint64) iter.Seq[*slot] {
	return func(yield func(*slot) bool) {
		x.byID.AscendGreaterOrEqual(idSlot{id, x.probe("")}, func(s idSlot) bool { return s.id == id && yield(s.slot) })
	}
}

// endingIn yields the slots of the files in and below a folder whose paths have an ending.
func (x *index) endingIn(end, folder string) iter.Seq[*slot] {
	names := strings.Count(end, "/") + 1
	if x.byEnding[names] == nil {
		x.byEnding[names] = newTree(slices.Collect(x.withPrefix("")), func(a, b *slot) bool {
			return cmp.Or(strings.Compare(lastNames(a.key(), names), lastNames(b.key(), names)), compareKeys(a, b)) < 0
		})
	}
	const lowestName = "\x01"
	return func(yield func(*slot) bool) {
		x.byEnding[names].AscendGreaterOrEqual(x.probe(folder+"/"+lowestName+"/"+end), func(s *slot) bool {
			return lastNames(s.key(), names) == end && strings.HasPrefix(s.key(), folder+"/") && yield(s)
		})
	}
}
