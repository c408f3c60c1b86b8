// Under purego, the standard library's maphash allocates for each key.

//go:build !purego

package operators_test

import (
	"testing"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/testutil/expect"
	op "github.com/streamer/streamer/operators"
)

func TestNothingIsAllocatedPerItem(t *testing.T) {
	const count = 1_000_000
	items := upTo(count)
	half := func(n int) int { return n / 2 }
	keyOf := func(result op.Keyed[int, int]) int { return result.Key }
	for name, step := range map[string]func(flow.Stream[int]) flow.Stream[int]{
		"no state":    flow.Stream[int].Branch,
		"Distinct":    func(in flow.Stream[int]) flow.Stream[int] { return op.DistinctBy(in, half) },
		"ReduceByKey": func(in flow.Stream[int]) flow.Stream[int] { return op.Map(op.ReduceByKey(in, half, sum), keyOf) },
	} {
		allocations := testing.AllocsPerRun(1, func() {
			_, err := sumWithOperators(step(op.FromSlice(flow.New(flow.Options{Workers: 3}), items)))
			expect.NoError(t, err)
		})
		if allocations > 5000 {
			t.Errorf("%s: %v allocations for a million items", name, allocations)
		}
	}
}
