package aggregate

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/keys"
	"github.com/streamer/streamer/internal/query/record"
)

// variances implements variance and stddev, those of a sample. It keeps the exact sums of the
// terms and of their squares, so nothing cancels out and their order does not matter.
type variances struct {
	root           bool
	terms, squares sums
	// digitSquares has the squares of decimals, as those of whole numbers, by scale and group. A
	// scale is empty until it is needed.
	digitSquares [maxScale + 1][]uint192
}

const maxScale = 18

// A uint192 has its least significant word first.
type uint192 [3]uint64

func (n *uint192) add(other uint192) {
	var carry uint64
	n[0], carry = bits.Add64(n[0], other[0], 0)
	n[1], carry = bits.Add64(n[1], other[1], carry)
	n[2] += other[2] + carry
}

func (n *uint192) addSquare(digits int64) {
	size := uint64(max(digits, -digits))
	high, low := bits.Mul64(size, size)
	n[0], low = bits.Add64(n[0], low, 0)
	n[1], high = bits.Add64(n[1], high, low)
	n[2] += high
}

func (v *variances) Grow(n int) {
	v.terms.Grow(n)
	v.squares.Grow(n)
}

func (v *variances) Size() int {
	size := v.terms.Size() + v.squares.Size()
	for _, groups := range v.digitSquares {
		size += cap(groups) * unchecked.SizeOf[uint192]()
	}
	return size
}

func (v *variances) addDigits(group uint32, scale int, square uint192) {
	if int(group) >= len(v.digitSquares[scale]) {
		v.digitSquares[scale] = keys.GrowLen(v.digitSquares[scale], len(v.terms.totals))
	}
	v.digitSquares[scale][group].add(square)
}

// eachScale calls a function with each of a group's digitSquares that is not zero.
func (v *variances) eachScale(group uint32, visit func(scale int, squares uint192)) {
	for scale := range v.digitSquares {
		if groups := v.digitSquares[scale]; int(group) < len(groups) && groups[group] != (uint192{}) {
			visit(scale, groups[group])
		}
	}
}

func (v *variances) Add(a *record.Arena, groups []uint32, arguments []*record.Vector, at Position) {
	v.terms.Add(a, groups, arguments, at)
	groups, terms := splitMisfits(a, groups, arguments[0], v.addSquare)
	for i, digits := range terms.Ints {
		if squares, group := v.digitSquares[terms.Scales[i]], groups[i]; int(group) < len(squares) {
			squares[group].addSquare(digits)
		} else {
			v.addDigits(group, int(terms.Scales[i]), squareOf(digits))
		}
	}
	if terms.Kind == record.Float {
		v.addFloatSquares(groups, terms.Floats)
	}
}

// addFloatSquares is addFloatSquare for many terms, without the branches that the processor could not predict.
func (v *variances) addFloatSquares(groups []uint32, terms []float64) {
	v.squares.floats = keys.GrowLen(v.squares.floats, len(v.squares.totals))
	totals, floats := v.squares.totals, v.squares.floats
	for i, term := range terms {
		e := &floats[groups[i]]
		square, squareError := twoProduct(term, term)
		high, rest := twoSum(e[0], square)
		middle, rest := twoSum(e[1], rest)
		low, rest := twoSum(e[2], rest)
		middle, otherRest := twoSum(middle, squareError)
		low, otherRest = twoSum(low, otherRest)
		if rest == 0 && otherRest == 0 && hasExactSquare(term) {
			*e, totals[groups[i]].hasFloat = expansion{high, middle, low}, true
		} else {
			v.addFloatSquare(groups[i], term)
		}
	}
}

// twoProduct returns a * b, and its rounding error.
func twoProduct(a, b float64) (product, rest float64) {
	product = float64(a * b) // the conversion keeps a compiler from fusing it with a later addition
	return product, math.FMA(a, b, -product)
}

// hasExactSquare reports whether twoProduct neither overflows nor underflows for a term's square.
func hasExactSquare(term float64) bool {
	size := math.Abs(term)
	return size < 1e100 && size > 1e-100
}

func squareOf(digits int64) (square uint192) {
	square.addSquare(digits)
	return square
}

func (v *variances) addSquare(group uint32, term record.Value) {
	switch term.Kind() {
	case record.Decimal:
		v.addDigits(group, term.Scale(), squareOf(term.Digits()))
	case record.Float:
		v.addFloatSquare(group, term.Float())
	default:
		v.squares.addExcess(group, new(big.Rat).Mul(term.Rat(), term.Rat()), 0)
	}
}

