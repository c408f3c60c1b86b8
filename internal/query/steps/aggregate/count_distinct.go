package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// distinctCounts implements count_distinct. One table holds the values of all groups, each
// prefixed by its group's id.
type distinctCounts struct {
	members keys.Table
	sets    []set
	// previous has, for each member, the one that was added to its group before it. This makes
	// a linked list of each group's members.
	previous []uint32

	// These buffer the values that flush will add, because hash lookups are faster in batches.
	arena  record.Arena
	values []record.Value
	groups []uint32
}

// A set is one group's members: the newest, their number, and how many are saved.
type set struct{ newest, count, saved uint32 }

// unsaved returns how many of the newest members must be saved, and counts those as saved.
func (s *set) unsaved(whole bool) uint32 {
	n := s.count
	if !whole {
		n -= s.saved
	}
	s.saved = s.count
	return n
}

func (d *distinctCounts) Grow(n int) { d.sets = keys.GrowLen(d.sets, n) }
func (d *distinctCounts) Size() int  { return d.members.Size() + cap(d.sets)*12 + cap(d.previous)*4 }

func (d *distinctCounts) Result(group uint32) record.Value {
	return record.NewInt(int64(d.sets[group].count))
}

func (d *distinctCounts) offer(group uint32, v record.Value) {
	const batchSize = 1024
	d.values, d.groups = append(d.values, keys.WithPrefix(&d.arena, int64(group), v)), append(d.groups, group)
	if len(d.values) == batchSize {
		d.flush()
	}
}

func (d *distinctCounts) flush() {
	d.insert(&d.arena, d.groups, d.arena.Boxed(d.values))
	d.values, d.groups = d.values[:0], d.groups[:0]
	d.arena.Reset()
}

// insert adds values that have their groups as prefixes.
func (d *distinctCounts) insert(a *record.Arena, groups []uint32, prefixed *record.Vector) {
	ids, inserted := d.members.AddVector(a, prefixed)
	d.previous = keys.GrowLen(d.previous, d.members.Len())
	for _, i := range inserted {
		s := &d.sets[groups[i]]
		d.previous[ids[i]], s.newest = s.newest, ids[i]
		s.count++
	}
}

// newest visits the n members that were last added to a group.
func (d *distinctCounts) newest(group, n uint32, visit func(record.Value)) {
	for id := d.sets[group].newest; n > 0; id, n = d.previous[id], n-1 {
		_, value := keys.CutPrefix(d.members.Key(id))
		visit(value)
	}
}

func (d *distinctCounts) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	groups, values := withoutEmpty(a, groups, arguments[0])
	d.insert(a, groups, keys.WithPrefixes(a, groups, values))
}

// withoutEmpty returns the rows that are not null or empty cells, and their groups.
func withoutEmpty(a *record.Arena, groups []uint32, v *record.Vector) ([]uint32, *record.Vector) {
	if !v.AnyMisfit(record.Value.IsEmpty) && (v.Kind != record.Cell || !slices.Contains(v.Texts, "")) {
		return groups, v
	}
	filled := slices.DeleteFunc(a.Sequence(v.Len), func(i uint32) bool { return v.At(int(i)).IsEmpty() })
	return record.Pick(&a.Rows, groups, filled), v.Pick(a, filled)
}

func (d *distinctCounts) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*distinctCounts)
	for i, group := range groups {
		from.newest(otherIDs[i], from.sets[otherIDs[i]].count, func(v record.Value) { d.offer(group, v) })
	}
	d.flush()
}

func (d *distinctCounts) Append(dst []byte, group uint32, whole bool) []byte {
	n := d.sets[group].unsaved(whole)
	dst = binary.AppendUvarint(dst, uint64(n))
	d.newest(group, n, func(v record.Value) { dst = varint.AppendSized(dst, v.Text()) })
	return dst
}

func (d *distinctCounts) Read(r *varint.Reader, group uint32) {
	for range r.Count() {
		d.offer(group, record.NewText(r.Text(), 0))
	}
	d.flush()
	d.sets[group].saved = d.sets[group].count
}
