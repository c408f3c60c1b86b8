package record

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"strings"
)

// maxScale is the most decimal places that a Decimal has.
const maxScale = 18

// maxDigits limits the size of exact numbers, because arithmetic on them takes more than
// linear time.
const maxDigits = 1000

var powersOfTen = func() (powers [maxScale + 1]int64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1] * 10
	}
	return powers
}()

// NewDecimal returns digits divided by ten to the power of scale, which is not negative.
func NewDecimal(digits int64, scale int) Value {
	if scale > maxScale {
		return NewExact(new(big.Rat).SetFrac(big.NewInt(digits), new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)), scale)
	}
	return Value{bits: digits, kind: Decimal, attr: uint8(scale)}
}

// NewExact returns a number rounded to scale places, halves away from zero.
func NewExact(number *big.Rat, scale int) Value { return exactFromText(number.FloatString(scale)) }

// exactFromText reads a number in its plainest form: -?digits(.digits)?.
func exactFromText(text string) Value {
	if len(text) > maxDigits {
		return Badf("a number has more than %d digits", maxDigits)
	}
	whole, fraction, _ := strings.Cut(text, ".")
	if digits, err := strconv.ParseInt(whole+fraction, 10, 64); err == nil && len(fraction) <= maxScale {
		return NewDecimal(digits, len(fraction))
	}
	return Value{text: text, kind: Big}
}

// Scale returns the decimal places of a Decimal or Big.
func (v Value) Scale() int {
	if v.kind == Decimal {
		return int(v.attr)
	}
	for i := range len(v.text) {
		if v.text[i] == '.' {
			return len(v.text) - 1 - i
		}
	}
	return 0
}

// Float returns the floating-point number nearest to a number.
func (v Value) Float() float64 {
	switch {
	case v.kind == Float:
		return v.floatBits()
	case v.kind == Decimal && -1<<53 < v.bits && v.bits < 1<<53:
		return float64(v.bits) / float64(powersOfTen[v.attr])
	}
	f, _ := v.Rat().Float64()
	return f
}

// Rat returns a number exactly.
func (v Value) Rat() *big.Rat {
	switch v.kind {
	case Decimal:
		return big.NewRat(v.bits, powersOfTen[v.attr])
	case Float:
		return new(big.Rat).SetFloat64(v.Float())
	}
	number, _ := new(big.Rat).SetString(v.text)
	return number
}

// Int returns a number as an int64. It reports false if the number is not whole or does
// not fit.
func (v Value) Int() (int64, bool) {
	switch v.kind {
	case Decimal:
		if v.attr == 0 {
			return v.bits, true
		}
		return v.bits / powersOfTen[v.attr], v.bits%powersOfTen[v.attr] == 0
	case Big, Float:
		number := v.Rat()
		return number.Num().Int64(), number.IsInt() && number.Num().IsInt64()
	}
	return 0, false
}

// The functions below take numbers. They are exact unless one is a Float, and
// move to Big when an int64 would overflow.

// multiply returns a × b, and reports false if that overflows.
func multiply(a, b int64) (int64, bool) {
	high, low := bits.Mul64(uint64(a), uint64(b))
	high -= uint64(a>>63&b + b>>63&a) // from the unsigned to the signed product
	return int64(low), int64(high) == int64(low)>>63
}

// align brings two Decimals to the same scale.
func align(a, b Value) (x, y int64, scale int, ok bool) {
	switch {
	case a.kind != Decimal || b.kind != Decimal:
		return 0, 0, 0, false
	case a.attr == b.attr:
		return a.bits, b.bits, int(a.attr), true
	case a.attr < b.attr:
		x, ok = multiply(a.bits, powersOfTen[b.attr-a.attr])
		return x, b.bits, int(b.attr), ok
	}
	y, ok = multiply(b.bits, powersOfTen[a.attr-b.attr])
	return a.bits, y, int(a.attr), ok
}

func eitherFloat(a, b Value) bool { return a.kind == Float || b.kind == Float }

