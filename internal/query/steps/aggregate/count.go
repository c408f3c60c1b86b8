package aggregate

import (
	"encoding/binary"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// counts implements count.
type counts []int64

func (c *counts) Grow(n int)                       { *c = keys.GrowLen(*c, n) }
func (c *counts) Size() int                        { return cap(*c) * 8 }
func (c *counts) Result(group uint32) record.Value { return record.NewInt((*c)[group]) }

func (c *counts) Add(groups []uint32, values []record.Value, _ Position) {
	counts := *c
	if values == nil {
		for _, group := range groups {
			counts[group]++
		}
		return
	}
	for i, group := range groups {
		if !values[i].IsEmpty() {
			counts[group]++
		}
	}
}

func (c *counts) Merge(groups []uint32, other States, otherIDs []uint32) {
	to, from := *c, *other.(*counts)
	for i, group := range groups {
		to[group] += from[otherIDs[i]]
	}
}

func (c *counts) Append(dst []byte, group uint32, _ bool) []byte {
	return binary.AppendVarint(dst, (*c)[group])
}

func (c *counts) Read(r *varint.Reader, group uint32) { (*c)[group] = r.Int() }
