package aggregate

import (
	"cmp"
	"strings"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/steps/keys"
)

// extremes implements min and max.
type extremes struct {
	valueStore
	better int // -1 for min, 1 for max
}

func (e *extremes) Add(groups []uint32, values []record.Value, _ Position) {
	for i, group := range groups {
		e.offer(group, values[i])
	}
}

// offer keeps v if it is better than the group's current value.
func (e *extremes) offer(group uint32, v record.Value) {
	if v.IsNull() {
		return
	}
	if e.has(group) {
		best := e.valueStore.Result(group)
		sign := record.CompareSortValues(v, best)
		if sign == 0 {
			sign = compareForms(v, best)
		}
		if sign != e.better {
			return
		}
	}
	e.set(group, v)
}

// compareForms breaks ties between equal values, such as 1.0 and 1.00, so that the result
// does not depend on which came first.
func compareForms(a, b record.Value) int {
	return cmp.Or(strings.Compare(a.Text(), b.Text()), cmp.Compare(keys.TypeOf(a), keys.TypeOf(b)))
}

func (e *extremes) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := &other.(*extremes).valueStore
	for i, group := range groups {
		e.offer(group, from.Result(otherIDs[i]))
	}
}

func (e *extremes) Result(group uint32) record.Value { return e.valueStore.Result(group).Original() }