func (v *variances) addFloatSquare(group uint32, term float64) {
	if hasExactSquare(term) {
		square, rest := twoProduct(term, term)
		v.squares.addFloat(group, square)
		v.squares.addFloat(group, rest)
	} else if term != 0 {
		exact := new(big.Rat).SetFloat64(term)
		v.squares.addExcess(group, exact.Mul(exact, exact), 0)
	}
}

func (v *variances) Merge(groups []uint32, other States, otherIDs []uint32) {
	from := other.(*variances)
	v.terms.Merge(groups, &from.terms, otherIDs)
	v.squares.Merge(groups, &from.squares, otherIDs)
	for i, group := range groups {
		from.eachScale(otherIDs[i], func(scale int, squares uint192) { v.addDigits(group, scale, squares) })
	}
}

func (v *variances) Result(group uint32) record.Value {
	if v.terms.totals[group].count < 2 {
		return record.Value{}
	}
	variance, ok := v.ofSmallDecimals(group)
	if !ok {
		variance, ok = v.ofFloats(group)
	}
	if !ok {
		variance = v.ofAnyTerms(group)
	}
	if v.root {
		variance = math.Sqrt(variance)
	}
	return record.NewFloat(variance)
}

// ofSmallDecimals is ofAnyTerms where floats hold all the whole numbers on the way, as they do
// for most small groups.
func (v *variances) ofSmallDecimals(group uint32) (_ float64, ok bool) {
	t := &v.terms.totals[group]
	count, sum, squares, ok := float64(t.count), float64(t.digits), 0.0, !t.hasFloat && !t.hasExcess
	v.eachScale(group, func(scale int, n uint192) {
		ok = ok && scale <= int(t.scale) && n[1]|n[2] == 0
		squares += float64(n[0]) * math.Pow10(2*(int(t.scale)-scale))
	})
	divisor := count * (count - 1) * math.Pow10(2*int(t.scale))
	return (count*squares - sum*sum) / divisor, ok && count*squares < 1<<53 && divisor < 1<<53
}

// ofFloats is ofAnyTerms for a group of floats. It computes with pairs of floats, and gives up if
// their error could change how the result is rounded.
func (v *variances) ofFloats(group uint32) (_ float64, ok bool) {
	sum, sumRest, ok := v.terms.pair(group)
	squares, squaresRest, squaresOK := v.squares.pair(group)
	v.eachScale(group, func(int, uint192) { ok = false })
	count := float64(v.terms.totals[group].count)
	scaled, scaledRest := twoProduct(count, squares)
	square, squareRest := twoProduct(sum, sum)
	spread, rest := twoSum(scaled, -square)
	spread, rest = twoSum(spread, rest+(scaledRest+count*squaresRest)-(squareRest+2*sum*sumRest))
	divisor := count * (count - 1)
	variance := spread / divisor
	rest = (math.FMA(-variance, divisor, spread) + rest) / divisor
	// No value above is larger than scaled, and each is right to about 97 bits.
	bound := scaled * 0x1p-90 / divisor
	return variance + rest, ok && squaresOK && count < 1<<26 && variance+(rest-bound) == variance+(rest+bound)
}

// ofAnyTerms returns the nearest float to the variance.
func (v *variances) ofAnyTerms(group uint32) float64 {
	sum, squares := v.terms.fraction(group), v.squares.fraction(group)
	v.eachScale(group, func(scale int, n uint192) {
		whole := new(big.Int).SetBytes(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, n[2]), n[1]), n[0]))
		unit := exactInt(record.PowerOfTen(uint8(scale)))
		squares.add(exact().SetInt(whole), product(unit, unit))
	})
	count := v.terms.totals[group].count
	spread := product(exactInt(count), squares.numerator, sum.denominator, sum.denominator)
	spread.Sub(spread, product(sum.numerator, sum.numerator, squares.denominator))
	divisor := product(exactInt(count), exactInt(count-1), squares.denominator, sum.denominator, sum.denominator)
	return nearestRatio(spread, divisor)
}

func (v *variances) Append(dst []byte, group uint32, whole bool) []byte {
	dst = v.squares.Append(v.terms.Append(dst, group, whole), group, whole)
	v.eachScale(group, func(scale int, squares uint192) {
		dst = append(dst, byte(scale+1))
		for _, word := range squares {
			dst = binary.AppendUvarint(dst, word)
		}
	})
	return append(dst, 0)
}

func (v *variances) Read(r *varint.Reader, group uint32) {
	v.terms.Read(r, group)
	v.squares.Read(r, group)
	v.eachScale(group, func(scale int, _ uint192) { v.digitSquares[scale][group] = uint192{} })
	for next := r.Uint(); next != 0; next = r.Uint() {
		if next > maxScale+1 {
			r.Fail()
			return
		}
		v.addDigits(group, int(next-1), uint192{r.Uint(), r.Uint(), r.Uint()})
	}
}
