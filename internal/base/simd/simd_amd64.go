//go:build !purego

package simd

import (
	"math/bits"

	"golang.org/x/sys/cpu"
)

var hasVector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// bitsOf lists, for each byte, the numbers of its bits that are set.
var bitsOf [256][8]uint32

func init() {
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
