//go:build !purego && !race

package simd

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

var hasVector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

var hasWide = cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VL && cpu.X86.HasAVX512VBMI2

// offsets has the numbers from 0 to 63.
var offsets [Width]byte

// bitsOf lists, for each byte, the numbers of its bits that are set.
var bitsOf [256][8]uint32

func init() {
	for i := range offsets {
		offsets[i] = byte(i)
	}
	for mask := range bitsOf {
		for n, rest := 0, uint8(mask); rest != 0; n, rest = n+1, rest&(rest-1) {
			bitsOf[mask][n] = uint32(bits.TrailingZeros8(rest))
		}
	}
}

// positionsVector is positionsPortable for a text of at least Width bytes.
//
//go:noescape
func positionsVector(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)

// nearMatchVector returns the first place in text that has the first, middle and
// last byte of part, or -1. text must be at least 31 bytes longer than part.
//
//go:noescape
func nearMatchVector(text, part string) int

// parseDecimalsVector is ParseDecimals for at least one text. It reads those of up to 16 bytes.
//
//go:noescape
func parseDecimalsVector(texts []string, digits *int64, scales *uint8, others *uint32, forms *[16][32][2]decimalForm) int

// positionsWide is positionsPortable with AVX-512.
//
//go:noescape
func positionsWide(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)

// joinVector is Joiner.Append for at least one column and one row. It stops at a row that might not
// fit, and returns the size and the number of those that it has written.
//
//go:noescape
func joinVector(room []byte, pieces []piece, rows []uint32) (size, done int)
