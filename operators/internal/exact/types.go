// Package exact stores Go values so that they come back as they were, and
// refuses those that would not. Its format falls under checkpoint.Version.
//
// JSON and gob both change values in silence: between them they drop unexported
// fields, mend invalid UTF-8, and confuse nil, empty and zero.
package exact

import (
	"encoding"
	"encoding/gob"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
)

var timeType = reflect.TypeFor[time.Time]()

type binaryValue interface {
	encoding.BinaryMarshaler
	encoding.BinaryUnmarshaler
}

type gobValue interface {
	gob.GobEncoder
	gob.GobDecoder
}

func hasMarshaler(t reflect.Type) bool {
	if t.Kind() != reflect.Pointer {
		t = reflect.PointerTo(t)
	}
	return t.Implements(reflect.TypeFor[binaryValue]()) || t.Implements(reflect.TypeFor[gobValue]())
}

// opaque reports whether a struct is stored by its own marshalling methods. Methods
// that may come from an embedded field do not count, since they would store that field alone.
func opaque(t reflect.Type) bool {
	hidden, promoted := false, false
	for field := range t.Fields() {
		hidden = hidden || !field.IsExported()
		promoted = promoted || field.Anonymous && hasMarshaler(field.Type)
	}
	return hidden && !promoted && hasMarshaler(t)
}

// hasHiddenField is a faster opaque, for a struct whose type Describe accepts.
func hasHiddenField(v reflect.Value) bool {
	for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which is slow
		if !v.Field(i).CanInterface() {
			return true
		}
	}
	return false
}

// Describe returns the shape of T, which changes whenever its stored form does,
// or the reason why T cannot be stored.
func Describe[T any]() (string, error) { return describe(reflect.TypeFor[T](), nil) }

func describe(t reflect.Type, within []reflect.Type) (string, error) {
	if i := slices.Index(within, t); i >= 0 {
		return fmt.Sprint("^", len(within)-i), nil
	}
	within = append(within, t)
	var shape string
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.UnsafePointer, reflect.Uintptr:
		return "", fmt.Errorf("a value of type %v cannot be stored: use a concrete type that holds data", t)
	case reflect.Struct:
		return describeStruct(t, within)
	case reflect.Pointer:
		shape = "*"
	case reflect.Slice:
		shape = "[]"
	case reflect.Array:
		shape = fmt.Sprintf("[%d]", t.Len())
	case reflect.Map:
		key, err := describe(t.Key(), within)
		if err != nil {
			return "", err
		}
		shape = "map[" + key + "]"
	default:
		return t.Kind().String(), nil
	}
	element, err := describe(t.Elem(), within)
	return shape + element, err
}

func describeStruct(t reflect.Type, within []reflect.Type) (string, error) {
	if opaque(t) {
		return t.String(), nil
	}
	var fields []string
	for field := range t.Fields() {
		if !field.IsExported() {
			return "", fmt.Errorf("field %s of %v is unexported: export it, or give the type MarshalBinary and UnmarshalBinary methods", field.Name, t)
		}
		shape, err := describe(field.Type, within)
		if err != nil {
			return "", err
		}
		fields = append(fields, field.Name+" "+shape)
	}
	return "{" + strings.Join(fields, "; ") + "}", nil
}

// Storable reports whether Describe accepts T.
func Storable[T any]() bool {
	_, err := Describe[T]()
	return err == nil
}

// Mutable reports whether a copy of a T shares memory that can be changed.
func Mutable[T any]() bool {
	return contains(reflect.TypeFor[T](), nil, reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface)
}

// HasFloats reports whether a T may hold a floating-point number.
func HasFloats[T any]() bool {
	return contains(reflect.TypeFor[T](), nil, reflect.Float32, reflect.Float64, reflect.Complex64, reflect.Complex128, reflect.Interface)
}

func contains(t reflect.Type, within []reflect.Type, kinds ...reflect.Kind) bool {
	if t == timeType || slices.Contains(within, t) {
		return false
	}
	if slices.Contains(kinds, t.Kind()) {
		return true
	}
	within = append(within, t)
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return contains(t.Elem(), within, kinds...)
	case reflect.Struct:
		for field := range t.Fields() {
			if contains(field.Type, within, kinds...) {
				return true
			}
		}
	}
	return false
}
