package unchecked

import "reflect"

// Field returns an unexported field of another package's struct as a T. It reports
// false if the struct has no such field, or one that is no T.
func Field[T, Struct any](of *Struct, name string) (value T, ok bool) {
	field := reflect.ValueOf(of).Elem().FieldByName(name)
	if !field.IsValid() {
		return value, false
	}
	return reflect.TypeAssert[T](reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
}
