package aggregate

import (
	"encoding/binary"
	"math"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// Earliest and Latest are min and max for a Time vector without misfits, in groups that are not
// empty. They give the bounds of a session.
var (
	Earliest = Function{New: copyOf(timeBounds{sign: -1}), Type: sameType}
	Latest   = Function{New: copyOf(timeBounds{sign: 1}), Type: sameType}
)

// timeBounds holds each group's greatest time after multiplying by sign. It is offset so that the
// zero of a new group is less than any.
type timeBounds struct {
	sign    int64
	byGroup []uint64
}

const timeOffset = math.MaxInt64 / 2

func (b *timeBounds) Grow(n int) { b.byGroup = keys.GrowLen(b.byGroup, n) }
func (b *timeBounds) Size() int  { return cap(b.byGroup) * 8 }

func (b *timeBounds) Result(group uint32) record.Value {
	return record.NewTime((int64(b.byGroup[group]) - timeOffset) * b.sign)
}

func (b *timeBounds) Add(_ *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	for i, micros := range arguments[0].Ints[:len(groups)] {
		b.byGroup[groups[i]] = max(b.byGroup[groups[i]], uint64(micros*b.sign+timeOffset))
	}
}

func (b *timeBounds) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*timeBounds).byGroup
	for i, group := range groups {
		b.byGroup[group] = max(b.byGroup[group], from[otherIDs[i]])
	}
}

func (b *timeBounds) Append(dst []byte, group uint32, _ bool) []byte {
	return binary.AppendVarint(dst, int64(b.byGroup[group])-timeOffset)
}

func (b *timeBounds) Read(r *varint.Reader, group uint32) {
	b.byGroup[group] = uint64(r.Int() + timeOffset)
}
