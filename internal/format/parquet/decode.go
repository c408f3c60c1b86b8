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
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

const (
	secondsPerDay = 24 * 60 * 60
	microsPerDay  = secondsPerDay * 1_000_000
)

// logicalType returns the meaning of an element. Old files give only a converted type.
func logicalType(e *format.SchemaElement) format.LogicalTypeValue {
	if e.LogicalType.Value != nil || !e.ConvertedType.Valid {
		return e.LogicalType.Value
	}
	millis, micros := format.TimeUnit{Value: new(format.MilliSeconds)}, format.TimeUnit{Value: new(format.MicroSeconds)}
	switch e.ConvertedType.V {
	case deprecated.UTF8, deprecated.Enum:
		return new(format.StringType)
	case deprecated.Json:
		return new(format.JsonType)
	case deprecated.List:
		return new(format.ListType)
	case deprecated.Map, deprecated.MapKeyValue:
		return new(format.MapType)
	case deprecated.Decimal:
		return &format.DecimalType{Scale: e.Scale.V, Precision: e.Precision.V}
	case deprecated.Date:
		return new(format.DateType)
	case deprecated.TimeMillis:
		return &format.TimeType{Unit: millis}
	case deprecated.TimeMicros:
		return &format.TimeType{Unit: micros}
	case deprecated.TimestampMillis:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: millis}
	case deprecated.TimestampMicros:
		return &format.TimestampType{IsAdjustedToUTC: true, Unit: micros}
	case deprecated.Uint8, deprecated.Uint16, deprecated.Uint32, deprecated.Uint64:
		return &format.IntType{IsSigned: false}
	}
	return nil
}

func physicalType(e *format.SchemaElement) pq.Type {
	if e.Type.V == format.FixedLenByteArray {
		return pq.FixedLenByteArrayType(int(e.TypeLength.V))
	}
	return []pq.Type{pq.BooleanType, pq.Int32Type, pq.Int64Type, pq.Int96Type, pq.FloatType, pq.DoubleType, pq.ByteArrayType}[e.Type.V]
}

// decoderFor returns the decoder for a column, and the type with which its values can be
// written again unchanged.
func decoderFor(e *format.SchemaElement, kind pq.Kind) (types.Type, decoder) {
	switch annotation := logicalType(e).(type) {
	case *format.StringType, *format.EnumType:
		return types.Of(types.String), texts
	case *format.JsonType:
		return types.Of(types.JSON), ofBytes(record.Mixed, decodeJSON)
	case *format.UUIDType:
		return types.Of(types.String), ofBytes(record.Text, decodeUUID)
	case *format.Float16Type:
		return types.Of(types.Float), ofBytes(record.Float, decodeHalf)
	case *format.NullType:
		return types.Type{}, nulls
	case *format.DateType:
		return types.Of(types.Date), ofTimes(kind, microsPerDay, decodeDate)
	case *format.DecimalType:
		return decimalDecoder(kind, int(annotation.Precision), int(annotation.Scale))
	case *format.TimestampType:
		unit := annotation.Unit.Value.Duration()
		stored, perSecond := types.Type{Kind: types.Micros, Zoneless: !annotation.IsAdjustedToUTC}, int64(time.Second/unit)
		if unit == time.Nanosecond {
			stored.Kind = types.Nanos
		}
		return stored, ofTimes(kind, unit.Microseconds(), func(a *record.Arena, n int64) record.Value {
			return timeValue(a, n/perSecond, n%perSecond*int64(unit), stored.Zoneless)
		})
	case *format.TimeType:
		return types.Of(types.String), clockDecoder(kind, annotation.Unit.Value.Duration())
	case *format.IntType:
		if !annotation.IsSigned && kind == pq.Int64 {
			return types.Of(types.Uint64), ofEach(record.Decimal, (*encoding.Values).Uint64, func(_ *record.Arena, n uint64) record.Value { return Unsigned(n) })
		}
		if !annotation.IsSigned {
			return types.Of(types.Int64), ofEach(record.Decimal, (*encoding.Values).Uint32, func(_ *record.Arena, n uint32) record.Value { return record.NewInt(int64(n)) })
		}
	}
	if e.ConvertedType.Valid && e.ConvertedType.V == deprecated.Interval {
		return types.Of(types.JSON), ofBytes(record.Mixed, decodeInterval)
	}
	return physicalDecoder(kind)
}

func physicalDecoder(kind pq.Kind) (types.Type, decoder) {
	switch kind {
	case pq.Boolean:
		return types.Of(types.Bool), bools
	case pq.Int32:
		return types.Of(types.Int32), ofDecimals(kind, 0)
	case pq.Int64:
		return types.Of(types.Int64), ofDecimals(kind, 0)
	case pq.Int96:
		return types.Of(types.Micros), ofEach(record.Time, (*encoding.Values).Int96, decodeInt96)
	case pq.Float:
		return types.Of(types.Float), ofEach(record.Float, (*encoding.Values).Float, func(_ *record.Arena, f float32) record.Value { return FloatValue(float64(f), 32) })
	case pq.Double:
		return types.Of(types.Double), doubles
	}
	return types.Of(types.Bytes), ofBytes(record.Text, func(_ *record.Arena, written []byte) record.Value {
		return record.NewText(unchecked.String(written), record.Binary)
	})
}

