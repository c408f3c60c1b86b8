package parquet

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"math/big"
	"time"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/record"
)

// A decoder converts a value that is not null. It cannot fail.
type decoder func(*record.Arena, *pq.Value) record.Value

const secondsPerDay = 24 * 60 * 60

func logical(t pq.Type) format.LogicalTypeValue {
	if annotation := t.LogicalType(); annotation != nil {
		return annotation.Value
	}
	return nil
}

// decoderFor also returns the type that keeps the column's values when they are written.
func decoderFor(t pq.Type) (Type, decoder) {
	switch annotation := logical(t).(type) {
	case *format.StringType, *format.EnumType:
		return Type{Kind: String}, decodeText
	case *format.JsonType:
		return Type{Kind: JSON}, decodeJSON
	case *format.UUIDType:
		return Type{Kind: String}, decodeUUID
	case *format.NullType:
		return Type{}, func(*record.Arena, *pq.Value) record.Value { return record.Value{} }
	case *format.DateType:
		return Type{Kind: Date}, decodeDate
	case *format.DecimalType:
		return decimalDecoder(int(annotation.Precision), int(annotation.Scale))
	case *format.TimestampType:
		unit := annotation.Unit.Value.Duration()
		stored, perSecond := Type{Kind: Micros, Zoneless: !annotation.IsAdjustedToUTC}, int64(time.Second/unit)
		if unit == time.Nanosecond {
			stored.Kind = Nanos
		}
		return stored, func(a *record.Arena, v *pq.Value) record.Value {
			return moment(a, v.Int64()/perSecond, v.Int64()%perSecond*int64(unit))
		}
	case *format.TimeType:
		unit := annotation.Unit.Value.Duration()
		return Type{Kind: String}, func(a *record.Arena, v *pq.Value) record.Value {
			clock := time.Unix(0, integer(v)*int64(unit)).UTC()
			return record.NewText(a.Keep(clock.AppendFormat(a.Buffer(), "15:04:05.999999999")), record.Plain)
		}
	case *format.IntType:
		if !annotation.IsSigned && t.Kind() == pq.Int64 {
			return Type{Kind: Uint64}, func(_ *record.Arena, v *pq.Value) record.Value { return Unsigned(v.Uint64()) }
		}
		if !annotation.IsSigned {
			return Type{Kind: Int64}, func(_ *record.Arena, v *pq.Value) record.Value { return record.NewInt(int64(v.Uint32())) }
		}
	}
	if t.String() == pq.IntervalNode().Type().String() {
		return Type{Kind: JSON}, decodeInterval
	}
	return physicalDecoder(t.Kind())
}

func physicalDecoder(kind pq.Kind) (Type, decoder) {
	switch kind {
	case pq.Boolean:
		return Type{Kind: Bool}, func(_ *record.Arena, v *pq.Value) record.Value { return record.NewBool(v.Boolean()) }
	case pq.Int32:
		return Type{Kind: Int32}, func(_ *record.Arena, v *pq.Value) record.Value { return record.NewInt(int64(v.Int32())) }
	case pq.Int64:
		return Type{Kind: Int64}, func(_ *record.Arena, v *pq.Value) record.Value { return record.NewInt(v.Int64()) }
	case pq.Int96: // Spark's and Impala's timestamp: nanoseconds and a Julian day
		const julian1970 = 2440588
		return Type{Kind: Micros}, func(a *record.Arena, v *pq.Value) record.Value {
			parts := v.Int96()
			return moment(a, (int64(parts[2])-julian1970)*secondsPerDay, int64(parts[1])<<32|int64(parts[0]))
		}
	case pq.Float:
		return Type{Kind: Float}, func(_ *record.Arena, v *pq.Value) record.Value { return FloatValue(float64(v.Float()), 32) }
	case pq.Double:
		return Type{Kind: Double}, func(_ *record.Arena, v *pq.Value) record.Value { return FloatValue(v.Double(), 64) }
	}
	return Type{Kind: Bytes}, decodeText
}

func integer(v *pq.Value) int64 {
	if v.Kind() == pq.Int32 {
		return int64(v.Int32())
	}
	return v.Int64()
}

