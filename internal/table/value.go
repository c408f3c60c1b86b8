package table

import (
	"encoding/json"
	"fmt"
	"math/big"
	"strconv"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/varint"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A Value is a scalar that owns its memory, and that a checkpoint can hold.
type Value struct{ record.Value }

// MarshalJSON implements json.Marshaler.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.AppendStored(nil)) }

// UnmarshalJSON implements json.Unmarshaler.
func (v *Value) UnmarshalJSON(encoded []byte) error {
	var stored varint.Reader
	if err := json.Unmarshal(encoded, &stored.Rest); err != nil {
		return err
	}
	v.Value = record.ReadValue(&stored)
	if stored.Damaged {
		return checkpoint.ErrDamaged
	}
	return nil
}

// ParseValue reads the text of a scalar. A time without a zone is in UTC.
func ParseValue(text string, t types.Type) (Value, error) {
	v := convert(record.Locale{Spelling: record.DecimalPoint}, record.NewText(text, 0), t)
	if isText(t) || !v.IsText() && v.Kind() != record.Bad {
		return Value{v}, nil
	}
	if _, err := strconv.ParseFloat(text, 64); err == nil && isFloat(t) { // NaN and the infinities stay text
		return Value{v}, nil
	}
	return Value{}, fmt.Errorf("%q is not of the type %s", text, t)
}

// DecodeDecimal reads the digits of a decimal, which are big-endian and in two's complement.
func DecodeDecimal(stored []byte, scale int) record.Value {
	digits := new(big.Int).SetBytes(stored)
	if stored[0] >= 0x80 {
		digits.Sub(digits, new(big.Int).Lsh(big.NewInt(1), uint(8*len(stored))))
	}
	return NewDecimal(digits, scale)
}

// NewDecimal returns digits divided by ten to the power of scale.
func NewDecimal(digits *big.Int, scale int) record.Value {
	unit := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil)
	return record.NewExact(new(big.Rat).SetFrac(digits, unit), scale)
}

func isText(t types.Type) bool  { return t.Kind == types.String || t.Kind == types.Bytes }
func isFloat(t types.Type) bool { return t.Kind == types.Float || t.Kind == types.Double }
func isTime(t types.Type) bool  { return t.Kind == types.Date || t.Kind == types.Micros }

// convert returns a value as one of a scalar type. It returns v itself if v is none.
func convert(locale record.Locale, v record.Value, t types.Type) record.Value {
	converted := v
	switch {
	case isText(t) || v.IsNull():
	case t.Kind == types.Date:
		converted = convertDate(locale, v)
	case t.Kind == types.Micros && t.Zoneless:
		converted = record.Locale{Spelling: locale.Spelling}.Time(v)
		if converted.Kind() == record.Time {
			converted = record.NewWallClock(converted.Micros())
		}
	case t.Kind == types.Micros:
		converted = locale.Time(v)
	case !v.IsText():
	case t.Kind == types.Bool:
		converted = locale.Bool(v)
	default:
		converted = locale.Number(v)
	}
	if converted.Kind() == record.Bad {
		return v
	}
	return converted
}

const microsPerDay = 24 * 60 * 60 * 1e6

// convertDate takes only what has no time of day.
func convertDate(locale record.Locale, v record.Value) record.Value {
	moment := record.Locale{Spelling: locale.Spelling}.Time(v)
	switch {
	case moment.IsNull():
		return moment
	case moment.Kind() == record.Time && moment.Micros()%microsPerDay == 0:
		return record.NewDate(moment.Micros() / microsPerDay)
	}
	return v
}
