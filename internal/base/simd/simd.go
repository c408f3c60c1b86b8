// Package simd has the vectorised loops (kernels) that the parsers and writers share. Each runs
// on AVX2 if the processor has it, and otherwise on a portable version. Positions also has one
// for AVX-512. GODEBUG=cpu.avx2=off, the build tag purego and -race select the portable ones. The
// kernels only find and copy bytes. Interpreting them is left to their callers, so that logic
// exists only once.
package simd

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"strings"

	"github.com/segmentio/asm/utf8"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// Only tests change these.
var (
	// Vector selects the AVX2 kernels.
	Vector = hasVector
	// Wide prefers those that use AVX-512, where Vector is set.
	Wide = hasWide
)

// A Set is a set of ASCII bytes.
type Set struct {
	nibbles [16]byte // by low nibble, a bit for each high nibble
	has     [256]byte
	// candidates is a filter for the portable kernel: a bound and three bytes. Every member is
	// less than the bound or equal to one of the bytes.
	candidates [4]uint64
}

// NewSet returns the set of the given bytes, which must be ASCII.
func NewSet(members string) *Set {
	set := new(Set)
	for _, c := range []byte(members) {
		set.nibbles[c&15] |= 1 << (c >> 4)
		set.has[c] = 1
	}
	sorted := slices.Compact(slices.Sorted(slices.Values([]byte(members))))
	set.candidates[0] = 1
	for i, c := range slices.Backward(sorted) {
		if slot := len(sorted) - i; slot < len(set.candidates) {
			set.candidates[slot] = uint64(c)
		} else {
			set.candidates[0] = max(set.candidates[0], uint64(c)+1)
		}
	}
	return set
}

// Has reports whether c is in the set.
func (s *Set) Has(c byte) bool { return s.has[c] != 0 }

// Controls are the ASCII bytes below the space.
const Controls = "\x00\x01\x02\x03\x04\x05\x06\x07\x08\t\n\x0b\x0c\r\x0e\x0f" +
	"\x10\x11\x12\x13\x14\x15\x16\x17\x18\x19\x1a\x1b\x1c\x1d\x1e\x1f"

// Width is how many bytes the vector loop handles per step. Shorter texts take a slower
// path.
const Width = 64

const (
	stride = 8 << 10 // Positions grows its result for this many bytes at a time
	slack  = 64      // the vector loop writes this far past its last position
)

// Positions appends the position of every byte of text that is in the set, and
// reports whether text is all ASCII.
func (s *Set) Positions(positions []uint32, text string) (_ []uint32, ascii bool) {
	ascii = true
	for from := 0; from < len(text); {
		to := min(from+stride, len(text))
		positions = slices.Grow(positions, to-from+slack)
		room := positions[len(positions):cap(positions)]
		var count int
		var high bool
		switch {
		case Vector && Wide:
			count, high = positionsWide(&room[0], text[:to], from, &s.nibbles)
		case Vector && to >= Width:
			count, high = positionsVector(&room[0], text[:to], from, &s.nibbles)
		default:
			count, high = s.positionsPortable(room, text[:to], from)
		}
		positions, ascii, from = positions[:len(positions)+count], ascii && !high, to
	}
	return positions, ascii
}

// positionsPortable writes the positions of the members in text[from:] to room. It returns
// their number, and whether any byte is not ASCII. It builds a bit mask for each step, as
// the vector loop does, but eight bytes at a time.
func (s *Set) positionsPortable(room []uint32, text string, from int) (count int, high bool) {
	const ones = 0x0101010101010101
	var all uint64
	bytes := unchecked.Bytes(text)
	below, first, second, third := s.candidates[0]*ones, s.candidates[1]*ones, s.candidates[2]*ones, s.candidates[3]*ones
	for ; from+Width <= len(bytes); from += Width {
		var mask uint64
		step := (*[Width]byte)(bytes[from:])
		for at := 0; at < Width; at += 8 {
			word := binary.LittleEndian.Uint64(step[at:])
			all |= word
			// Set each byte's high bit. A subtraction clears it only if the byte is less than the subtrahend.
			word |= 0x80 * ones
			others := (word - below) & ((word ^ first) - ones) & ((word ^ second) - ones) & ((word ^ third) - ones)
			mask = mask>>8 | (^others&(0x80*ones))*0x0002040810204081&(0xff<<56)
		}
		for ; mask != 0; mask &= mask - 1 {
			at := bits.TrailingZeros64(mask) & (Width - 1)
			room[count] = uint32(from + at)
			count += int(s.has[step[at]])
		}
	}
	// Writing every position and keeping only the members avoids a branch that cannot be predicted.
	for ; from < len(bytes); from++ {
		room[count] = uint32(from)
		count += int(s.has[bytes[from]])
		all |= uint64(bytes[from])
	}
	return count, all&(0x80*ones) != 0
}

// Index is like strings.Index, but stays fast when the first byte of part is common in
// text.
func Index(text, part string) int {
	from := 0
	// After too many false matches, fall back to strings.Index, whose worst case is linear.
	for misses := 0; Vector && len(part) > 1 && len(text)-from-len(part) >= Width/2-1 && misses < 16+from/Width; misses++ {
		i := nearMatchVector(text[from:], part)
		if i < 0 {
			return -1
		}
		from += i
		if text[from:from+len(part)] == part {
			return from
		}
		from++
	}
	if i := strings.Index(text[from:], part); i >= 0 {
		return from + i
	}
	return -1
}

// Contains reports whether part is within text.
func Contains(text, part string) bool { return Index(text, part) >= 0 }

// ValidUTF8 is like utf8.ValidString, but is also vectorised for text that is not ASCII.
func ValidUTF8(text string) bool { return utf8.Valid(unchecked.Bytes(text)) }
