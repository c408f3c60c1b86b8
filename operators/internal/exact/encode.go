package exact

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"reflect"
	"time"

	"github.com/streamer/streamer/internal/base/varint"
)

const maxDepth = 10_000

var errTooDeep = errors.New("the value contains itself, or is nested too deeply")

// Append appends the stored form of a value whose type Describe accepts.
func Append[T any](data []byte, value *T) ([]byte, error) {
	e := encoder{data: data}
	e.value(reflect.ValueOf(value).Elem(), 0)
	return e.data, e.err
}

// AppendKey is Append for a value that is compared in its stored form. It stores -0 as 0, which is equal.
func AppendKey[T any](data []byte, value *T) ([]byte, error) {
	e := encoder{data: data, key: true}
	e.value(reflect.ValueOf(value).Elem(), 0)
	return e.data, e.err
}

// NewKeyAppender returns an AppendKey that also refuses a key which would not equal itself once read.
func NewKeyAppender[K comparable]() func(data []byte, key *K) ([]byte, error) {
	if isPlain(reflect.TypeFor[K]()) {
		return AppendKey[K]
	}
	return func(data []byte, key *K) ([]byte, error) {
		longer, err := AppendKey(data, key)
		if err != nil {
			return nil, err
		}
		var restored K
		if _, err := Read(longer[len(data):], &restored); err != nil || restored != *key {
			return nil, errors.New("a key would not equal itself after a restart: keys must hold no NaN and no pointer, and times only in UTC")
		}
		return longer, nil
	}
}

// isPlain reports whether a type is made only of booleans, integers and strings.
func isPlain(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Array:
		return isPlain(t.Elem())
	case reflect.Struct:
		for field := range t.Fields() {
			if !field.IsExported() || !isPlain(field.Type) {
				return false
			}
		}
		return true
	}
	return t.Kind() <= reflect.Uint64 || t.Kind() == reflect.String
}

// Clone returns a deep copy of a value whose type Describe accepts.
func Clone[T any](value *T) (clone T, err error) {
	data, err := Append(nil, value)
	if err == nil {
		_, err = Read(data, &clone)
	}
	return clone, err
}

type encoder struct {
	data []byte
	err  error
	key  bool
}

func (e *encoder) uint(n uint64) { e.data = binary.AppendUvarint(e.data, n) }
func (e *encoder) float(f float64) {
	if e.key && f == 0 {
		f = 0
	}
	e.data = binary.LittleEndian.AppendUint64(e.data, math.Float64bits(f))
}

func (e *encoder) string(s string) { e.data = varint.AppendSized(e.data, s) }

// present writes whether something follows, and returns that.
func (e *encoder) present(is bool) bool {
	e.data = append(e.data, 0)
	if is {
		e.data[len(e.data)-1] = 1
	}
	return is
}

// value writes v, which is addressable.
func (e *encoder) value(v reflect.Value, depth int) {
	depth++
	if depth > maxDepth {
		e.err = errTooDeep
	}
	switch kind := v.Kind(); {
	case e.err != nil:
	case v.CanInt():
		e.data = binary.AppendVarint(e.data, v.Int())
	case v.CanUint():
		e.uint(v.Uint())
	case v.CanFloat():
		e.float(v.Float())
	case v.CanComplex():
		e.float(real(v.Complex()))
		e.float(imag(v.Complex()))
	case kind == reflect.Bool:
		e.present(v.Bool())
	case kind == reflect.String:
		e.string(v.String())
	case kind == reflect.Struct && hasHiddenField(v):
		e.opaque(v)
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which is slow
			e.value(v.Field(i), depth)
		}
	case kind != reflect.Array && !e.present(!v.IsNil()):
	case kind == reflect.Pointer:
		e.value(v.Elem(), depth)
	case kind == reflect.Map:
		e.uint(uint64(v.Len()))
		key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		for entries := v.MapRange(); entries.Next(); {
			key.SetIterKey(entries)
			element.SetIterValue(entries)
			e.value(key, depth)
			e.value(element, depth)
		}
	case v.Type().Elem().Kind() == reflect.Uint8 && kind == reflect.Slice:
		e.string(string(v.Bytes()))
	default:
		e.uint(uint64(v.Len()))
		for i := range v.Len() {
			e.value(v.Index(i), depth)
		}
	}
}

func (e *encoder) opaque(v reflect.Value) {
	if t, ok := reflect.TypeAssert[time.Time](v); ok && t.Location() != time.UTC && t.Location() != time.Local && t.Location().String() != "" {
		e.err = fmt.Errorf("a time's zone %s cannot be stored: convert the time with UTC", t.Location())
		return
	}
	var data []byte
	switch value := v.Addr().Interface().(type) {
	case binaryValue:
		data, e.err = value.MarshalBinary()
	case gobValue:
		data, e.err = value.GobEncode()
	default:
		e.err = fmt.Errorf("%v has an unexported field", v.Type())
	}
	e.string(string(data))
}
