package fold

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// distincts keep the values of all groups in one table, each within its group.
type distincts struct {
	members keys.Table
	sets    []set
	// previous links each member to the one that its group got before.
	previous []uint32

	// What is waiting to be added.
	arena  record.Arena
	values []record.Value
	groups []uint32
}

type set struct{ newest, count, saved uint32 }

func (d *distincts) Grow(n int) { d.sets = keys.Grown(d.sets, n) }
func (d *distincts) Size() int  { return d.members.Size() + cap(d.sets)*12 + cap(d.previous)*4 }

func (d *distincts) Result(group uint32) record.Value {
	return record.NewInt(int64(d.sets[group].count))
}

func (d *distincts) offer(group uint32, v record.Value) {
	const together = 1024
	d.values, d.groups = append(d.values, keys.Within(&d.arena, int64(group), v)), append(d.groups, group)
	if len(d.values) == together {
		d.flush()
	}
}

func (d *distincts) flush() {
	ids, fresh := d.members.Add(&d.arena, d.values)
	d.previous = keys.Grown(d.previous, d.members.Len())
	for _, i := range fresh {
		s := &d.sets[d.groups[i]]
		d.previous[ids[i]], s.newest = s.newest, ids[i]
		s.count++
	}
	d.values, d.groups = d.values[:0], d.groups[:0]
	d.arena.Reset()
}

// newest visits the last n members that a group got.
func (d *distincts) newest(group, n uint32, visit func(record.Value)) {
	for id := d.sets[group].newest; n > 0; id, n = d.previous[id], n-1 {
		_, value := keys.Cut(d.members.Key(id))
		visit(value)
	}
}

func (d *distincts) Add(groups []uint32, values []record.Value, _ Place) {
	for i, group := range groups {
		if !values[i].IsEmpty() {
			d.offer(group, values[i])
		}
	}
	d.flush()
}

func (d *distincts) Merge(groups []uint32, other States, theirs []uint32) {
	from := other.(*distincts)
	for i, group := range groups {
		from.newest(theirs[i], from.sets[theirs[i]].count, func(v record.Value) { d.offer(group, v) })
	}
	d.flush()
}

func (d *distincts) Append(dst []byte, group uint32, whole bool) []byte {
	s := &d.sets[group]
	if whole {
		s.saved = 0
	}
	dst = binary.AppendUvarint(dst, uint64(s.count-s.saved))
	d.newest(group, s.count-s.saved, func(v record.Value) { dst = varint.AppendSized(dst, v.Text()) })
	s.saved = s.count
	return dst
}

func (d *distincts) Read(r *varint.Reader, group uint32) {
	for range r.Count() {
		d.offer(group, record.NewText(r.Text(), 0))
	}
	d.flush()
	d.sets[group].saved = d.sets[group].count
}