// clockDecoder reads times of day, as text.
func clockDecoder(kind pq.Kind, unit time.Duration) decoder {
	convert := func(a *record.Arena, n int64) record.Value {
		clock := time.Unix(0, n*int64(unit)).UTC()
		return record.NewText(a.Keep(clock.AppendFormat(a.Buffer(), "15:04:05.999999999")), record.Plain)
	}
	if kind == pq.Int32 {
		return ofEach(record.Text, (*encoding.Values).Int32, func(a *record.Arena, n int32) record.Value { return convert(a, int64(n)) })
	}
	return ofEach(record.Text, (*encoding.Values).Int64, convert)
}

// decodeInt96 reads Spark's and Impala's timestamp: nanoseconds and a Julian day.
func decodeInt96(a *record.Arena, parts deprecated.Int96) record.Value {
	const julian1970 = 2440588
	return timeValue(a, (int64(parts[2])-julian1970)*secondsPerDay, int64(parts[1])<<32|int64(parts[0]), false)
}

func decodeText(_ *record.Arena, written []byte) record.Value {
	return record.NewText(unchecked.String(written), 0)
}

func decodeJSON(a *record.Arena, written []byte) record.Value {
	compact := bytes.NewBuffer(a.Buffer())
	if json.Compact(compact, written) != nil {
		return decodeText(a, written)
	}
	return a.FromJSON(a.Keep(compact.Bytes()))
}

func decodeUUID(a *record.Arena, written []byte) record.Value {
	var id [16]byte
	copy(id[:], written)
	return record.NewText(a.Keep(fmt.Appendf(a.Buffer(), "%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])), record.Plain)
}

func decodeHalf(_ *record.Arena, written []byte) record.Value {
	var bits [2]byte
	copy(bits[:], written)
	half := uint32(binary.LittleEndian.Uint16(bits[:]))
	// Move the fields to their positions in a float32. Multiplying then corrects the exponent's bias.
	moved := half&0x8000<<16 | half&0x7fff<<13
	if half&0x7c00 == 0x7c00 {
		moved |= 0x7f800000 // not finite
	}
	return FloatValue(float64(math.Float32frombits(moved))*0x1p112, 32)
}

func decodeInterval(a *record.Arena, written []byte) record.Value {
	var parts [12]byte
	copy(parts[:], written)
	part := binary.LittleEndian.Uint32
	return record.NewJSON(a.Keep(fmt.Appendf(a.Buffer(), `{"months":%d,"days":%d,"milliseconds":%d}`, part(parts[:]), part(parts[4:]), part(parts[8:]))))
}

func decodeDate(a *record.Arena, days int64) record.Value {
	if infinite := timeValue(a, days*secondsPerDay, 0, false); infinite.Kind() != record.Time {
		return infinite
	}
	return record.NewDate(days)
}

// farthestSecond is about the range of int64 microseconds. Writers encode infinity beyond it.
const farthestSecond = 9e12

// timeValue returns an instant or a wall-clock time. Values hold only microseconds, so a
// time with nanoseconds also gets its exact text.
func timeValue(a *record.Arena, seconds, nanos int64, zoneless bool) record.Value {
	switch {
	case seconds > farthestSecond:
		return record.NewText("infinity", record.Plain)
	case seconds < -farthestSecond:
		return record.NewText("-infinity", record.Plain)
	case nanos%1000 == 0 && zoneless:
		return record.NewWallClock(seconds*1e6 + nanos/1000)
	case nanos%1000 == 0:
		return record.NewTime(seconds*1e6 + nanos/1000)
	}
	exact := time.Unix(seconds, nanos).UTC()
	if zoneless {
		return record.NewWallClock(exact.UnixMicro()).WithText(a.Keep(exact.AppendFormat(a.Buffer(), record.WallClockLayout)))
	}
	return record.NewTime(exact.UnixMicro()).WithText(a.Keep(exact.AppendFormat(a.Buffer(), time.RFC3339Nano)))
}

func decimalDecoder(kind pq.Kind, precision, scale int) (types.Type, decoder) {
	const mostDigits = 400
	if scale < 0 || scale > precision || precision > mostDigits {
		panic(fmt.Sprintf("a column is of type decimal(%d,%d)", precision, scale))
	}
	stored := types.DecimalOf(precision, scale)
	if precision > types.MaxPrecision || precision == 0 {
		stored = types.Of(types.String)
	}
	if kind == pq.Int32 || kind == pq.Int64 {
		return stored, ofDecimals(kind, scale)
	}
	unit := powerOfTen(scale)
	return stored, ofBytes(record.Decimal, func(_ *record.Arena, written []byte) record.Value {
		// Two's complement, with the most significant byte first.
		if len(written) == 16 {
			if low := int64(binary.BigEndian.Uint64(written[8:])); int64(binary.BigEndian.Uint64(written)) == low>>63 {
				return record.NewDecimal(low, scale)
			}
		}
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
	})
}

func powerOfTen(n int) *big.Int { return new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(n)), nil) }
