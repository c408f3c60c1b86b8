package iceberg

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/big"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
	"github.com/streamer/streamer/internal/table"
)

const (
	microsPerHour = int64(time.Hour / time.Microsecond)
	microsPerDay  = 24 * microsPerHour
)

func floorDiv(n, by int64) int64 { return (n - floorMod(n, by)) / by }
func floorMod(n, by int64) int64 { return (n%by + by) % by }

// integer returns the number that stands for an int, long, date or timestamp.
func integer(v record.Value, t types.Type) (int64, bool) {
	switch {
	case t.Kind == types.Date:
		return floorDiv(v.Micros(), microsPerDay), v.Kind() == record.Time
	case t.Kind == types.Micros:
		return v.Micros(), v.Kind() == record.Time
	case v.IsNumber():
		return v.Int()
	}
	return 0, false
}

// fromInteger undoes integer.
func fromInteger(n int64, t types.Type) record.Value {
	switch {
	case t.Kind == types.Date:
		return record.NewDate(n)
	case t.Kind == types.Micros && t.Zoneless:
		return record.NewWallClock(n)
	case t.Kind == types.Micros:
		return record.NewTime(n)
	}
	return record.NewInt(n)
}

// unscaled returns the digits of a number as a decimal type stores them.
func unscaled(v record.Value, t types.Type) *big.Int {
	digits, _ := new(big.Int).SetString(strings.Replace(v.Rat().FloatString(t.Scale), ".", "", 1), 10)
	return digits
}

// twosComplement returns a number in the fewest big-endian bytes.
func twosComplement(n *big.Int) []byte {
	if n.Sign() >= 0 {
		return n.FillBytes(make([]byte, n.BitLen()/8+1))
	}
	encoded := twosComplement(new(big.Int).Not(n))
	for i := range encoded {
		encoded[i] = ^encoded[i]
	}
	return encoded
}

// encodeBound returns a value in Iceberg's single-value serialization. It reports false
// for what cannot be a bound, such as null or NaN. lower says which bound it is.
func encodeBound(v record.Value, t types.Type, lower bool) ([]byte, bool) {
	switch {
	case v.IsNull():
		return nil, false
	case t.Kind == types.String || t.Kind == types.Bytes:
		return append([]byte{}, v.String()...), t.Kind == types.Bytes || utf8.ValidString(v.String())
	case t.Kind == types.Bool && v.IsTrue():
		return []byte{1}, true
	case t.Kind == types.Bool:
		return []byte{0}, v.Kind() == record.Bool
	case t.Kind == types.Decimal && v.IsNumber():
		return twosComplement(unscaled(v, t)), true
	case (t.Kind == types.Float || t.Kind == types.Double) && v.IsNumber():
		f := v.Float()
		if f == 0 { // Iceberg sorts -0 before 0
			f = 0
			if lower {
				f = math.Copysign(0, -1)
			}
		}
		if t.Kind == types.Float {
			return binary.LittleEndian.AppendUint32(nil, math.Float32bits(float32(f))), true
		}
		return binary.LittleEndian.AppendUint64(nil, math.Float64bits(f)), true
	}
	n, ok := integer(v, t)
	encoded := binary.LittleEndian.AppendUint64(nil, uint64(n))
	if t.Kind == types.Int32 || t.Kind == types.Date {
		return encoded[:4], ok
	}
	return encoded, ok
}

// decodeBound undoes encodeBound, also for a column that has been widened since. It returns
// null for what it cannot read.
func decodeBound(encoded []byte, t types.Type) record.Value {
	float := t.Kind == types.Float || t.Kind == types.Double
	var v record.Value
	switch {
	case encoded == nil:
	case t.Kind == types.String || t.Kind == types.Bytes:
		return record.NewText(string(encoded), 0)
	case t.Kind == types.Bool && len(encoded) == 1:
		return record.NewBool(encoded[0] != 0)
	case t.Kind == types.Decimal && len(encoded) > 0:
		return table.DecodeDecimal(encoded, t.Scale)
	case float && len(encoded) == 4:
		v = parquet.FloatValue(float64(math.Float32frombits(binary.LittleEndian.Uint32(encoded))), 32)
	case float && len(encoded) == 8:
		v = parquet.FloatValue(math.Float64frombits(binary.LittleEndian.Uint64(encoded)), 64)
	case len(encoded) == 4:
		return fromInteger(int64(int32(binary.LittleEndian.Uint32(encoded))), t)
	case len(encoded) == 8:
		return fromInteger(int64(binary.LittleEndian.Uint64(encoded)), t)
	}
	if !v.IsNumber() {
		return record.Value{}
	}
	return v
}

// compare orders two values of one type that encodeBound accepts.
func compare(a, b record.Value) int {
	switch {
	case a.IsNumber():
		return record.CompareNumbers(a, b)
	case a.Kind() == record.Time:
		return cmp.Compare(a.Micros(), b.Micros())
	}
	return strings.Compare(a.String(), b.String())
}

// toAvro returns a partition value as the Avro library takes it.
func toAvro(v record.Value, t types.Type) (_ any, ok bool) {
	switch {
	case v.IsNull():
		return nil, true
	case t.Kind == types.String:
		return v.String(), true
	case t.Kind == types.Bytes:
		return []byte(v.String()), true
	case t.Kind == types.Bool:
		return v.IsTrue(), v.Kind() == record.Bool
	case t.Kind == types.Decimal && v.IsNumber():
		return table.NewDecimal(unscaled(v, t), t.Scale).Rat(), true
	case t.Kind == types.Float || t.Kind == types.Double:
		if v.IsNumber() {
			return v.Float(), true
		}
		return parquet.NotFinite(v)
	}
	return integer(v, t)
}

// fromAvro undoes toAvro, for whichever Avro type a manifest's writer chose.
func fromAvro(decoded any, t types.Type) record.Value {
	switch v := decoded.(type) {
	case bool:
		return record.NewBool(v)
	case int32:
		return fromInteger(int64(v), t)
	case int64:
		return fromInteger(v, t)
	case float32:
		return parquet.FloatValue(float64(v), 32)
	case float64:
		return parquet.FloatValue(v, 64)
	case string:
		return record.NewText(v, 0)
	case []byte:
		return decodeBound(v, t)
	case *big.Rat:
		return record.NewExact(v, t.Scale)
	case time.Time:
		n, _ := integer(record.NewTime(v.UnixMicro()), t)
		return fromInteger(n, t)
	}
	return record.Value{}
}
