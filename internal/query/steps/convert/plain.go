package convert

import (
	"math"
	"time"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// convertPlain is the fast path of Convert, for the values that need no more than reading. It
// leaves the others as misfits, and returns nil if it has no loop for the declared type.
func (c *Converter) convertPlain(a *record.Arena, values *record.Vector) *record.Vector {
	switch t := c.declared; {
	case t.Kind == types.Number:
		return c.locale.NumberVector(a, values)
	case t.Kind == types.Int64:
		return decimalsWithin(a, c.locale.NumberVector(a, values), 0, math.MaxInt64)
	case t.Kind == types.Int32:
		return decimalsWithin(a, c.locale.NumberVector(a, values), 0, math.MaxInt32)
	case t.Kind == types.Bool:
		return c.locale.BoolVector(a, values)
	case t.Kind == types.Date && values.IsText():
		return isoDates(a, values)
	case t.Kind == types.Decimal && t.Scale <= 18:
		return decimalsWithin(a, c.locale.NumberVector(a, values), uint8(t.Scale), record.PowerOfTen(uint8(min(t.Precision, 18)))-1)
	case t.Kind == types.Double:
		return floats(a, c.locale.NumberVector(a, values))
	case (t.Kind == types.Micros || t.Kind == types.Nanos) && !t.Zoneless:
		return c.locale.TimeVector(a, values)
	case t.Kind == types.String && values.IsText():
		texts := values.Clone(a)
		texts.Kind = record.Text
		for i, text := range texts.Texts {
			texts.Traits[i] &^= record.Binary
			if text == "" {
				texts.Put(i, toText(c.locale, values.At(i)))
			}
		}
		return texts
	}
	return nil
}

// decimalsWithin gives numbers one scale. It makes misfits of those that have more places, or
// digits beyond a limit.
func decimalsWithin(a *record.Arena, numbers *record.Vector, scale uint8, most int64) *record.Vector {
	if numbers.Kind != record.Decimal {
		return nil
	}
	checked := numbers
	for i, digits := range numbers.Ints {
		own := numbers.Scales[i]
		if own == scale && -most <= digits && digits <= most {
			continue
		}
		if checked == numbers {
			checked = numbers.Clone(a)
		}
		unit := record.PowerOfTen(scale - min(own, scale))
		if own > scale || numbers.IsMisfit(i) || digits > most/unit || digits < -most/unit {
			checked.Put(i, record.Value{})
			continue
		}
		checked.Ints[i], checked.Scales[i] = digits*unit, scale
		if checked.Texts != nil {
			checked.Texts[i] = ""
		}
	}
	return checked
}

// isoDates reads the texts that are like 2024-05-01. The others become misfits, unchanged.
func isoDates(a *record.Arena, texts *record.Vector) *record.Vector {
	dates := a.NewVector(record.Time, texts.Len)
	for i, text := range texts.Texts {
		value, ok := isoDate(text)
		if !ok {
			value = texts.At(i)
		}
		dates.Put(i, value)
	}
	return dates
}

// isoDate is several times faster than time.Parse.
func isoDate(text string) (record.Value, bool) {
	if len(text) != len(time.DateOnly) || text[4] != '-' || text[7] != '-' {
		return record.Value{}, false
	}
	n := 0
	for _, at := range [...]int{0, 1, 2, 3, 5, 6, 8, 9} {
		if text[at]-'0' > 9 {
			return record.Value{}, false
		}
		n = n*10 + int(text[at]-'0')
	}
	year, month, day := n/10000, n/100%100, n%100
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	valid := year >= 1000 && 1 <= month && month <= 12 && 1 <= day && (day <= 28 || date.Day() == day)
	return record.NewDate(date.Unix() / (24 * 60 * 60)), valid
}

func floats(a *record.Arena, numbers *record.Vector) *record.Vector {
	if !numbers.IsNumber() {
		return nil
	}
	converted := a.NewVector(record.Float, numbers.Len)
	copy(converted.Floats, numbers.AsFloats(a))
	for _, i := range numbers.Misfits(a) {
		converted.Put(int(i), record.Value{})
	}
	return converted
}
