package unchecked

import (
	"reflect"
	"unsafe"
)

// AddressOf returns the address of a variable.
func AddressOf[T any](variable *T) Address {
	return newAddress(unsafe.Pointer(variable), unsafe.Sizeof(*variable))
}

// AddressOfSlice returns the address of a slice's first element, from which
// [Address.Add] reaches the others.
func AddressOfSlice[T any](slice []T) Address {
	return newAddress(unsafe.Pointer(unsafe.SliceData(slice)), uintptr(len(slice)*SizeOf[T]()))
}

// MakeSlice allocates a slice of the given slice type with n elements, and
// returns the address of the first.
func MakeSlice(slice reflect.Type, n int) Address {
	return newAddress(reflect.MakeSlice(slice, n, n).UnsafePointer(), uintptr(n)*slice.Elem().Size())
}

// LoadPointer follows the pointer that is stored at the address, to a variable
// of the given size. It reports false if the pointer is nil.
func (a Address) LoadPointer(size uintptr) (Address, bool) {
	target := *As[unsafe.Pointer](a)
	return newAddress(target, size), target != nil
}

// StorePointer stores a pointer to target at the address.
func (a Address) StorePointer(target Address) { *As[unsafe.Pointer](a) = target.at }
