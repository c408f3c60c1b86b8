package convert

import (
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
		return decimalsWithin(a, c.locale.NumberVector(a, values), 0, 1<<63-1)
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

// decimalsWithin makes misfits of the numbers that have another scale, or digits beyond a limit.
func decimalsWithin(a *record.Arena, numbers *record.Vector, scale uint8, most int64) *record.Vector {
	if numbers.Kind != record.Decimal {
		return nil
	}
	checked := numbers
	for i, digits := range numbers.Ints {
		if numbers.Scales[i] != scale || digits > most || digits < -most {
			if checked == numbers {
				checked = numbers.Clone(a)
			}
			checked.Put(i, record.Value{})
		}
	}
	return checked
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
