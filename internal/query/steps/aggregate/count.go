package aggregate

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// counts implements count and count_if.
type counts struct {
	onlyTrue bool
	byGroup  []int64
}

func (c *counts) Grow(n int)                       { c.byGroup = keys.GrowLen(c.byGroup, n) }
func (c *counts) Size() int                        { return cap(c.byGroup) * 8 }
func (c *counts) Result(group uint32) record.Value { return record.NewInt(c.byGroup[group]) }

func (c *counts) results(a *record.Arena, groups []uint32) *record.Vector {
	v := a.NewVector(record.Decimal, len(groups))
	clear(v.Scales)
	for i, group := range groups {
		v.Ints[i] = c.byGroup[group]
	}
	return v
}

func (c *counts) Add(_ *record.Arena, groups []uint32, arguments []*record.Vector, _ Position) {
	counts := c.byGroup
	switch {
	case c.onlyTrue:
		for i, truth := range arguments[0].Bools {
			counts[groups[i]] += int64(record.Bit(truth))
		}
	case len(arguments) == 0 || arguments[0].Misfit == nil && arguments[0].Kind != record.Cell && arguments[0].Kind != record.Mixed:
		for _, group := range groups {
			counts[group]++
		}
	default:
		for i, group := range groups {
			counts[group] += int64(record.Bit(!arguments[0].At(i).IsEmpty()))
		}
	}
}

func (c *counts) Merge(groups []uint32, other States, otherIDs []uint32) {
	to, from := c.byGroup, other.(*counts).byGroup
	for i, group := range groups {
		to[group] += from[otherIDs[i]]
	}
}

func (c *counts) Append(dst []byte, group uint32, _ bool) []byte {
	return binary.AppendVarint(dst, c.byGroup[group])
}

func (c *counts) Read(r *varint.Reader, group uint32) { c.byGroup[group] = r.Int() }