func decodeText(_ *record.Arena, v *pq.Value) record.Value {
	return record.NewText(record.String(v.ByteArray()), 0)
}

func decodeJSON(a *record.Arena, v *pq.Value) record.Value {
	compact := bytes.NewBuffer(a.Buffer())
	if json.Compact(compact, v.ByteArray()) != nil {
		return decodeText(a, v)
	}
	return a.FromJSON(a.Keep(compact.Bytes()))
}

func decodeUUID(a *record.Arena, v *pq.Value) record.Value {
	var id [16]byte
	copy(id[:], v.ByteArray())
	return record.NewText(a.Keep(fmt.Appendf(a.Buffer(), "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])), record.Plain)
}

func decodeHalf(_ *record.Arena, v *pq.Value) record.Value {
	var written [2]byte
	copy(written[:], v.ByteArray())
	half := uint32(binary.LittleEndian.Uint16(written[:]))
	// In a float32's places, only the exponent's bias is wrong.
	moved := half&0x8000<<16 | half&0x7fff<<13
	if half&0x7c00 == 0x7c00 {
		moved |= 0x7f800000 // not finite
	}
	return FloatValue(float64(math.Float32frombits(moved))*0x1p112, 32)
}

func decodeInterval(a *record.Arena, v *pq.Value) record.Value {
	var parts [12]byte
	copy(parts[:], v.ByteArray())
	part := binary.LittleEndian.Uint32
	return record.NewJSON(a.Keep(fmt.Appendf(a.Buffer(), `{"months":%d,"days":%d,"milliseconds":%d}`, part(parts[:]), part(parts[4:]), part(parts[8:]))))
}

func decodeDate(a *record.Arena, v *pq.Value) record.Value {
	day := moment(a, int64(v.Int32())*secondsPerDay, 0)
	if day.Kind() != record.Time {
		return day
	}
	return day.Spelled(a.Keep(day.Time().AppendFormat(a.Buffer(), time.DateOnly)))
}

// moment keeps nanoseconds in the time's spelling.
func moment(a *record.Arena, seconds, nanos int64) record.Value {
	const farthest = 9e12 // about where microseconds end; writers put infinity beyond
	switch {
	case seconds > farthest:
		return record.NewText("infinity", record.Plain)
	case seconds < -farthest:
		return record.NewText("-infinity", record.Plain)
	case nanos%1000 == 0:
		return record.NewTime(seconds*1e6 + nanos/1000)
	}
	exact := time.Unix(seconds, nanos).UTC()
	return record.NewTime(exact.UnixMicro()).Spelled(a.Keep(exact.AppendFormat(a.Buffer(), time.RFC3339Nano)))
}

func decimalDecoder(precision, scale int) (Type, decoder) {
	const mostDigits = 400
	if scale < 0 || scale > precision || precision > mostDigits {
		panic(fmt.Sprintf("a column is of type decimal(%d,%d)", precision, scale))
	}
	stored := Type{Kind: Decimal, Precision: precision, Scale: scale}
	if precision > widestDecimal || precision == 0 {
		stored = Type{Kind: String}
	}
	unit := powerOfTen(scale)
	return stored, func(_ *record.Arena, v *pq.Value) record.Value {
		if v.Kind() == pq.Int32 || v.Kind() == pq.Int64 {
			return record.NewDecimal(integer(v), scale)
		}
		// Two's complement, with the most significant byte first.
		written := v.ByteArray()
		var digits int64
		if len(written) > 0 {
			digits = int64(int8(written[0])) >> 7
		}
		negative, fits := digits < 0, true
		for _, b := range written {
			fits = fits && digits<<8>>8 == digits
			digits = digits<<8 | int64(b)
		}
		if fits {
			return record.NewDecimal(digits, scale)
		}
		wide := new(big.Int).SetBytes(written)
		if negative {
			wide.Sub(wide, new(big.Int).Lsh(big.NewInt(1), uint(8*len(written))))
		}
		return record.NewExact(new(big.Rat).SetFrac(wide, unit), scale)
	}
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
