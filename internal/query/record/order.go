package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// This file defines the order in which values sort: numbers, then times, booleans,
// text, and nulls last.

// SortValue converts v to the type by which it sorts. A Cell sorts as a number if it is
// spelled like one, and a Cell or Text sorts as a time if it is spelled like one. The
// result is Bad if the text is ambiguous.
func (l Locale) SortValue(a *Arena, v Value) Value {
	switch v.kind {
	case Cell:
		if number, ok := l.TryNumber(v); ok {
			return number
		}
		if IsNullWord(v.text) {
			return Value{}
		}
	case Time:
		if l.Zone == nil || v.Traits()&zoneless == 0 {
			return v.WithText("")
		}
		// It sorts by its instant. For Original, the text holds what its clock shows.
		v.bits, v.text = l.place(v.bits), a.Keep(strconv.AppendInt(a.Buffer(), v.bits, 10))
		return v
	case List:
		return NewJSON(a.Text(v))
	}
	if !v.IsText() || v.IsBinary() || !mayBeTime(v.text) {
		return v
	}
	moment, ok := l.TryTime(v)
	if !ok {
		return v
	}
	if moment.kind == Time {
		moment.text, moment.attr = v.text, v.attr // for Original
	}
	return moment
}

// mayBeTime is a quick test that rules out most text that is not a time.
func mayBeTime(text string) bool {
	for i := range min(len(text), len("Wednesday, September 1")) {
		if text[i]-'0' <= 9 {
			return len(text) >= len("1/1/01")
		}
	}
	return false
}

// Original returns the text, date or wall-clock time from which SortValue made an instant.
// It returns other values unchanged.
func (v Value) Original() Value {
	switch {
	case v.kind != Time || v.text == "":
		return v
	case v.Traits()&zoneless != 0:
		v.bits, _ = strconv.ParseInt(v.text, 10, 64)
		return v.WithText("")
	}
	return NewCell(v.text, v.Traits())
}

// CompareSortValues compares two results of SortValue. It agrees with AppendOrderKey.
func CompareSortValues(a, b Value) int {
	if x, y, _, ok := align(a, b); ok {
		return cmp.Compare(x, y)
	}
	switch {
	case a.kind == Time && b.kind == Time, a.kind == Bool && b.kind == Bool:
		return cmp.Compare(a.bits, b.bits)
	case a.kind == Float && b.kind == Float:
		return cmp.Compare(a.Float(), b.Float())
	case a.IsText() && b.IsText():
		return strings.Compare(a.text, b.text)
	}
	var x, y [48]byte
	return bytes.Compare(a.AppendOrderKey(x[:0], false), b.AppendOrderKey(y[:0], false))
}

// HeadOf returns a number that sorts as the first eight bytes of a text do.
func HeadOf(text string) uint64 {
	word, ok := unchecked.Peek8(text)
	if !ok {
		var head [8]byte
		copy(head[:], text)
		word = binary.LittleEndian.Uint64(head[:])
	}
	return bits.ReverseBytes64(word) &^ (math.MaxUint64 >> (8 * min(len(text), 8)))
}

// The first byte of an order key.
const (
	negativeKey = iota + 1
	zeroKey
	positiveKey
	timeKey
	boolKey
	textKey
	nullKey = 0xff
)

// AppendOrderKey encodes a result of SortValue so that bytes.Compare gives the sort order.
// No key is a prefix of another, so the keys of several fields can be concatenated. Nulls
// sort last in both directions.
func (v Value) AppendOrderKey(dst []byte, descending bool) []byte {
	start := len(dst)
	switch {
	case v.IsNull():
		return append(dst, nullKey)
	case v.IsNumber():
		dst = v.appendNumberKey(dst)
	case v.kind == Time:
		dst = binary.BigEndian.AppendUint64(append(dst, timeKey), uint64(v.bits)^1<<63)
	case v.kind == Bool:
		dst = append(dst, boolKey, byte(v.bits))
	default:
		dst = append(dst, textKey)
		for part := range strings.SplitSeq(v.text, "\x00") {
			dst = append(append(dst, part...), 0, 1)
		}
		dst[len(dst)-1] = 0
	}
	if descending {
		invert(dst[start:])
	}
	return dst
}

// appendNumberKey encodes a number as its sign, its power of ten, and its digits in pairs.
// A Float is encoded as its shortest decimal form.
func (v Value) appendNumberKey(dst []byte) []byte {
	var room [40]byte
	digits, scale := room[:0], 0
	switch v.kind {
	case Decimal:
		digits, scale = strconv.AppendInt(digits, v.bits, 10), int(v.attr)
	case Float:
		digits = strconv.AppendFloat(digits, v.Float(), 'f', -1, 64)
	default:
		digits = append(digits, v.text...)
	}
	if point := bytes.IndexByte(digits, '.'); point >= 0 {
		digits, scale = append(digits[:point], digits[point+1:]...), len(digits)-point-1
	}
	negative := digits[0] == '-'
	for len(digits) > 0 && digits[0] <= '0' {
		digits = digits[1:]
	}
	power := len(digits) - scale
	digits = bytes.TrimRight(digits, "0")
	if len(digits) == 0 {
		return append(dst, zeroKey)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(append(dst, positiveKey), uint16(power+1<<15))
	digits = append(digits, '0')
	for ; len(digits) >= 2; digits = digits[2:] {
		dst = append(dst, (digits[0]-'0')*10+digits[1]-'0'+1)
	}
	dst = append(dst, 0)
	if negative {
		invert(dst[start:])
		dst[start] = negativeKey
	}
	return dst
}

func invert(key []byte) {
	for i := range key {
		key[i] = ^key[i]
	}
}
