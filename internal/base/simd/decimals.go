package simd

import (
	"bytes"
	"math/bits"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// ParseDecimals reads short JSON numbers without exponents: for -12.5, the digits -125 and the
// scale 1. It writes the indexes of the texts that it leaves to others, and returns how many
// there are. It may leave any text, so callers need a fallback. All slices have one length.
func ParseDecimals(texts []string, digits []int64, scales []uint8, others []uint32) (n int) {
	digits, scales, others = digits[:len(texts)], scales[:len(texts)], others[:len(texts)]
	if Vector && len(texts) > 0 {
		return parseDecimalsVector(texts, &digits[0], &scales[0], &others[0], decimalForms())
	}
	for i, text := range texts {
		var ok bool
		digits[i], scales[i], ok = ShortDecimal(text)
		if !ok {
			digits[i], scales[i], others[n] = 0, 0, uint32(i)
			n++
		}
	}
	return n
}

// ShortDecimal is ParseDecimals for one text of up to eight bytes with no sign. It works on
// all bytes at once, because the processor could not predict the end of a loop.
func ShortDecimal(text string) (digits int64, scale uint8, ok bool) {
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

// AllEqual reports whether all elements are the same.
func AllEqual[T ~uint8](s []T) bool {
	return len(s) < 2 || bytes.Equal(unchecked.BytesOf(s[1:]), unchecked.BytesOf(s[:len(s)-1]))
}
