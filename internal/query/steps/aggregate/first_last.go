package aggregate

import (
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// firstOrLast implements first and last.
type firstOrLast struct {
	valueStore
	better    int // -1 for first, 1 for last
	positions []Position
}

func (e *firstOrLast) Grow(n int) {
	e.valueStore.Grow(n)
	e.positions = keys.GrowLen(e.positions, n)
}

func (e *firstOrLast) Size() int {
	return e.valueStore.Size() + cap(e.positions)*unchecked.SizeOf[Position]()
}

func (e *firstOrLast) Add(groups []uint32, values []record.Value, at Position) {
	for i, group := range groups {
		if !values[i].IsEmpty() && (e.better > 0 || !e.has(group)) {
			e.set(group, values[i])
			e.positions[group] = at
		}
		at.Row++
	}
}

func (e *firstOrLast) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*firstOrLast)
	for i, group := range groups {
		if at := from.positions[otherIDs[i]]; from.has(otherIDs[i]) && (!e.has(group) || at.Compare(e.positions[group]) == e.better) {
			e.set(group, from.Result(otherIDs[i]))
			e.positions[group] = at
		}
	}
}
