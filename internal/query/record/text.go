package record

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// String returns v as AppendText writes it.
func (v Value) String() string {
	if v.kind != List && v.text != "" {
		return v.text
	}
	return string(v.AppendText(nil))
}

// AppendText writes v as text. A null is empty, and a list is JSON.
func (v Value) AppendText(dst []byte) []byte {
	if v.kind == List {
		return v.AppendJSON(dst)
	}
	if v.text != "" {
		return unchecked.Append(dst, v.text)
	}
	switch v.kind {
	case Decimal:
		return AppendDecimal(dst, v.bits, int(v.attr))
	case Float:
		return appendFloat(dst, v.floatBits())
	case Bool:
		return strconv.AppendBool(dst, v.bits != 0)
	case Time:
		return v.Time().AppendFormat(dst, v.layout())
	}
	return dst
}

func appendFloat(dst []byte, f float64) []byte {
	if digits, scale, ok := shortDecimal(f); ok {
		return AppendDecimal(dst, digits, scale)
	}
	format := byte('f')
	if size := math.Abs(f); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	return strconv.AppendFloat(dst, f, format, -1, 64)
}

// AppendJSON writes v as JSON, which is valid if v is ValidUTF8.
func (v Value) AppendJSON(dst []byte) []byte {
	switch v.kind {
	case Null, Absent:
		return append(dst, "null"...)
	case Cell, Text, Bad:
		if v.Traits()&Plain != 0 {
			return append(unchecked.Append(append(dst, '"'), v.text), '"')
		}
		if v.IsBinary() {
			return append(v.AppendBase64(append(dst, '"')), '"')
		}
		return jsonscan.AppendQuoted(dst, v.text)
	case Time:
		return append(v.AppendText(append(dst, '"')), '"')
	case List:
		dst = append(dst, '[')
		for i, element := range v.List() {
			if i > 0 {
				dst = append(dst, ',')
			}
			dst = element.AppendJSON(dst)
		}
		return append(dst, ']')
	}
	return v.AppendText(dst)
}

// AppendBase64 writes the bytes of a Text in base64.
func (v Value) AppendBase64(dst []byte) []byte {
	return base64.StdEncoding.AppendEncode(dst, unchecked.Bytes(v.text))
}

// BytesFromJSON returns the bytes for which a Text inside a nested value stands. It returns any
// other value as it is.
func (v Value) BytesFromJSON() Value {
	if v.kind != Text || v.IsBinary() {
		return v
	}
	decoded, err := base64.StdEncoding.DecodeString(v.text)
	if err != nil {
		return v
	}
	return NewText(unchecked.String(decoded), Binary)
}

// AppendDecimal writes digits divided by ten to the power of scale, which is at most 18.
func AppendDecimal(dst []byte, digits int64, scale int) []byte {
	size := uint64(digits)
	if digits < 0 {
		dst, size = append(dst, '-'), -size
	}
	if size < 1e8 && scale < 8 {
		return appendShortDecimal(dst, size, uint(scale))
	}
	if scale == 0 {
		return strconv.AppendUint(dst, size, 10)
	}
	unit := uint64(powersOfTen[scale])
	dst = strconv.AppendUint(dst, size/unit, 10)
	// The leading 1 keeps the fraction's zeros, and is then replaced by the point.
	point := len(dst)
	dst = strconv.AppendUint(dst, unit+size%unit, 10)
	dst[point] = '.'
	return dst
}

// appendShortDecimal computes eight digits at once, because the processor could not predict
// the end of a loop.
func appendShortDecimal(dst []byte, size uint64, scale uint) []byte {
	word := size/1e4 | size%1e4<<32
	high := word * 10486 >> 20 & 0x0000007f0000007f
	word = high | (word-100*high)<<16
	high = word * 103 >> 10 & 0x000f000f000f000f
	word = high | (word-10*high)<<8
	zeros := min(uint(bits.TrailingZeros64(word))/8, 7-scale)
	word += 0x3030303030303030
	whole := len(dst) + int(8-scale-zeros)
	dst = binary.LittleEndian.AppendUint64(dst, word>>(8*zeros&63))[:whole]
	if scale == 0 {
		return dst
	}
	return binary.LittleEndian.AppendUint64(append(dst, '.'), word>>(8*(8-scale)&63))[:whole+1+int(scale)]
}
