package aggregate

import (
	"cmp"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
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

func (e *firstOrLast) Add(_ *record.Arena, groups []uint32, arguments []*record.Vector, at Position) {
	for i, group := range groups {
		if e.better > 0 || !e.has(group) {
			if value := arguments[0].At(i); !value.IsEmpty() {
				e.set(group, value)
				e.positions[group] = at
			}
		}
		at.Row++
	}
}

func (e *firstOrLast) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*firstOrLast)
	for i, group := range groups {
		if at := from.positions[otherIDs[i]]; from.has(otherIDs[i]) && (!e.has(group) || cmp.Or(at.Compare(e.positions[group]), 1) == e.better) {
			e.set(group, from.Result(otherIDs[i]))
			e.positions[group] = at
		}
	}
}
