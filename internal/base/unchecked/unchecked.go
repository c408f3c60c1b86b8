// Package unchecked holds all of the project's memory access that the compiler
// does not check. No other package imports unsafe.
//
// The functions are small enough to be inlined, so they cost no more than the
// unsafe code that they wrap. With -race or the build tag purego they check bounds and
// panic like a slice does. The fuzzers use that tag.
package unchecked

import "unsafe"

// String returns bytes as a string without copying them. The string is valid
// only while the bytes stay unchanged.
func String(bytes []byte) string { return unsafe.String(unsafe.SliceData(bytes), len(bytes)) }

// Bytes returns text as bytes without copying it. The bytes must not be changed.
func Bytes(text string) []byte { return unsafe.Slice(unsafe.StringData(text), len(text)) }

// BytesOf returns the memory of a slice. Numbers are in the processor's byte order.
func BytesOf[T any](slice []T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(slice))), len(slice)*SizeOf[T]())
}

// SameStart reports whether two slices begin at the same address.
func SameStart(a, b []byte) bool { return unsafe.SliceData(a) == unsafe.SliceData(b) }

// OffsetIn returns where a text starts in the memory of another, and reports whether it is there.
func OffsetIn(whole, part string) (int, bool) {
	offset := uintptr(unsafe.Pointer(unsafe.StringData(part))) - uintptr(unsafe.Pointer(unsafe.StringData(whole)))
	return int(offset), offset < uintptr(len(whole))
}

// SizeOf returns the size of a T in bytes, not counting what it points to.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// PackSlice stores a slice's pointer and length in a string, so that one struct
// field can hold either. Only len and [UnpackSlice] may be applied to the result.
func PackSlice[T any](slice []T) string {
	return unsafe.String((*byte)(unsafe.Pointer(unsafe.SliceData(slice))), len(slice))
}

// UnpackSlice returns the slice that was given to [PackSlice].
func UnpackSlice[T any](packed string) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.StringData(packed))), len(packed))
}

// PageAligned returns the memory of a slice, from its first page boundary up to
// its capacity, for use with madvise. The slice must be larger than a page.
func PageAligned[T any](slice []T, pageSize int) []byte {
	start := unsafe.Pointer(unsafe.SliceData(slice))
	return unsafe.Slice((*byte)(start), cap(slice)*SizeOf[T]())[-uintptr(start)%uintptr(pageSize):]
}

// Spare is the unused capacity that [Append] needs for its fast path.
const Spare = 32
