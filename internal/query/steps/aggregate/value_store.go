package aggregate

import (
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// A valueStore keeps one value per group, in memory without pointers. A group's value is
// null until it is set.
type valueStore struct {
	slots   []slot
	data    []byte
	encoded []byte
	touched byte // keeps the compiler from dropping what prefetch reads
}

// A slot is the space in data that belongs to one group.
type slot struct {
	at             int
	used, capacity uint32
}

func (c *valueStore) Grow(n int) { c.slots = keys.GrowLen(c.slots, n) }
func (c *valueStore) Size() int  { return cap(c.slots)*unchecked.SizeOf[slot]() + cap(c.data) }

func (c *valueStore) has(group uint32) bool { return c.slots[group].used > 0 }

func (c *valueStore) Result(group uint32) record.Value {
	s := c.slots[group]
	r := varint.Reader{Rest: c.data[s.at:][:s.used]}
	return record.ReadValue(&r) // null if there is nothing to read
}

// prefetch loads the values of some groups into the cache. It does not branch on what it reads, so
// the cache misses overlap.
func (c *valueStore) prefetch(groups []uint32) {
	if len(c.data) < 256<<10 {
		return
	}
	var touched byte
	for _, group := range groups {
		touched += c.data[c.slots[min(int(group), len(c.slots)-1)].at]
	}
	c.touched = touched
}

func (c *valueStore) set(group uint32, v record.Value) {
	c.encoded = v.AppendStored(c.encoded[:0])
	s, size := &c.slots[group], uint32(len(c.encoded))
	if size > s.capacity {
		// The old space is abandoned. Doubling keeps that waste smaller than the new space.
		s.at, s.capacity = len(c.data), max(size, 2*s.capacity)
		c.data = hugepage.Grow(c.data, int(s.capacity))[:s.at+int(s.capacity)]
	}
	s.used = size
	copy(c.data[s.at:], c.encoded)
}

func (c *valueStore) Append(dst []byte, group uint32, _ bool) []byte {
	return c.Result(group).AppendStored(dst)
}

func (c *valueStore) Read(r *varint.Reader, group uint32) {
	if v := record.ReadValue(r); !v.IsNull() {
		c.set(group, v)
	}
}
