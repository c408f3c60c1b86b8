package exact

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"reflect"
)

var errDamaged = errors.New("the stored value is damaged")

// Read fills a zero value from what Append wrote, and returns the rest of data.
func Read[T any](data []byte, value *T) (rest []byte, err error) {
	d := decoder{data: data}
	d.value(reflect.ValueOf(value).Elem())
	return d.data, d.err
}

type decoder struct {
	data []byte
	err  error
}

func (d *decoder) take(n uint64) []byte {
	if n > uint64(len(d.data)) {
		d.err = errDamaged
		return make([]byte, 8)
	}
	taken := d.data[:n]
	d.data = d.data[n:]
	return taken
}

func varint[N int64 | uint64](d *decoder, read func([]byte) (N, int)) N {
	n, size := read(d.data)
	if size <= 0 {
		d.err = errDamaged
		return 0
	}
	d.data = d.data[size:]
	return n
}

func (d *decoder) uint() uint64   { return varint(d, binary.Uvarint) }
func (d *decoder) bytes() []byte  { return d.take(d.uint()) }
func (d *decoder) present() bool  { return d.take(1)[0] == 1 }
func (d *decoder) float() float64 { return math.Float64frombits(binary.LittleEndian.Uint64(d.take(8))) }

func (d *decoder) value(v reflect.Value) {
	switch kind := v.Kind(); {
	case d.err != nil:
	case v.CanInt():
		v.SetInt(varint(d, binary.Varint))
	case v.CanUint():
		v.SetUint(d.uint())
	case v.CanFloat():
		v.SetFloat(d.float())
	case v.CanComplex():
		v.SetComplex(complex(d.float(), d.float()))
	case kind == reflect.Bool:
		v.SetBool(d.present())
	case kind == reflect.String:
		v.SetString(string(d.bytes()))
	case kind == reflect.Struct && opaque(v.Type()):
		d.opaque(v)
	case kind == reflect.Struct:
		for _, field := range v.Fields() {
			d.value(field)
		}
	case kind == reflect.Array:
		d.uint()
		for i := range v.Len() {
			d.value(v.Index(i))
		}
	case !d.present():
	case kind == reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		d.value(v.Elem())
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(v.Type()))
		for n := d.uint(); n > 0 && d.err == nil; n-- {
			key, element := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
			d.value(key)
			d.value(element)
			v.SetMapIndex(key, element)
		}
	case v.Type().Elem().Kind() == reflect.Uint8:
		v.SetBytes(bytes.Clone(d.bytes()))
	default:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
		for n := d.uint(); n > 0 && d.err == nil; n-- {
			v.Grow(1)
			v.SetLen(v.Len() + 1)
			d.value(v.Index(v.Len() - 1))
		}
	}
}

func (d *decoder) opaque(v reflect.Value) {
	data := bytes.Clone(d.bytes())
	if d.err != nil {
		return
	}
	switch value := v.Addr().Interface().(type) {
	case binaryValue:
		d.err = value.UnmarshalBinary(data)
	case gobValue:
		d.err = value.GobDecode(data)
	}
}
