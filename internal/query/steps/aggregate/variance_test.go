package aggregate

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func exactVariance(terms []record.Value) float64 {
	sum, squares, n := new(big.Rat), new(big.Rat), int64(len(terms))
	for _, term := range terms {
		sum.Add(sum, term.Rat())
		squares.Add(squares, new(big.Rat).Mul(term.Rat(), term.Rat()))
	}
	squares.Sub(squares, sum.Mul(sum.Mul(sum, sum), big.NewRat(1, n)))
	variance, _ := squares.Mul(squares, big.NewRat(1, n-1)).Float64()
	return variance
}

func TestAVarianceOfFloatsIsExactHoweverMuchCancels(t *testing.T) {
	const seeds = 5000
	quick := 0
	for seed := range uint64(seeds) {
		var a record.Arena
		random := rand.New(rand.NewPCG(seed, 0))
		mean := []float64{0, 1, -1e3, 1e9, 1e15, 1e-90, 1e120}[random.IntN(7)]
		terms, exponents := make([]record.Value, 2+random.IntN(20)), 1+random.IntN(2)*random.IntN(80)
		for i := range terms {
			terms[i] = record.NewFloat(mean + math.Ldexp(float64(random.IntN(9))*random.NormFloat64(), -random.IntN(exponents)))
		}
		var v variances
		v.Grow(1)
		v.Add(&a, make([]uint32, len(terms)), []*record.Vector{a.Unbox(terms)}, Position{})
		expect.Equal(t, v.Result(0).Float(), exactVariance(terms))
		_, ok := v.ofFloats(0)
		quick += record.Bit(ok)
	}
	if quick < seeds/4 {
		t.Errorf("only %d results took the quick way", quick)
	}
}

func TestAVarianceIsTheNearestFloatToTheExactOne(t *testing.T) {
	for seed := range uint64(2000) {
		var a record.Arena
		random := rand.New(rand.NewPCG(seed, 0))
		terms, kinds := make([]record.Value, 2+random.IntN(6)), 1+random.IntN(4)
		for i := range terms {
			terms[i] = []record.Value{
				record.NewDecimal(random.Int64N(1<<random.IntN(28))-9, random.IntN(4)), record.NewDecimal(-random.Int64(), random.IntN(19)),
				record.NewFloat(random.NormFloat64()), a.FromJSON("123456789012345678901234567890.5"),
			}[random.IntN(kinds)]
		}
		n, want := len(terms), exactVariance(terms)

		var first, second, restored variances
		for _, states := range []*variances{&first, &second, &restored} {
			states.Grow(1)
		}
		first.Add(&a, []uint32{0}, []*record.Vector{a.Unbox(terms[:1])}, Position{})
		second.Add(&a, make([]uint32, n-1), []*record.Vector{a.Unbox(terms[1:])}, Position{})
		restored.Read(&varint.Reader{Rest: first.Append(nil, 0, true)}, 0)
		first.Merge([]uint32{0}, &second, []uint32{0})
		restored.Read(&varint.Reader{Rest: first.Append(nil, 0, false)}, 0)
		expect.Equal(t, first.Result(0).Float(), want)
		expect.Equal(t, restored.Result(0).Float(), want)
	}
}
