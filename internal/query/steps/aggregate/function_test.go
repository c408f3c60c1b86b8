package aggregate

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestExpressionsKnowEveryFunction(t *testing.T) {
	if !slices.Equal(Names(), expr.Aggregates) {
		t.Errorf("the functions are %q, but expressions know %q", Names(), expr.Aggregates)
	}
}

// reduce applies a function to values in some parts, which it merges after saving and restoring each.
func reduce(name string, fraction float64, values []record.Value, parts int) float64 {
	states := func() States {
		s := Functions[name].New(fraction)
		s.Grow(1)
		return s
	}
	all := states()
	for some := range slices.Chunk(values, len(values)/parts+1) {
		var a record.Arena
		part, restored := states(), states()
		part.Add(&a, make([]uint32, len(some)), []*record.Vector{a.Unbox(some)}, Position{})
		restored.Read(&varint.Reader{Rest: part.Append(nil, 0, true)}, 0)
		all.Merge([]uint32{0}, restored, []uint32{0})
	}
	return all.Result(0).Float()
}

func TestApproximatePercentilesAreWithinOnePercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, count := range []int{1, 2, 10, 50_000} {
		for _, sign := range []float64{1, -1} {
			values := make([]record.Value, count)
			for i := range values {
				values[i] = record.NewFloat(sign * math.Floor(math.Exp(random.NormFloat64()*3)))
			}
			for _, fraction := range []float64{0, 0.1, 0.5, 0.95, 1} {
				got, want := reduce("approx_percentile", fraction, values, 3), reduce("percentile", fraction, values, 2)
				if math.Abs(got-want) > math.Abs(want)/100 {
					t.Errorf("percentile %v of %d numbers is %v, want about %v", fraction, count, got, want)
				}
				expect.Equal(t, got, reduce("approx_percentile", fraction, values, 1))
			}
		}
	}
}

func TestApproximateDistinctCountsAreWithinTwoPercent(t *testing.T) {
	for _, count := range []int{1, 40, 3000, 30_000, 150_000} {
		values := make([]record.Value, 2*count)
		for i := range values {
			values[i] = record.NewInt(int64(i % count))
		}
		got := reduce("approx_count_distinct", 0, values, 5)
		if math.Abs(got-float64(count)) > float64(count)/50 {
			t.Errorf("%d values were counted as %v", count, got)
		}
		expect.Equal(t, got, reduce("approx_count_distinct", 0, values, 1))
	}
}
