package record

import (
	"math"
	"slices"

	"github.com/streamer/streamer/internal/base/simd"
)

// The functions in this file take vectors of numbers. Their results are meaningless in the rows
// where an operand is a misfit, so the caller must put those.

// AsFloats returns the nearest float to each number.
func (v *Vector) AsFloats(a *Arena) []float64 {
	if v.Kind == Float {
		return v.Floats
	}
	floats := a.floats.Take(v.Len)
	for i, digits := range v.Ints {
		floats[i] = float64(digits) / float64(powersOfTen[v.Scales[i]])
		if uint64(digits+1<<53) >= 1<<54 {
			floats[i] = v.At(i).Float()
		}
	}
	return floats
}

// isSmall reports whether a Decimal vector has rows, of one scale and at most 32 bits, as is usual.
// Their sums and products need no checks.
func (v *Vector) isSmall() bool {
	var all int64
	for _, digits := range v.Ints {
		all |= digits + 1<<31
	}
	return v.Len > 0 && all>>32 == 0 && simd.AllEqual(v.Scales)
}

// AddVectors is Add for each row, or Subtract if sign is -1.
func AddVectors(a *Arena, x, y *Vector, sign int64) *Vector {
	if x.Kind == Float || y.Kind == Float {
		sums, right := a.NewVector(Float, x.Len), y.AsFloats(a)
		for i, left := range x.AsFloats(a) {
			sums.Floats[i] = left + float64(float64(sign)*right[i])
		}
		return sums.withFiniteFloats()
	}
	sums := a.NewVector(Decimal, x.Len)
	if x.isSmall() && y.isSmall() && max(x.Scales[0], y.Scales[0]) <= 9 {
		scale := max(x.Scales[0], y.Scales[0])
		leftUnit, rightUnit, right := powersOfTen[scale-x.Scales[0]], sign*powersOfTen[scale-y.Scales[0]], y.Ints[:len(x.Ints)]
		for i, digits := range x.Ints {
			sums.Ints[i] = digits*leftUnit + right[i]*rightUnit
		}
		Fill(sums.Scales, scale)
		return sums
	}
	for i := range sums.Ints {
		scale := max(x.Scales[i], y.Scales[i])
		left, leftFits := multiply(x.Ints[i], powersOfTen[scale-x.Scales[i]])
		right, rightFits := multiply(y.Ints[i], sign*powersOfTen[scale-y.Scales[i]])
		sum := left + right
		sums.Ints[i], sums.Scales[i] = sum, scale
		if !leftFits || !rightFits || (sum^left)&(sum^right) < 0 {
			sums.Put(i, Add(x.At(i), Multiply(NewDecimal(y.Ints[i], int(y.Scales[i])), NewInt(sign))))
		}
	}
	return sums
}

// MultiplyVectors is Multiply for each row.
func MultiplyVectors(a *Arena, x, y *Vector) *Vector {
	if x.Kind == Float || y.Kind == Float {
		products, right := a.NewVector(Float, x.Len), y.AsFloats(a)
		for i, left := range x.AsFloats(a) {
			products.Floats[i] = left * right[i]
		}
		return products.withFiniteFloats()
	}
	products := a.NewVector(Decimal, x.Len)
	if x.isSmall() && y.isSmall() && x.Scales[0]+y.Scales[0] <= maxScale {
		left, right := x.Ints[:len(products.Ints)], y.Ints[:len(products.Ints)]
		for i, digits := range left {
			products.Ints[i] = digits * right[i]
		}
		Fill(products.Scales, x.Scales[0]+y.Scales[0])
		return products
	}
	for i := range products.Ints {
		var fits bool
		products.Ints[i], fits = multiply(x.Ints[i], y.Ints[i])
		products.Scales[i] = x.Scales[i] + y.Scales[i]
		if !fits || products.Scales[i] > maxScale {
			products.Put(i, Multiply(x.At(i), y.At(i)))
		}
	}
	return products
}

// DivideVectors is Divide for each row.
func DivideVectors(a *Arena, x, y *Vector) *Vector {
	quotients := a.NewVector(Float, x.Len)
	if x.Kind == Float || y.Kind == Float {
		right := y.AsFloats(a)
		for i, left := range x.AsFloats(a) {
			quotients.Floats[i] = left / right[i]
			if !(math.Abs(quotients.Floats[i]) <= math.MaxFloat64) {
				quotients.Put(i, Divide(x.number(i), y.number(i)))
			}
		}
		return quotients
	}
	for i := range quotients.Floats {
		scale := max(x.Scales[i], y.Scales[i])
		left, right := float64(x.Ints[i])*float64(powersOfTen[scale-x.Scales[i]]), float64(y.Ints[i])*float64(powersOfTen[scale-y.Scales[i]])
		quotient := left / right
		quotients.Floats[i] = quotient
		if !(math.Abs(left)+math.Abs(right) < 1<<53 && math.Abs(quotient-math.Trunc(quotient)) > 0) { // it may be whole, or no number
			quotients.Put(i, Divide(x.number(i), y.number(i)))
		}
	}
	return quotients
}

// RemainderVectors is Remainder for each row.
func RemainderVectors(a *Arena, x, y *Vector) *Vector {
	if x.Kind == Float || y.Kind == Float {
		return CombineNumbers(a, x, y, Float, Remainder)
	}
	remainders := a.NewVector(Decimal, x.Len)
	for i, divisor := range y.Ints {
		if divisor != 0 && x.Scales[i] == y.Scales[i] {
			remainders.Ints[i], remainders.Scales[i] = x.Ints[i]%divisor, x.Scales[i]
		} else {
			remainders.Put(i, Remainder(x.number(i), y.number(i)))
		}
	}
	return remainders
}

// RoundVector is Round for each row.
func RoundVector(a *Arena, v *Vector, places int) *Vector {
	if v.Kind == Decimal && v.Len > 0 && int(slices.Max(v.Scales)) <= places {
		return v.Clone(a)
	}
	return CombineNumbers(a, v, v, Decimal, func(n, _ Value) Value { return Round(n, places) })
}

// MapFloats applies a function to the nearest float of each row.
func MapFloats(a *Arena, v *Vector, f func(float64) float64) *Vector {
	results := a.NewVector(Float, v.Len)
	for i, x := range v.AsFloats(a) {
		results.Floats[i] = f(x)
	}
	return results.withFiniteFloats()
}

// withFiniteFloats makes each float that is not finite Bad.
func (v *Vector) withFiniteFloats() *Vector {
	for i, f := range v.Floats {
		if !(math.Abs(f) <= math.MaxFloat64) {
			v.Put(i, NewFloat(f))
		}
	}
	return v
}

// CombineNumbers applies a function to each row. Most of its results should be of the given kind.
func CombineNumbers(a *Arena, x, y *Vector, kind Kind, f func(a, b Value) Value) *Vector {
	results := a.NewVector(kind, x.Len)
	for i := range x.Len {
		if !x.IsMisfit(i) && !y.IsMisfit(i) {
			if result := f(x.number(i), y.number(i)); result.kind == Decimal && kind == Decimal && result.text == "" {
				results.Ints[i], results.Scales[i] = result.bits, result.attr
			} else {
				results.Put(i, result)
			}
		}
	}
	return results
}

// number is At for a number that is no misfit, without its text.
func (v *Vector) number(i int) Value {
	if v.Kind == Float {
		return finiteFloat(v.Floats[i])
	}
	return Value{bits: v.Ints[i], kind: Decimal, attr: v.Scales[i]}
}
