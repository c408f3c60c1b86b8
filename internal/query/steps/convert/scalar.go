package convert

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/expr"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A scalarFunc returns a value as one type, as a null, or as Bad.
type scalarFunc func(record.Locale, record.Value) record.Value

// scalarFor returns the conversion to a type that is neither nested nor JSON.
func scalarFor(t types.Type) scalarFunc {
	switch t.Kind {
	case types.String:
		return toText
	case types.Bytes:
		return toBytes
	case types.Bool:
		return record.Locale.Bool
	case types.Int64:
		return expr.Whole
	case types.Int32:
		return toWholeWithin(record.NewInt(math.MinInt32), record.NewInt(math.MaxInt32))
	case types.Uint64:
		return toWholeWithin(record.NewInt(0), parquet.Unsigned(math.MaxUint64))
	case types.Float:
		return toFloat(32)
	case types.Double:
		return toFloat(64)
	case types.Number:
		return record.Locale.Number
	case types.Decimal:
		return toDecimal(t.Precision, t.Scale)
	case types.Date:
		return record.Locale.Date
	case types.Micros, types.Nanos:
		if t.Zoneless {
			return toWallClock
		}
		return record.Locale.Time
	}
	return func(_ record.Locale, v record.Value) record.Value { return v }
}

func toText(_ record.Locale, v record.Value) record.Value {
	if v.IsEmpty() {
		return v
	}
	if v.IsText() {
		return record.NewText(v.Text(), v.Traits()&^record.Binary)
	}
	return record.NewText(v.String(), 0)
}

func toBytes(_ record.Locale, v record.Value) record.Value {
	if !v.IsText() && !v.IsNull() {
		return record.Badf("%s is not text", v.Quoted())
	}
	if v.IsEmpty() {
		return v
	}
	return record.NewText(v.Text(), record.Binary)
}

func toWholeWithin(least, most record.Value) scalarFunc {
	return func(locale record.Locale, v record.Value) record.Value {
		whole := expr.Whole(locale, v)
		if whole.IsNumber() && (record.CompareNumbers(whole, least) < 0 || record.CompareNumbers(whole, most) > 0) {
			return record.Badf("%s is not between %s and %s", v.Quoted(), least, most)
		}
		return whole
	}
}

func toFloat(bits int) scalarFunc {
	return func(locale record.Locale, v record.Value) record.Value {
		number := locale.Number(v)
		if !number.IsNumber() {
			if f, ok := parquet.NotFinite(v); ok {
				return parquet.FloatValue(f, bits)
			}
			return number
		}
		f := number.Float()
		if bits == 32 {
			f = float64(float32(f))
		}
		if math.IsInf(f, 0) {
			return record.Badf("%s is too large", v.Quoted())
		}
		return parquet.FloatValue(f, bits)
	}
}

// toDecimal never rounds, since that would change a value in silence.
func toDecimal(precision, scale int) scalarFunc {
	one := record.Locale{}.Number(record.NewText(strings.TrimSuffix("1."+strings.Repeat("0", scale), "."), 0))
	most := record.Locale{}.Number(record.NewText("1"+strings.Repeat("0", precision-scale), 0))
	least := record.Multiply(most, record.NewInt(-1))
	return func(locale record.Locale, v record.Value) record.Value {
		number := locale.Number(v)
		if number.Kind() == record.Float { // its shortest form is the number that the user sees
			number = record.Locale{}.Number(record.NewText(strconv.FormatFloat(number.Float(), 'f', -1, 64), 0))
		}
		if !number.IsNumber() {
			return number
		}
		rounded := record.Round(number, scale)
		switch {
		case record.CompareNumbers(rounded, number) != 0:
			return record.Badf("%s has more than %d decimal places", v.Quoted(), scale)
		case record.CompareNumbers(number, least) <= 0 || record.CompareNumbers(number, most) >= 0:
			return record.Badf("%s has more than %d digits before the point", v.Quoted(), precision-scale)
		case rounded.Scale() == scale:
			return rounded
		}
		return record.Round(record.Multiply(rounded, one), scale) // the product has all the places
	}
}

// toWallClock returns what the clocks of the locale's zone show at a time.
func toWallClock(locale record.Locale, v record.Value) record.Value {
	if v.IsWallClock() {
		return v
	}
	moment := locale.Time(v)
	if moment.Kind() != record.Time {
		return moment
	}
	shown := moment.ExactTime()
	if locale.Zone != nil {
		shown = shown.In(locale.Zone)
	}
	_, offset := shown.Zone()
	return record.NewWallClock(shown.Add(time.Duration(offset) * time.Second).UnixMicro()).WithText(shown.Format(record.WallClockLayout))
}