// CompareNumbers returns -1, 0 or 1.
func CompareNumbers(a, b Value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	if eitherFloat(a, b) {
		return cmp.Compare(a.Float(), b.Float())
	}
	return a.Rat().Cmp(b.Rat())
}

// Add returns a + b.
func Add(a, b Value) Value {
	if x, y, scale, ok := align(a, b); ok && (x+y < x) == (y < 0) {
		return Value{bits: x + y, kind: Decimal, attr: uint8(scale)}
	}
	if eitherFloat(a, b) {
		return NewFloat(a.Float() + b.Float())
	}
	return NewExact(new(big.Rat).Add(a.Rat(), b.Rat()), max(a.Scale(), b.Scale()))
}

// Subtract returns a - b.
func Subtract(a, b Value) Value { return Add(a, Multiply(b, NewInt(-1))) }

// Multiply returns a × b.
func Multiply(a, b Value) Value {
	if a.kind == Decimal && b.kind == Decimal {
		if product, ok := multiply(a.bits, b.bits); ok {
			return NewDecimal(product, int(a.attr+b.attr))
		}
	}
	if eitherFloat(a, b) {
		return NewFloat(a.Float() * b.Float())
	}
	return NewExact(new(big.Rat).Mul(a.Rat(), b.Rat()), a.Scale()+b.Scale())
}

// Divide returns a ÷ b: exact if it is whole, else a Float.
func Divide(a, b Value) Value {
	if b.Float() == 0 {
		return Badf("division by zero")
	}
	x, y, _, ok := align(a, b)
	switch {
	case !ok || y == -1:
		return NewFloat(a.Float() / b.Float())
	case x%y == 0:
		return NewInt(x / y)
	}
	return NewFloat(float64(x) / float64(y))
}

// Remainder returns the remainder of a ÷ b. It has the sign of a.
func Remainder(a, b Value) Value {
	if b.Float() == 0 {
		return Badf("division by zero")
	}
	if x, y, scale, ok := align(a, b); ok {
		return NewDecimal(x%y, scale)
	}
	if eitherFloat(a, b) {
		return NewFloat(math.Mod(a.Float(), b.Float()))
	}
	ratio := new(big.Rat).Quo(a.Rat(), b.Rat())
	times := new(big.Int).Quo(ratio.Num(), ratio.Denom())
	return Subtract(a, Multiply(b, exactFromText(times.String())))
}

// Round returns a number with at most the given decimal places, halves away from zero.
func Round(v Value, places int) Value {
	if v.kind == Float {
		if rounded, ok := roundFloat(v.floatBits(), places); ok {
			return rounded
		}
		// Round its shortest decimal form, which is the number that the user sees.
		v = exactFromText(strconv.FormatFloat(v.Float(), 'f', -1, 64))
		if v.kind == Bad {
			return v
		}
	}
	switch {
	case v.Scale() <= places:
		return v
	case v.kind == Big:
		return NewExact(v.Rat(), places)
	}
	unit := powersOfTen[v.Scale()-places]
	return NewDecimal(v.bits/unit+v.bits%unit*2/unit, places)
}

// roundFloat is the fast path of Round, for a float that is clearly nearer to one result.
func roundFloat(f float64, places int) (Value, bool) {
	if places > maxScale {
		return Value{}, false
	}
	unit := float64(powersOfTen[places])
	scaled := f * unit
	nearest := math.RoundToEven(scaled)
	if math.Abs(scaled) > 1e12 || math.Abs(scaled-nearest) > 0.499 {
		return Value{}, false
	}
	rounded := NewDecimal(int64(nearest), places)
	if nearest/unit == f { // nothing was rounded away, so it has only the places that it needs
		return WithoutZeros(rounded), true
	}
	return rounded, true
}

// WithoutZeros drops the zeros at the end of a Decimal's fraction.
func WithoutZeros(v Value) Value {
	for v.kind == Decimal && v.attr > 0 && v.bits%10 == 0 {
		v = NewDecimal(v.bits/10, int(v.attr)-1)
	}
	return v
}

// PowerOfTen returns ten to the power of a Decimal's scale.
func PowerOfTen(scale uint8) int64 { return powersOfTen[scale] }
