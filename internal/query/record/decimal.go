package record

import (
	"math"

	"github.com/streamer/streamer/internal/base/simd"
)

// shortDecimal returns the shortest decimal that identifies a float, if that is not zero and has at
// most six places, as amounts do. It is several times faster than strconv.
func shortDecimal(f float64) (digits int64, scale int, ok bool) {
	millionths := math.RoundToEven(f * 1e6)
	if size := math.Abs(millionths); size == 0 || size >= 1e15 || millionths/1e6 != f {
		return 0, 0, false
	}
	digits, scale = int64(millionths), 6
	// These compile to no branches, which the processor could not predict.
	if short := digits / 1e3; short*1e3 == digits {
		digits, scale = short, scale-3
	}
	if short := digits / 100; short*100 == digits {
		digits, scale = short, scale-2
	}
	if short := digits / 10; short*10 == digits {
		digits, scale = short, scale-1
	}
	return digits, scale, true
}

// plainDecimal is the fast path for a number of the form -?digits(.digits)? with up to 18
// bytes. The value keeps the text if that is a valid JSON number.
func plainDecimal(text string) (Value, bool) {
	if digits, scale, ok := simd.ShortDecimal(text); ok {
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
