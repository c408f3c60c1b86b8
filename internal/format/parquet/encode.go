package parquet

import (
	"encoding/binary"
	"math"
	"math/big"
	"math/bits"
	"strconv"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// The precisions that 4 and 8 bytes hold.
const (
	shortDecimal  = 9
	narrowDecimal = 18
)

// An encoder converts a value that is not null, and reports whether the column's type holds it
// exactly.
type encoder func(a *record.Arena, v record.Value) (storedScalar, bool)

func isText(t types.Type) bool {
	return t.Kind == types.String || t.Kind == types.JSON || t.Kind == types.Bytes
}

func encoderFor(t types.Type) encoder {
	switch t.Kind {
	case types.String, types.Bytes, types.JSON:
		return func(a *record.Arena, v record.Value) (storedScalar, bool) { return encodeText(t.Kind, a, v) }
	case types.Bool:
		return word(func(v record.Value) (int64, bool) { return v.Digits(), v.Kind() == record.Bool })
	case types.Int32, types.Int64:
		narrow := t.Kind == types.Int32
		return word(func(v record.Value) (int64, bool) {
			n, whole := number(v).Int()
			return n, whole && (!narrow || int64(int32(n)) == n)
		})
	case types.Uint64:
		return word(func(v record.Value) (int64, bool) {
			if n, whole := number(v).Int(); whole {
				return n, n >= 0
			}
			n, err := strconv.ParseUint(number(v).Text(), 10, 64)
			return int64(n), err == nil
		})
	case types.Float:
		return word(func(v record.Value) (int64, bool) { return floatBits(v, 32) })
	case types.Double:
		return word(func(v record.Value) (int64, bool) { return floatBits(v, 64) })
	case types.Decimal:
		return decimalEncoder(t)
	case types.Date:
		return word(func(v record.Value) (int64, bool) {
			return v.Micros() / microsPerDay, v.Kind() == record.Time && v.Micros()%microsPerDay == 0 && v.SpareNanos() == 0
		})
	case types.Micros:
		return word(func(v record.Value) (int64, bool) { return v.Micros(), v.Kind() == record.Time && v.SpareNanos() == 0 })
	}
	return word(func(v record.Value) (int64, bool) {
		const limit = math.MaxInt64 / 1000
		return v.Micros()*1000 + v.SpareNanos(), v.Kind() == record.Time && -limit < v.Micros() && v.Micros() < limit
	})
}

// word returns an encoder for a type that is stored as a word.
func word(convert func(record.Value) (int64, bool)) encoder {
	return func(_ *record.Arena, v record.Value) (storedScalar, bool) {
		n, ok := convert(v)
		return storedScalar{word: n}, ok
	}
}

func encodeText(k types.Kind, a *record.Arena, v record.Value) (storedScalar, bool) {
	text := v.Text()
	if k == types.JSON {
		text = a.Keep(v.AppendJSON(a.Buffer()))
	} else if !v.IsText() {
		text = a.Text(v)
	}
	return storedScalar{text: text}, v.IsText() && v.Traits()&record.Plain != 0 || k == types.Bytes || utf8.ValidString(text)
}

// hasFewDigits reports whether a decimal is certain to survive as a float64.
func hasFewDigits(digits int64) bool { return -1e15 < digits && digits < 1e15 }

// number returns v if it is a number, or the number of a cell that is written exactly as
// that number would be. Otherwise it returns null.
func number(v record.Value) record.Value {
	if v.IsNumber() {
		return v
	}
	if v.Kind() == record.Cell {
		if n, ok := (record.Locale{}).TryNumber(v); ok && n.IsNumber() && n.String() == v.Text() {
			return n
		}
	}
	return record.Value{}
}

// shortest returns the shortest decimal that identifies a float, which is how it is
// written as text.
func shortest(f float64, size int) *big.Rat {
	decimal, _ := new(big.Rat).SetString(strconv.FormatFloat(f, 'e', -1, size))
	return decimal
}

// floatBits converts v to the bits of a float64, for a column of size bits. An exact
// number fits only if the float would be written as the same number.
func floatBits(v record.Value, size int) (int64, bool) {
	n := number(v)
	if n.IsNull() {
		f, ok := NotFinite(v)
		return int64(math.Float64bits(f)), ok
	}
	f := n.Float()
	fewDigits := n.Kind() == record.Decimal && hasFewDigits(n.Digits())
	ok := n.Kind() == record.Float || fewDigits || !math.IsInf(f, 0) && shortest(f, 64).Cmp(n.Rat()) == 0
	if size == 32 {
		narrow := FloatValue(float64(float32(f)), 32)
		ok = ok && narrow.IsNumber() && narrow.Float() == f
	}
	return int64(math.Float64bits(f)), ok
}

func decimalEncoder(t types.Type) encoder {
	unit, limit := new(big.Rat).SetInt(powerOfTen(t.Scale)), powerOfTen(t.Precision)
	var room [16]byte
	limit.FillBytes(room[:])
	limitHigh, limitLow := binary.BigEndian.Uint64(room[:]), binary.BigEndian.Uint64(room[8:])
	var powers [narrowDecimal + 1]uint64
	for i := range powers {
		powers[i] = powerOfTen(i).Uint64()
	}
	return func(a *record.Arena, v record.Value) (storedScalar, bool) {
		var high, low uint64
		var negative bool
		v = number(v)
		if v.IsNull() {
			return storedScalar{}, false
		}
		if shift := t.Scale - v.Scale(); v.Kind() == record.Decimal && 0 <= shift && shift < len(powers) {
			negative = v.Digits() < 0
			high, low = bits.Mul64(uint64(max(v.Digits(), -v.Digits())), powers[shift])
		} else {
			scaled := v.Rat()
			if v.Kind() == record.Float {
				scaled = shortest(v.Float(), 64)
			}
			scaled.Mul(scaled, unit)
			if !scaled.IsInt() || scaled.Num().BitLen() > 127 {
				return storedScalar{}, false
			}
			size := scaled.Num().FillBytes(make([]byte, 16))
			negative, high, low = scaled.Sign() < 0, binary.BigEndian.Uint64(size), binary.BigEndian.Uint64(size[8:])
		}
		fits := high < limitHigh || high == limitHigh && low < limitLow
		if negative {
			var borrow uint64
			low, borrow = bits.Sub64(0, low, 0)
			high = -high - borrow
		}
		if t.Precision <= narrowDecimal {
			return storedScalar{word: int64(low)}, fits
		}
		text := a.Buffer()
		if int64(high) != int64(low)>>63 {
			text = binary.BigEndian.AppendUint64(text, high)
		}
		return storedScalar{text: a.Keep(binary.BigEndian.AppendUint64(text, low))}, fits
	}
}
