package aggregate

import (
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/testutil/expect"
)

func TestAVarianceIsTheNearestFloatToTheExactOne(t *testing.T) {
	for seed := range uint64(2000) {
		var a record.Arena
		random := rand.New(rand.NewPCG(seed, 0))
		terms, kinds := make([]record.Value, 2+random.IntN(6)), 1+random.IntN(4)
		sum, squares := new(big.Rat), new(big.Rat)
		for i := range terms {
			terms[i] = []record.Value{
				record.NewDecimal(random.Int64N(1<<random.IntN(28))-9, random.IntN(4)), record.NewDecimal(-random.Int64(), random.IntN(19)),
				record.NewFloat(random.NormFloat64()), a.FromJSON("123456789012345678901234567890.5"),
			}[random.IntN(kinds)]
			sum, squares = sum.Add(sum, terms[i].Rat()), squares.Add(squares, new(big.Rat).Mul(terms[i].Rat(), terms[i].Rat()))
		}
		n := int64(len(terms))
		squares.Sub(squares, sum.Mul(sum.Mul(sum, sum), big.NewRat(1, n)))
		want, _ := squares.Mul(squares, big.NewRat(1, n-1)).Float64()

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
