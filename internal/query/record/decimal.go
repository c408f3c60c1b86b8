package record

import (
	"math/bits"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// plainDecimal is the fast path for a number of the form -?digits(.digits)? with up to 18
// bytes. The value keeps the text if that is a valid JSON number.
func plainDecimal(text string) (Value, bool) {
	if digits, scale, ok := shortDecimal(text); ok {
		return Value{text: text, bits: digits, kind: Decimal, attr: scale}, true
	}
	if len(text) == 0 || len(text) > maxScale {
		return Value{}, false
	}
	first := 0
	if text[0] == '-' {
		first = 1
	}
	var digits int64
	point := len(text)
	for i := first; i < len(text); i++ {
		if digit := text[i] - '0'; digit <= 9 {
			digits = digits*10 + int64(digit)
		} else if text[i] == '.' && point == len(text) && i+1 < len(text) {
			point = i
		} else {
			return Value{}, false
		}
	}
	if point == first {
		return Value{}, false
	}
	number := Value{text: text, bits: digits, kind: Decimal, attr: uint8(max(len(text)-point-1, 0))}
	if first == 1 {
		number.bits = -digits
	}
	if text[first] == '0' && point > first+1 {
		number.text = ""
	}
	return number, true
}

// shortDecimal is the fastest path, for a JSON number of up to eight bytes with no sign or
// exponent. It works on all bytes at once, because the processor could not predict the end
// of a loop. It may report false for any text, so callers need a fallback.
func shortDecimal(text string) (digits int64, scale uint8, ok bool) {
	const ones = 0x0101010101010101
	word, ok := unchecked.Peek8(text)
	if !ok || len(text) > 8 {
		return 0, 0, false
	}
	// Turn the digits into their values, and right-align them after leading zeros.
	word ^= '0' * ones
	leadingZero := word&0xff == 0 && len(text) > 1 && byte(word>>8) <= 9
	size := uint(len(text)) * 8
	word <<= (64 - size) & 63
	if others := ((word + 0x76*ones) | word) & (0x80 * ones); others != 0 {
		at := uint(bits.TrailingZeros64(others)) & 56
		if others&(others-1) != 0 || byte(word>>at) != '.'^'0' || at == 56 || at == 64-size {
			return 0, 0, false
		}
		before := uint64(1)<<at - 1
		word, scale = word&before<<8|word&^(before<<8|0xff), uint8(7-at/8)
	}
	word = (word * (10<<8 + 1) >> 8) & 0x00ff00ff00ff00ff
	word = (word * (100<<16 + 1) >> 16) & 0x0000ffff0000ffff
	return int64(word * (10000<<32 + 1) >> 32), scale, !leadingZero
}
