package exact

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"

	"github.com/streamer/streamer/internal/base/varint"
)

var errDamaged = errors.New("the stored value is damaged")

// Read fills a zero value from what Append wrote, and returns the rest of data.
func Read[T any](data []byte, value *T) (rest []byte, err error) {
	d := decoder{Reader: varint.Reader{Rest: data}}
	d.value(reflect.ValueOf(value).Elem())
	return d.result()
}

func (d *decoder) result() (rest []byte, err error) {
	if d.Damaged {
		return nil, errDamaged
	}
	return d.Rest, d.err
}

type decoder struct {
	varint.Reader
	err error // of a type's own method
}

func (d *decoder) present() bool { return d.Uint() == 1 }

func (d *decoder) float() float64 {
	var bits [8]byte
	copy(bits[:], d.Take(len(bits)))
	return math.Float64frombits(binary.LittleEndian.Uint64(bits[:]))
}

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case d.Damaged || d.err != nil:
	case v.CanInt():
		v.SetInt(d.Int())
	case v.CanUint():
		v.SetUint(d.Uint())
	case v.CanFloat():
		v.SetFloat(d.float())
	case v.CanComplex():
		v.SetComplex(complex(d.float(), d.float()))
	case kind == reflect.Bool:
		v.SetBool(d.present())
	case kind == reflect.String:
		v.SetString(string(d.Bytes()))
	case kind == reflect.Struct && hasHiddenField(v):
		d.opaque(v)
	case kind == reflect.Struct:
		for i := range v.NumField() { //nolint:modernize // Fields also describes each field, which is slow
			d.value(v.Field(i))
		}
	case kind == reflect.Array:
		d.Uint()
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case !d.present():
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for n := d.Uint(); n > 0 && !d.Damaged && d.err == nil; n-- {
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(element)
			v.SetMapIndex(key, element)
		}
	case v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(bytes.Clone(d.Bytes()))
	default:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for n := d.Uint(); n > 0 && !d.Damaged && d.err == nil; n-- {
			v.Grow(1)
			v.SetLen(v.Len() + 1)
			d.value(v.Index(v.Len() - 1))
		}
	}
}

func (d *decoder) opaque(v reflect.Value) {
	data := bytes.Clone(d.Bytes())
	if d.Damaged {
		return
	}
	switch value := v.Addr().Interface().(type) {
	case binaryValue:
		d.err = value.UnmarshalBinary(data)
	case gobValue:
		d.err = value.GobDecode(data)
	}
}
