package record

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"strconv"
	"strings"
)

// This file is the one total order of values: numbers, times, booleans, text,
// and last nulls.

// Rank returns v as what it is ordered as. A Cell is a number if it is spelled
// like one, and a Cell or Text is a time if it is spelled like one. The result is
// Bad if it can be read in two ways.
func (l Locale) Rank(a *Arena, v Value) Value {
	switch v.kind {
	case Cell:
		if number, ok := l.TryNumber(v); ok {
			return number
		}
		if IsNullWord(v.text) {
			return Value{}
		}
	case Time:
		return v.Spelled("")
	case List:
		return NewJSON(a.Text(v))
	}
	if !v.IsText() || !mayBeTime(v.text) {
		return v
	}
	moment, ok := l.TryTime(v)
	if !ok {
		return v
	}
	if moment.kind == Time {
		moment.text, moment.attr = v.text, v.attr // for Unranked
	}
	return moment
}

func mayBeTime(text string) bool {
	for i := range min(len(text), len("Wednesday, September 1")) {
		if text[i]-'0' <= 9 {
			return len(text) >= len("1/1/01")
		}
	}
	return false
}

// Unranked turns a time that Rank found in text back into that text.
func (v Value) Unranked() Value {
	if v.kind == Time && v.text != "" {
		return NewCell(v.text, v.Traits())
	}
	return v
}

// CompareRanked compares results of Rank, as their order keys would.
func CompareRanked(a, b Value) int {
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

// AppendOrderKey writes bytes that compare as the results of Rank do. No key
// starts with another, so several can be joined. Nulls are last either way.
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

// appendNumberKey writes the sign, the power of ten, and the digits in pairs. A
// Float counts as its shortest spelling.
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
	if digits = bytes.TrimRight(digits, "0"); len(digits) == 0 {
		return append(dst, zeroKey)
	}
	start := len(dst)
	dst = binary.BigEndian.AppendUint16(append(dst, positiveKey), uint16(power+1<<15))
	for digits = append(digits, '0'); len(digits) >= 2; digits = digits[2:] {
		dst = append(dst, (digits[0]-'0')*10+digits[1]-'0'+1)
	}
	if dst = append(dst, 0); negative {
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
