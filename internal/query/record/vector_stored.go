package record

import (
	"encoding/binary"
	"math"
	"math/bits"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// This file has the typed loops for the stored form and the order key of a Value.

// AppendStored is Value.AppendStored for one row.
func (v *Vector) AppendStored(dst []byte, i int) []byte {
	var text string
	if v.Texts != nil {
		text = v.Texts[i]
	}
	switch {
	case v.IsMisfit(i) || len(text) >= 0x80 || v.Kind == Bool:
		return v.At(i).AppendStored(dst)
	case v.IsText():
		return unchecked.Append(append(dst, byte(v.Kind), byte(v.Traits[i]), byte(len(text))), text)
	case v.Kind == Decimal:
		dst = varint.AppendInt(append(dst, byte(Decimal), v.Scales[i]), v.Ints[i])
	case v.Kind == Time:
		dst = varint.AppendInt(append(dst, byte(Time), byte(v.Traits[i])), v.Ints[i])
	default:
		dst = varint.AppendInt(append(dst, byte(Float), 0), int64(math.Float64bits(v.Floats[i])))
	}
	dst = append(dst, byte(len(text)))
	if text == "" {
		return dst
	}
	return unchecked.Append(dst, text)
}

// ReadVector reads one stored value from the start of each text, and leaves the rest in its place.
func (a *Arena) ReadVector(stored []string) *Vector {
	var first Value
	for i := 0; i < len(stored) && first.IsNull(); i++ {
		text := stored[i]
		first = cutValue(&text)
	}
	v := a.vectorFor(first, len(stored))
	switch v.Kind {
	case Cell, Text:
		v.readTexts(stored)
	case Decimal, Time, Float:
		v.readNumbers(stored)
	default:
		for i := range stored {
			v.Put(i, cutValue(&stored[i]))
		}
	}
	return v
}

func (v *Vector) readTexts(stored []string) {
	texts, traits := v.Texts[:len(stored)], v.Traits[:len(stored)]
	for i, s := range stored {
		if len(s) >= 3 && Kind(s[0]) == v.Kind && s[2] < 0x80 && int(s[2]) <= len(s)-3 {
			end := 3 + int(s[2])
			texts[i], traits[i], stored[i] = s[3:end], Traits(s[1]), s[end:]
		} else {
			v.Put(i, cutValue(&stored[i]))
		}
	}
}

func (v *Vector) readNumbers(stored []string) {
	for i, s := range stored {
		if len(s) < 4 || Kind(s[0]) != v.Kind {
			v.Put(i, cutValue(&stored[i]))
			continue
		}
		number, size := varint.ReadInt(s[2:])
		rest := s[2+size:]
		switch {
		case size == 0 || rest == "" || rest[0] >= 0x80 || int(rest[0]) >= len(rest):
			v.Put(i, cutValue(&stored[i]))
			continue
		case rest[0] > 0 || v.Texts != nil:
			v.Put(i, Value{text: rest[1 : 1+rest[0]], bits: number, kind: v.Kind, attr: s[1]})
		case v.Kind == Decimal:
			v.Ints[i], v.Scales[i] = number, s[1]
		case v.Kind == Time:
			v.Ints[i], v.Traits[i] = number, Traits(s[1])
		default:
			v.Floats[i] = math.Float64frombits(uint64(number))
		}
		stored[i] = rest[1+rest[0]:]
	}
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
		if digits, scale, ok := shortDecimal(v.Floats[i]); ok {
			return appendPositiveKey(dst, uint64(digits), scale, descending)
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
	digits *= uint64(powersOfTen[16-length])
	pairs := pairsOf(digits/1e8) | pairsOf(digits%1e8)<<32 // the first in the lowest byte
	count := (bits.Len64(pairs) + 7) / 8                   // without the zeros at the end
	pairs += 0x0101010101010101 >> (64 - 8*uint(count))
	power, flip := uint16(length-scale+1<<15), -uint64(Bit(descending))
	pairs, power = pairs^flip, power^uint16(flip)
	dst = binary.LittleEndian.AppendUint64(append(dst, positiveKey^byte(flip), byte(power>>8), byte(power)), pairs)
	return dst[:len(dst)-7+count]
}

// pairsOf returns the four pairs of an eight-digit number as bytes, the first in the lowest.
func pairsOf(number uint64) uint64 {
	halves := number/1e4 | number%1e4<<32
	high := halves * 10486 >> 20 & 0x0000007f0000007f
	pairs := high | (halves-100*high)<<8
	return pairs&0xffff | pairs>>16
}
