package codec

import (
	"math"
	"strconv"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var texts = converter{
	stored: types.Of(types.String),
	fill:   fillTexts,
	value: func(_ *record.Arena, at unchecked.Address) record.Value {
		return record.NewText(*unchecked.As[string](at), 0)
	},
	vector: func(c *conversion, from slots, n int) *record.Vector {
		texts := c.arena.Texts.Take(n)
		for i := range texts {
			texts[i] = *unchecked.As[string](from.at(i))
		}
		return c.arena.TextVector(texts)
	},
}

// fillTexts copies the texts, because the user may keep them. It uses one allocation for
// the column.
func fillTexts(c *conversion, values *record.Vector, to slots) {
	texts := values.Texts
	if !values.IsText() || values.Misfit != nil {
		texts = c.arena.Texts.Take(values.Len)
		for i := range texts {
			texts[i] = c.arena.Text(values.At(i))
		}
	}
	size := unchecked.Spare
	for _, text := range texts {
		size += len(text)
	}
	all := make([]byte, 0, size)
	for i, text := range texts {
		if text != "" {
			all = unchecked.Append(all, text)
			*unchecked.As[string](to.at(i)) = unchecked.String(all[len(all)-len(text):])
		}
	}
}

// A dictionary is a copy of the distinct texts of a coded column, which its structs share.
type dictionary struct {
	entries *record.Vector
	texts   []string
}

func (d *dictionary) fill(c *conversion, codes []uint32, entries *record.Vector, to slots) {
	if d.entries != entries {
		d.entries, d.texts = entries, make([]string, entries.Len)
		fillTexts(c, entries, slotsOf(d.texts, new(field)))
	}
	for i, code := range codes {
		*unchecked.As[string](to.at(i)) = d.texts[code]
	}
}

var byteSlices = converter{
	stored: types.Of(types.Bytes),
	fill: func(c *conversion, values *record.Vector, to slots) {
		for i, v := range values.Values(&c.arena) {
			if !v.IsEmpty() {
				*unchecked.As[[]byte](to.at(i)) = v.AppendText([]byte{})
			}
		}
	},
	value: func(_ *record.Arena, at unchecked.Address) record.Value {
		if *unchecked.As[[]byte](at) == nil {
			return record.Value{}
		}
		return record.NewText(unchecked.String(*unchecked.As[[]byte](at)), 0)
	},
}

var bools = converter{
	stored: types.Of(types.Bool),
	fill: func(c *conversion, values *record.Vector, to slots) {
		truths := c.locale.BoolVector(&c.arena, values)
		for i := range truths.Len {
			if truths.IsMisfit(i) {
				c.misfit(i, truths.At(i))
			} else {
				*unchecked.As[bool](to.at(i)) = truths.Bools[i]
			}
		}
	},
	value: func(_ *record.Arena, at unchecked.Address) record.Value {
		return record.NewBool(*unchecked.As[bool](at))
	},
}

type integer interface {
	int | int8 | int16 | int32 | int64 | uint | uint8 | uint16 | uint32 | uint64
}

func integers[N integer]() converter {
	signed := ^N(0) < 0
	stored := types.Of(types.Int64)
	if !signed && unchecked.SizeOf[N]() == 8 {
		stored.Kind = types.Uint64
	}
	return converter{stored: stored, fill: fillIntegers[N], vector: integerVector[N], value: func(_ *record.Arena, at unchecked.Address) record.Value {
		if !signed {
			return parquet.Unsigned(uint64(*unchecked.As[N](at)))
		}
		return record.NewInt(int64(*unchecked.As[N](at)))
	}}
}

func integerVector[N integer](c *conversion, from slots, n int) *record.Vector {
	numbers := c.arena.NewVector(record.Decimal, n)
	clear(numbers.Scales)
	for i := range numbers.Ints {
		number := *unchecked.As[N](from.at(i))
		numbers.Ints[i] = int64(number)
		if int64(number) < 0 && number > 0 { // it is too large for an int64
			numbers.Put(i, c.valueAt(from, i))
		}
	}
	return numbers
}

func fillIntegers[N integer](c *conversion, values *record.Vector, to slots) {
	signed, numbers := ^N(0) < 0, c.locale.NumberVector(&c.arena, values)
	for i := range numbers.Len {
		var n int64
		whole := numbers.Kind == record.Decimal && numbers.Scales[i] == 0 && !numbers.IsMisfit(i)
		if whole {
			n = numbers.Ints[i]
		} else {
			n, whole = numbers.At(i).Int()
		}
		if whole && int64(N(n)) == n && (signed || n >= 0) {
			*unchecked.As[N](to.at(i)) = N(n)
		} else if u, err := strconv.ParseUint(numbers.At(i).String(), 10, 64); err == nil && !signed && uint64(N(u)) == u {
			*unchecked.As[N](to.at(i)) = N(u)
		} else {
			c.misfit(i, numbers.At(i))
		}
	}
}

func floats[F float32 | float64]() converter {
	bits, stored := unchecked.SizeOf[F]()*8, types.Of(types.Double)
	convert := converter{stored: stored, fill: fillFloats[F], vector: floatVector, value: func(_ *record.Arena, at unchecked.Address) record.Value {
		return parquet.FloatValue(float64(*unchecked.As[F](at)), bits)
	}}
	if bits == 32 {
		convert.stored.Kind, convert.vector = types.Float, nil
	}
	return convert
}

func floatVector(c *conversion, from slots, n int) *record.Vector {
	numbers := c.arena.NewVector(record.Float, n)
	for i := range numbers.Floats {
		f := *unchecked.As[float64](from.at(i))
		numbers.Floats[i] = f
		if !(math.Abs(f) <= math.MaxFloat64) {
			numbers.Put(i, c.valueAt(from, i))
		}
	}
	return numbers
}

func fillFloats[F float32 | float64](c *conversion, values *record.Vector, to slots) {
	numbers := c.locale.NumberVector(&c.arena, values)
	if numbers.IsNumber() && numbers.Misfit == nil && unchecked.SizeOf[F]() == 8 {
		for i, f := range numbers.AsFloats(&c.arena) {
			*unchecked.As[F](to.at(i)) = F(f)
		}
		return
	}
	for i, number := range numbers.Values(&c.arena) {
		if number.IsNumber() {
			if f := F(number.Float()); math.Abs(float64(f)) <= math.MaxFloat64 {
				*unchecked.As[F](to.at(i)) = f
				continue
			}
		}
		if f, ok := parquet.NotFinite(values.At(i)); ok {
			*unchecked.As[F](to.at(i)) = F(f)
		} else {
			c.misfit(i, number)
		}
	}
}
