package fold

import (
	"cmp"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// choices keep one value for each group, at first null.
type choices struct {
	spots   []spot
	data    []byte
	encoded []byte
}

// A spot is a group's room in data.
type spot struct {
	at         int
	used, room uint32
}

func (c *choices) Grow(n int) { c.spots = keys.Grown(c.spots, n) }
func (c *choices) Size() int  { return cap(c.spots)*unchecked.SizeOf[spot]() + cap(c.data) }

func (c *choices) has(group uint32) bool { return c.spots[group].used > 0 }

func (c *choices) Result(group uint32) record.Value {
	s := c.spots[group]
	r := varint.Reader{Rest: c.data[s.at:][:s.used]}
	return record.ReadValue(&r) // null if there is nothing to read
}

func (c *choices) set(group uint32, v record.Value) {
	c.encoded = v.AppendStored(c.encoded[:0])
	s, size := &c.spots[group], uint32(len(c.encoded))
	if size > s.room {
		// Doubling keeps the room that a group has left behind below what it has.
		s.at, s.room = len(c.data), max(size, 2*s.room)
		c.data = keys.Room(c.data, int(s.room))[:s.at+int(s.room)]
	}
	s.used = size
	copy(c.data[s.at:], c.encoded)
}

func (c *choices) Append(dst []byte, group uint32, _ bool) []byte {
	return c.Result(group).AppendStored(dst)
}

func (c *choices) Read(r *varint.Reader, group uint32) {
	if v := record.ReadValue(r); !v.IsNull() {
		c.set(group, v)
	}
}

// extremes are min or max.
type extremes struct {
	choices
	better int // the sign of comparing a better value to a worse one
}

func (e *extremes) Add(groups []uint32, values []record.Value, _ Place) {
	for i, group := range groups {
		e.offer(group, values[i])
	}
}

func (e *extremes) offer(group uint32, v record.Value) {
	if v.IsNull() {
		return
	}
	if e.has(group) {
		best := e.choices.Result(group)
		sign := record.CompareRanked(v, best)
		if sign == 0 {
			sign = compareForms(v, best)
		}
		if sign != e.better {
			return
		}
	}
	e.set(group, v)
}

// compareForms orders equal values, such as 1.0 and 1.00, so that none wins by coming first.
func compareForms(a, b record.Value) int {
	return cmp.Or(strings.Compare(a.Text(), b.Text()), cmp.Compare(keys.TypeOf(a), keys.TypeOf(b)))
}

func (e *extremes) Merge(groups []uint32, other States, theirs []uint32) {
	from := &other.(*extremes).choices
	for i, group := range groups {
		e.offer(group, from.Result(theirs[i]))
	}
}

func (e *extremes) Result(group uint32) record.Value { return e.choices.Result(group).Unranked() }

// ends are first or last.
type ends struct {
	choices
	better int // the sign of comparing a better place to a worse one
	places []Place
}

func (e *ends) Grow(n int) {
	e.choices.Grow(n)
	e.places = keys.Grown(e.places, n)
}

func (e *ends) Size() int { return e.choices.Size() + cap(e.places)*unchecked.SizeOf[Place]() }

func (e *ends) Add(groups []uint32, values []record.Value, at Place) {
	for i, group := range groups {
		if !values[i].IsEmpty() && (e.better > 0 || !e.has(group)) {
			e.set(group, values[i])
			e.places[group] = at
		}
		at.Row++
	}
}

func (e *ends) Merge(groups []uint32, other States, theirs []uint32) {
	from := other.(*ends)
	for i, group := range groups {
		if at := from.places[theirs[i]]; from.has(theirs[i]) && (!e.has(group) || at.Compare(e.places[group]) == e.better) {
			e.set(group, from.Result(theirs[i]))
			e.places[group] = at
		}
	}
}
