package simd

import (
	"encoding/binary"
	"unsafe"
)

// Branches on the length of a short text cannot be predicted, so the functions
// here read a fixed size. Like the runtime's own hash, they read past a text only
// within its page, where that cannot fault.
const page = 4096

// Word returns a text's first eight bytes, of which those past its end are
// arbitrary. It declines an empty text, and a few others.
//
//go:norace
//go:nocheckptr
func Word(text string) (uint64, bool) {
	from := unsafe.Pointer(unsafe.StringData(text))
	if text == "" || uintptr(from)%page > page-8 {
		return 0, false
	}
	bytes := *(*[8]byte)(from) // copied here, where the race detector does not look
	return binary.LittleEndian.Uint64(bytes[:]), true
}

// Load64 returns eight bytes of a text. The caller has made sure that it has them.
func Load64(text string, at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(unsafe.Pointer(unsafe.StringData(text)), at))[:])
}

// Spare is the room that Append needs to be quick.
const Spare = 32

// Append is the built-in append, except that it may overwrite dst's spare room.
//
//go:norace
//go:nocheckptr
func Append(dst []byte, text string) []byte {
	from := unsafe.Pointer(unsafe.StringData(text))
	if uint(len(text)-1) >= Spare || cap(dst)-len(dst) < Spare || uintptr(from)%page > page-Spare {
		return append(dst, text...)
	}
	source, target := (*[2][16]byte)(from), (*[2][16]byte)(unsafe.Add(unsafe.Pointer(unsafe.SliceData(dst)), len(dst)))
	target[0] = source[0]
	target[1] = source[1]
	return dst[:len(dst)+len(text)]
}
