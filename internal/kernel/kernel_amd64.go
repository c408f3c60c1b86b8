package kernel

import "golang.org/x/sys/cpu"

var hasVector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// positionsVector is positionsPortable for a text of at least width bytes.
//
//go:noescape
func positionsVector(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)

// pairVector returns the first i at which text[i] is a and text[i+gap] is b, or
// -1. len(text)-gap must be at least 32.
//
//go:noescape
func pairVector(text string, a, b byte, gap int) int
