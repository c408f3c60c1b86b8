//go:build purego || race

package unchecked

import (
	"reflect"
	"testing"
)

func TestAccessOutOfBoundsPanics(t *testing.T) {
	text, numbers := TextOf("0123456789abcdef"[:8]), Uint32sOf(make([]uint32, 2, 8))
	for name, access := range map[string]func(){
		"Byte":      func() { text.Byte(8) },
		"Uint16":    func() { text.Uint16(7) },
		"Uint64":    func() { text.Uint64(1) },
		"Substring": func() { text.Substring(4, 5) },
		"At":        func() { numbers.At(2) },
		"Set":       func() { numbers.Set(2, 0) },
		"Add":       func() { AddressOf(new(int32)).Add(5) },
		"As":        func() { As[int64](AddressOf(new(int32))) },
		"Reflect":   func() { AddressOf(new(int32)).Reflect(reflect.TypeFor[int64]()) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() {
				if recover() == nil {
					t.Error("no panic")
				}
			}()
			access()
		})
	}
}
