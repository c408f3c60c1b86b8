package aggregate

import (
	"encoding/binary"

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
	ids, inserted := d.members.Add(&d.arena, d.values)
	d.previous = keys.GrowLen(d.previous, d.members.Len())
	for _, i := range inserted {
		s := &d.sets[d.groups[i]]
		d.previous[ids[i]], s.newest = s.newest, ids[i]
		s.count++
	}
	d.values, d.groups = d.values[:0], d.groups[:0]
	d.arena.Reset()
}

// newest visits the n members that were last added to a group.
func (d *distinctCounts) newest(group, n uint32, visit func(record.Value)) {
	for id := d.sets[group].newest; n > 0; id, n = d.previous[id], n-1 {
		_, value := keys.CutPrefix(d.members.Key(id))
		visit(value)
	}
}

func (d *distinctCounts) Add(groups []uint32, values []record.Value, _ Position) {
	for i, group := range groups {
		if !values[i].IsEmpty() {
			d.offer(group, values[i])
		}
	}
	d.flush()
}

func (d *distinctCounts) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*distinctCounts)
	for i, group := range groups {
		from.newest(otherIDs[i], from.sets[otherIDs[i]].count, func(v record.Value) { d.offer(group, v) })
	}
	d.flush()
}

func (d *distinctCounts) Append(dst []byte, group uint32, whole bool) []byte {
	s := &d.sets[group]
	if whole {
		s.saved = 0
	}
	dst = binary.AppendUvarint(dst, uint64(s.count-s.saved))
	d.newest(group, s.count-s.saved, func(v record.Value) { dst = varint.AppendSized(dst, v.Text()) })
	s.saved = s.count
	return dst
}

func (d *distinctCounts) Read(r *varint.Reader, group uint32) {
	for range r.Count() {
		d.offer(group, record.NewText(r.Text(), 0))
	}
	d.flush()
	d.sets[group].saved = d.sets[group].count
}
