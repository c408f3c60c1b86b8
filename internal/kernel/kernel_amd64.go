package kernel

import "golang.org/x/sys/cpu"

var hasVector = cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 && cpu.X86.HasPOPCNT

// positionsVector is positionsPortable for a text of at least width bytes.
//
//go:noescape
func positionsVector(room *uint32, text string, from int, nibbles *[16]byte) (count int, high bool)

// nearMatchVector returns the first place in text that has the first, middle and
// last byte of part, or -1. text must be at least 31 bytes longer than part.
//
//go:noescape
func nearMatchVector(text, part string) int
