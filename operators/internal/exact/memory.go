package exact

import (
	"reflect"
	"strings"

	"github.com/streamer/streamer/internal/base/unchecked"
)

// Size estimates the bytes that a value of any type points to, not counting the value itself.
func Size[T any](value *T) int64 { return new(sizer).referenced(reflect.ValueOf(value).Elem()) }

type sizer struct{ seen map[uintptr]bool }

// revisits reports whether what v points to has been counted.
func (s *sizer) revisits(v reflect.Value) bool {
	if s.seen == nil {
		s.seen = map[uintptr]bool{}
	}
	seen := s.seen[v.Pointer()]
	s.seen[v.Pointer()] = true
	return seen
}

func (s *sizer) referenced(v reflect.Value) (size int64) {
	switch v.Kind() {
	case reflect.String:
		return int64(v.Len())
	case reflect.Pointer, reflect.Interface:
		if v.IsNil() || v.Kind() == reflect.Pointer && s.revisits(v) {
			return 0
		}
		return int64(v.Elem().Type().Size()) + s.referenced(v.Elem())
	case reflect.Struct:
		if v.Type() == timeType {
			return 0
		}
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which is slow
			size += s.referenced(v.Field(i))
		}
	case reflect.Slice:
		size = int64(v.Cap()) * int64(v.Type().Elem().Size())
		fallthrough
	case reflect.Array:
		if v.Type().Elem().Kind() <= reflect.Complex128 { // numbers point to nothing
			return size
		}
		for i := range v.Len() {
			size += s.referenced(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() || s.revisits(v) {
			return 0
		}
		// A map has at least 8 slots, and is two thirds full on average.
		size = int64(max(8, v.Len()*3/2)) * int64(v.Type().Key().Size()+v.Type().Elem().Size()+1)
		for entries := v.MapRange(); entries.Next(); {
			size += s.referenced(entries.Key()) + s.referenced(entries.Value())
		}
	}
	return size
}

// Detacher returns a function that copies the short strings in a value's own
// fields. Each may be cut from a block of input, and would keep all of it alive.
func Detacher[T any]() func(*T) {
	offsets := stringOffsets(reflect.TypeFor[T](), 0)
	return func(value *T) {
		for _, offset := range offsets {
			if s := unchecked.As[string](unchecked.AddressOf(value).Add(offset)); len(*s) <= 4<<10 {
				*s = strings.Clone(*s)
			}
		}
	}
}

// HasStrings reports whether a T has strings for a Detacher to copy.
func HasStrings[T any]() bool { return stringOffsets(reflect.TypeFor[T](), 0) != nil }

func stringOffsets(t reflect.Type, at uintptr) (offsets []uintptr) {
	switch t.Kind() {
	case reflect.String:
		return []uintptr{at}
	case reflect.Struct:
		for field := range t.Fields() {
			offsets = append(offsets, stringOffsets(field.Type, at+field.Offset)...)
		}
	case reflect.Array:
		for _, offset := range stringOffsets(t.Elem(), at) {
			for i := range uintptr(t.Len()) {
				offsets = append(offsets, offset+i*t.Elem().Size())
			}
		}
	}
	return offsets
}
