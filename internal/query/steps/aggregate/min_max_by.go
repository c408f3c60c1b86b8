package aggregate

import (
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// extremesBy implements min_by and max_by. Of rows with equal ranks, the first is kept.
type extremesBy struct {
	better        int // -1 for min_by, 1 for max_by
	values, ranks valueStore
	positions     []Position
}

func (e *extremesBy) Grow(n int) {
	e.values.Grow(n)
	e.ranks.Grow(n)
	e.positions = keys.GrowLen(e.positions, n)
}

func (e *extremesBy) Size() int {
	return e.values.Size() + e.ranks.Size() + cap(e.positions)*unchecked.SizeOf[Position]()
}

func (e *extremesBy) Add(_ *record.Arena, groups []uint32, arguments []*record.Vector, at Position) {
	for i, group := range groups {
		if rank := arguments[1].At(i); e.improves(group, rank, at) {
			e.set(group, arguments[0].At(i), rank, at)
		}
		at.Row++
	}
}

func (e *extremesBy) improves(group uint32, rank record.Value, at Position) bool {
	if rank.IsNull() || !e.ranks.has(group) {
		return !rank.IsNull()
	}
	sign := record.CompareSortValues(rank, e.ranks.Result(group))
	return sign == e.better || sign == 0 && at.Compare(e.positions[group]) < 0
}

func (e *extremesBy) set(group uint32, value, rank record.Value, at Position) {
	e.values.set(group, value)
	e.ranks.set(group, rank)
	e.positions[group] = at
}

func (e *extremesBy) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*extremesBy)
	for i, group := range groups {
		id := otherIDs[i]
		if rank := from.ranks.Result(id); e.improves(group, rank, from.positions[id]) {
			e.set(group, from.values.Result(id), rank, from.positions[id])
		}
	}
}

func (e *extremesBy) Result(group uint32) record.Value {
	if value := e.values.Result(group); !value.IsNull() {
		return value
	}
	return record.Value{} // not Absent, which would leave the field out
}

func (e *extremesBy) Append(dst []byte, group uint32, _ bool) []byte {
	return e.ranks.Result(group).AppendStored(e.values.Result(group).AppendStored(dst))
}

func (e *extremesBy) Read(r *varint.Reader, group uint32) {
	if value, rank := record.ReadValue(r), record.ReadValue(r); !rank.IsNull() {
		e.set(group, value, rank, Position{})
	}
}
