package aggregate

import (
	"math"
	"math/big"
	"math/bits"

	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
)

// variances implements variance and stddev, those of a sample. It keeps the exact sums of the
// terms and of their squares, so nothing cancels out and their order does not matter.
type variances struct {
	root           bool
	terms, squares sums
	// The squares of decimals soon pass 64 bits. Their digits are added as those of whole numbers,
	// in parts that floats hold exactly, and apart for each scale.
	digitSquares [maxScale + 1]sums
}

const maxScale = 18

func (v *variances) Grow(n int) {
	v.terms.Grow(n)
	v.squares.Grow(n)
}

func (v *variances) Size() int {
	size := v.terms.Size() + v.squares.Size()
	for scale := range v.digitSquares {
		size += v.digitSquares[scale].Size()
	}
	return size
}

// ofScale returns the sums for the decimals of one scale, with room for all groups.
func (v *variances) ofScale(scale int) *sums {
	v.digitSquares[scale].Grow(len(v.terms.totals))
	return &v.digitSquares[scale]
}

func (v *variances) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, at Position) {
	v.terms.Add(a, groups, arguments, at)
	for i, group := range groups {
		if term := arguments[0].At(i); !term.IsNull() {
			v.addSquare(group, term)
		}
	}
}

func (v *variances) addSquare(group uint32, term record.Value) {
	if term.Kind() == record.Decimal {
		digits := uint64(max(term.Digits(), -term.Digits()))
		high, low := bits.Mul64(digits, digits)
		to := v.ofScale(term.Scale())
		to.addFloat(group, float64(low&(1<<42-1)))
		to.addFloat(group, float64((high<<22|low>>42)&(1<<42-1))*0x1p42)
		to.addFloat(group, float64(high>>20)*0x1p84)
		return
	}
	switch size := math.Abs(term.Float()); {
	case term.Kind() == record.Float && size < 1e100 && size > 1e-100:
		square := float64(size * size)
		v.squares.addFloat(group, square)
		v.squares.addFloat(group, math.FMA(size, size, -square))
	case size != 0 || term.Kind() == record.Big:
		v.squares.addExcess(group, new(big.Rat).Mul(term.Rat(), term.Rat()), 0)
	}
}

func (v *variances) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*variances)
	v.terms.Merge(groups, &from.terms, otherIDs)
	v.squares.Merge(groups, &from.squares, otherIDs)
	for scale := range from.digitSquares {
		if from.digitSquares[scale].totals != nil {
			v.ofScale(scale).Merge(groups, from.ofScale(scale), otherIDs)
		}
	}
}

func (v *variances) sumOfSquares(group uint32) *big.Rat {
	total, _ := v.squares.exact(group)
	for scale := range v.digitSquares {
		if s := &v.digitSquares[scale]; int(group) < len(s.totals) && s.totals[group].hasFloat {
			sum, _ := s.exact(group)
			unit := big.NewRat(1, record.PowerOfTen(uint8(scale)))
			total.Add(total, sum.Mul(sum, unit.Mul(unit, unit)))
		}
	}
	return total
}

func (v *variances) Result(group uint32) record.Value {
	count := v.terms.totals[group].count
	if count < 2 {
		return record.Value{}
	}
	sum, _ := v.terms.exact(group)
	spread := v.sumOfSquares(group)
	spread.Sub(spread, sum.Mul(sum.Mul(sum, sum), big.NewRat(1, count)))
	variance, _ := spread.Mul(spread, big.NewRat(1, count-1)).Float64()
	if v.root {
		return record.NewFloat(math.Sqrt(variance))
	}
	return record.NewFloat(variance)
}

func (v *variances) Append(dst []byte, group uint32, whole bool) []byte {
	return varint.AppendSized(v.terms.Append(dst, group, whole), v.sumOfSquares(group).String())
}

func (v *variances) Read(r *varint.Reader, group uint32) {
	v.terms.Read(r, group)
	squares, ok := new(big.Rat).SetString(r.Text())
	if !ok {
		r.Fail()
		return
	}
	v.squares.totals[group] = total{} // only Read has set it so far
	v.squares.addExcess(group, squares, 0)
}
