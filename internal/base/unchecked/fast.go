//go:build !purego && !race

package unchecked

import (
	"encoding/binary"
	"reflect"
	"unsafe"
)

// Text reads a string at positions that the caller knows to be within it.
type Text struct{ first unsafe.Pointer }

// TextOf returns a reader of text.
func TextOf(text string) Text { return Text{unsafe.Pointer(unsafe.StringData(text))} }

// TextOfBytes returns a reader of bytes. It is cheaper than TextOf(String(bytes)).
func TextOfBytes(bytes []byte) Text { return Text{unsafe.Pointer(unsafe.SliceData(bytes))} }

// Byte returns the byte at a position.
func (t Text) Byte(at int) byte { return *(*byte)(unsafe.Add(t.first, at)) }

// Uint16 returns the two bytes at a position, in little-endian order.
func (t Text) Uint16(at int) uint16 {
	return binary.LittleEndian.Uint16((*[2]byte)(unsafe.Add(t.first, at))[:])
}

// Uint64 returns the eight bytes at a position, in little-endian order.
func (t Text) Uint64(at int) uint64 {
	return binary.LittleEndian.Uint64((*[8]byte)(unsafe.Add(t.first, at))[:])
}

// Substring returns the n bytes at a position. n must not be zero.
func (t Text) Substring(at, n uint32) string {
	return unsafe.String((*byte)(unsafe.Add(t.first, at)), n)
}

// Uint32s accesses a slice at indexes that the caller knows to be within it.
type Uint32s struct{ first unsafe.Pointer }

// Uint32sOf returns an accessor for a slice.
func Uint32sOf(slice []uint32) Uint32s { return Uint32s{unsafe.Pointer(unsafe.SliceData(slice))} }

// At returns element i.
func (u Uint32s) At(i int) uint32 { return *(*uint32)(unsafe.Add(u.first, 4*i)) }

// Set changes element i.
func (u Uint32s) Set(i int, value uint32) { *(*uint32)(unsafe.Add(u.first, 4*i)) = value }

// The processor cannot predict a branch on the length of a short text, so Peek8,
// Peek16 and Append read a fixed number of bytes, which may go past its end.
// Like the runtime's own hash function, they do so only within the text's page
// of memory, where a read cannot fault.

// page is the smallest size of a page of memory.
const page = 4096

// Peek8 returns the first eight bytes of a text, in little-endian order. Those
// past its end are arbitrary. It reports false for an empty text, and for one
// near the end of a page.
//
//go:norace
//go:nocheckptr
func Peek8(text string) (uint64, bool) {
	from := unsafe.Pointer(unsafe.StringData(text))
	if text == "" || uintptr(from)%page > page-8 {
		return 0, false
	}
	bytes := *(*[8]byte)(from) // copied here, where the race detector does not look
	return binary.LittleEndian.Uint64(bytes[:]), true
}

// CanPeek16 reports whether [Peek16] may be called for a text that is not empty.
func CanPeek16(text string) bool {
	return uintptr(unsafe.Pointer(unsafe.StringData(text)))%page <= page-16
}

// Peek16 returns the first 16 bytes of a text. Those past its end are arbitrary.
//
//go:norace
//go:nocheckptr
func Peek16(text string) [16]byte { return *(*[16]byte)(unsafe.Pointer(unsafe.StringData(text))) }

// Append is like the built-in append, but may overwrite dst's unused capacity.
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

// An Address points into a variable whose type is known only at run time. It
// reaches a struct's fields by their offsets, which is faster than reflection.
type Address struct{ at unsafe.Pointer }

func newAddress(at unsafe.Pointer, _ uintptr) Address { return Address{at} }

// Add returns the address offset bytes further on in the same variable or slice.
func (a Address) Add(offset uintptr) Address { return Address{unsafe.Add(a.at, offset)} }

// As returns a pointer to the T at an address.
func As[T any](a Address) *T { return (*T)(a.at) }

// Reflect returns a pointer to the value of type t at the address.
func (a Address) Reflect(t reflect.Type) reflect.Value { return reflect.NewAt(t, a.at) }
