//go:build purego || race

package unchecked

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"unsafe"
)

// This file has the same API as fast.go, with every access checked.

// Text reads a string, and panics at a position outside it.
type Text struct{ text string }

// TextOf returns a reader of text.
func TextOf(text string) Text { return Text{text} }

// TextOfBytes returns a reader of bytes.
func TextOfBytes(bytes []byte) Text { return Text{String(bytes)} }

// Byte returns the byte at a position.
func (t Text) Byte(at int) byte { return t.text[at] }

// Uint16 returns the two bytes at a position, in little-endian order.
func (t Text) Uint16(at int) uint16 { return binary.LittleEndian.Uint16(Bytes(t.text[at:])) }

// Uint64 returns the eight bytes at a position, in little-endian order.
func (t Text) Uint64(at int) uint64 { return binary.LittleEndian.Uint64(Bytes(t.text[at:])) }

// Substring returns the n bytes at a position.
func (t Text) Substring(at, n uint32) string { return t.text[at:][:n] }

// Uint32s accesses a slice, and panics at an index outside it.
type Uint32s struct{ slice []uint32 }

// Uint32sOf returns an accessor for a slice.
func Uint32sOf(slice []uint32) Uint32s { return Uint32s{slice} }

// At returns element i.
func (u Uint32s) At(i int) uint32 { return u.slice[i] }

// Set changes element i.
func (u Uint32s) Set(i int, value uint32) { u.slice[i] = value }

// filler stands for the arbitrary bytes past the end of a text. It is a digit
// and not zero, so that a caller which fails to mask it gets a wrong result.
const filler = "7777777777777777"

// Peek8 returns the first eight bytes of a text, in little-endian order. Those
// past its end are arbitrary. It reports false for an empty text.
func Peek8(text string) (uint64, bool) {
	if text == "" {
		return 0, false
	}
	bytes := Peek16(text)
	return binary.LittleEndian.Uint64(bytes[:]), true
}

// CanPeek16 reports whether [Peek16] may be called for a text that is not empty.
func CanPeek16(string) bool { return true }

// Peek16 returns the first 16 bytes of a text. Those past its end are arbitrary.
func Peek16(text string) (bytes [16]byte) {
	copy(bytes[copy(bytes[:], text):], filler)
	return bytes
}

// Append is the built-in append.
func Append(dst []byte, text string) []byte { return append(dst, text...) }

// An Address points into a variable whose type is known only at run time, and
// panics at an access past that variable's end.
type Address struct {
	at   unsafe.Pointer
	left uintptr // the bytes from at to the end of the variable or slice
}

func newAddress(at unsafe.Pointer, size uintptr) Address { return Address{at, size} }

func (a Address) check(size uintptr) {
	if size > a.left {
		panic(fmt.Sprintf("unchecked: access to %d bytes where %d are left", size, a.left))
	}
}

// Add returns the address offset bytes further on in the same variable or slice.
func (a Address) Add(offset uintptr) Address {
	a.check(offset)
	return Address{unsafe.Add(a.at, offset), a.left - offset}
}

// As returns a pointer to the T at an address.
func As[T any](a Address) *T {
	a.check(uintptr(SizeOf[T]()))
	return (*T)(a.at)
}

// Reflect returns a pointer to the value of type t at the address.
func (a Address) Reflect(t reflect.Type) reflect.Value {
	a.check(t.Size())
	return reflect.NewAt(t, a.at)
}
