package record

import (
	"math/bits"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// This file has the typed loops for the stored form and the order key of a Value.

// AppendStored is Value.AppendStored for one row.
func (v *Vector) AppendStored(dst []byte, i int) []byte {
	if v.IsText() && (v.Misfit == nil || !v.Misfit[i]) && len(v.Texts[i]) < 0x80 {
		return unchecked.Append(append(dst, byte(v.Kind), byte(v.Traits[i]), byte(len(v.Texts[i]))), v.Texts[i])
	}
	return v.At(i).AppendStored(dst)
}

// ReadVector reads one stored value from the start of each text, and leaves the rest in its place.
func (a *Arena) ReadVector(stored []string) *Vector {
	if len(stored) == 0 || len(stored[0]) == 0 || Kind(stored[0][0])-Cell > Text-Cell {
		values := a.Values.Take(len(stored))
		for i := range stored {
			values[i] = cutValue(&stored[i])
		}
		return a.Unbox(values)
	}
	v := a.NewVector(Kind(stored[0][0]), len(stored))
	texts, traits := v.Texts[:len(stored)], v.Traits[:len(stored)]
	for i, s := range stored {
		if len(s) >= 3 && Kind(s[0]) == v.Kind && s[2] < 0x80 && int(s[2]) <= len(s)-3 {
			end := 3 + int(s[2])
			texts[i], traits[i], stored[i] = s[3:end], Traits(s[1]), s[end:]
		} else {
			v.Put(i, cutValue(&stored[i]))
		}
	}
	return v
}

func cutValue(stored *string) Value {
	r := varint.NewReader(*stored)
	value := ReadValue(&r)
	*stored = unchecked.String(r.Rest)
	return value
}

// AppendOrderKey is Value.AppendOrderKey for one row.
func (v *Vector) AppendOrderKey(dst []byte, i int, descending bool) []byte {
	switch {
	case v.IsMisfit(i):
	case v.Kind == Decimal && v.Ints[i] > 0 && v.Ints[i] < 1e14:
		return appendPositiveKey(dst, uint64(v.Ints[i]), int(v.Scales[i]), descending)
	case v.Kind == Float && v.Floats[i] > 0 && v.Floats[i] < 1e8:
		if short, ok := finiteFloat(v.Floats[i]).shortDecimal(); ok {
			return appendPositiveKey(dst, uint64(short.bits), int(short.attr), descending)
		}
	case v.IsText() && !descending && strings.IndexByte(v.Texts[i], 0) < 0:
		return append(unchecked.Append(append(dst, textKey), v.Texts[i]), 0, 0)
	}
	return v.At(i).AppendOrderKey(dst, descending)
}

// appendPositiveKey appends the order key of a decimal of at most 14 digits, whose pairs fit a word.
func appendPositiveKey(dst []byte, digits uint64, scale int, descending bool) []byte {
	length := bits.Len64(digits) * 1233 >> 12 // the logarithm to base ten, or one more
	length += Bit(digits >= uint64(powersOfTen[length]))
	digits *= uint64(1 + length&1*9)
	var pairs uint64 // the first in the lowest byte
	for ; digits > 0; digits /= 100 {
		pairs = pairs<<8 | digits%100
	}
	count := (bits.Len64(pairs) + 7) / 8 // without the zeros at the end
	pairs += 0x0101010101010101 >> (64 - 8*uint(count))
	power, flip := uint16(length-scale+1<<15), -uint64(Bit(descending))
	pairs, power = pairs^flip, power^uint16(flip)
	dst = append(dst, positiveKey^byte(flip), byte(power>>8), byte(power),
		byte(pairs), byte(pairs>>8), byte(pairs>>16), byte(pairs>>24), byte(pairs>>32), byte(pairs>>40), byte(pairs>>48), byte(pairs>>56))
	return dst[:len(dst)-7+count]
}
