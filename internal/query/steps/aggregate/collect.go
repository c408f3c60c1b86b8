package aggregate

import (
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// collections implements collect.
type collections struct {
	sets    []set
	members []member
	data    []byte // the values, as record.Value.AppendStored writes them
}

// A member is a collected value. Those of a group form a linked list, newest first.
type member struct {
	position Position
	at       int // in data
	previous uint32
}

func (c *collections) Grow(n int) { c.sets = keys.GrowLen(c.sets, n) }

func (c *collections) Size() int {
	return cap(c.sets)*unchecked.SizeOf[set]() + cap(c.members)*unchecked.SizeOf[member]() + cap(c.data)
}

func (c *collections) add(group uint32, v record.Value, at Position) {
	s := &c.sets[group]
	c.members = append(hugepage.Grow(c.members, 1), member{at, len(c.data), s.newest})
	c.data = v.AppendStored(hugepage.Grow(c.data, 64))
	s.newest, s.count = uint32(len(c.members)-1), s.count+1
}

func (c *collections) value(m member) record.Value {
	return record.ReadValue(&varint.Reader{Rest: c.data[m.at:]})
}

// newest returns the n members that were last added to a group, in reading order.
func (c *collections) newest(group, n uint32) []member {
	members, id := make([]member, n), c.sets[group].newest
	for i := range slices.Backward(members) {
		members[i] = c.members[id]
		id = members[i].previous
	}
	slices.SortStableFunc(members, func(a, b member) int { return a.position.Compare(b.position) })
	return members
}

func (c *collections) Add(_ *record.Arena, groups []uint32, arguments []*record.Vector, at Position) {
	for i, group := range groups {
		if value := arguments[0].At(i); !value.IsEmpty() {
			c.add(group, value, at)
		}
		at.Row++
	}
}

func (c *collections) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*collections)
	for i, group := range groups {
		for _, m := range from.newest(otherIDs[i], from.sets[otherIDs[i]].count) {
			c.add(group, from.value(m), m.position)
		}
	}
}

func (c *collections) Result(group uint32) record.Value {
	values := make([]record.Value, c.sets[group].count)
	for i, m := range c.newest(group, c.sets[group].count) {
		values[i] = c.value(m)
	}
	return record.NewList(values)
}

func (c *collections) Append(dst []byte, group uint32, whole bool) []byte {
	n := c.sets[group].unsaved(whole)
	dst = binary.AppendUvarint(dst, uint64(n))
	for _, m := range c.newest(group, n) {
		dst = c.value(m).AppendStored(dst)
	}
	return dst
}

func (c *collections) Read(r *varint.Reader, group uint32) {
	for range r.Count() {
		c.add(group, record.ReadValue(r), Position{})
	}
	c.sets[group].saved = c.sets[group].count
}
