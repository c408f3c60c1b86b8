package parquet

import (
	"math"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// An array is the values of a page, without nulls, as they are stored.
type array struct {
	length int
	// copyTo sets count rows of a vector, from at on, to the values from an index on. The vector
	// must be new, and of the decoder's kind. It cannot fail.
	copyTo func(a *record.Arena, to *record.Vector, at, from, count int)
}

// A decoder makes arrays from the data of pages. Like parquet-go, it panics if that is damaged.
type decoder struct {
	kind   record.Kind // that of most values
	decode func(encoding.Values) array
}

// vector returns the first count values of some data, and then so many nulls.
func (d decoder) vector(a *record.Arena, values array, count, nulls int) *record.Vector {
	v := a.NewVector(d.kind, count+nulls)
	if count > 0 {
		values.copyTo(a, v, 0, 0, count)
	}
	for i := range nulls {
		v.Put(count+i, record.Value{})
	}
	return v
}

// ofSlices returns the decoder for a type that parquet-go gives as a slice.
func ofSlices[T any](kind record.Kind, view func(*encoding.Values) []T, set func(a *record.Arena, to *record.Vector, at int, values []T)) decoder {
	return decoder{kind, func(data encoding.Values) array {
		values := view(&data)
		return array{len(values), func(a *record.Arena, to *record.Vector, at, from, count int) { set(a, to, at, values[from:][:count]) }}
	}}
}

// ofEach is ofSlices with a conversion for one value.
func ofEach[T any](kind record.Kind, view func(*encoding.Values) []T, convert func(*record.Arena, T) record.Value) decoder {
	return ofSlices(kind, view, func(a *record.Arena, to *record.Vector, at int, values []T) {
		for i, value := range values {
			to.Put(at+i, convert(a, value))
		}
	})
}

// ofIntegers returns the decoder for a type that is stored as integers. It puts those into
// Vector.Ints, where finish must turn them into values.
func ofIntegers(kind record.Kind, stored pq.Kind, finish func(a *record.Arena, v *record.Vector, from, to int)) decoder {
	if stored == pq.Int32 {
		return ofSlices(kind, (*encoding.Values).Int32, func(a *record.Arena, to *record.Vector, at int, values []int32) {
			ints := to.Ints[at:][:len(values)]
			for i, value := range values {
				ints[i] = int64(value)
			}
			finish(a, to, at, at+len(values))
		})
	}
	return ofSlices(kind, (*encoding.Values).Int64, func(a *record.Arena, to *record.Vector, at int, values []int64) {
		finish(a, to, at, at+copy(to.Ints[at:], values))
	})
}

// ofDecimals returns the decoder for integers that are the digits of numbers.
func ofDecimals(stored pq.Kind, scale int) decoder {
	return ofIntegers(record.Decimal, stored, func(_ *record.Arena, v *record.Vector, from, to int) {
		record.Fill(v.Scales[from:to], uint8(scale))
		for i := from; scale > narrowDecimal && i < to; i++ {
			v.Put(i, record.NewDecimal(v.Ints[i], scale))
		}
	})
}

// ofTimes returns the decoder for integers that count a unit of whole microseconds, or any other
// if unit is 0. convert is the rule for all of them, but is used only where it must be.
func ofTimes(stored pq.Kind, unit int64, convert func(*record.Arena, int64) record.Value) decoder {
	limit, traits := int64(-1), convert(nil, 0).Traits()
	if unit > 0 {
		limit = farthestSecond * 1e6 / unit
	}
	return ofIntegers(record.Time, stored, func(a *record.Arena, v *record.Vector, from, to int) {
		record.Fill(v.Traits[from:to], traits)
		for i, n := range v.Ints[from:to] {
			v.Ints[from+i] = n * unit
			if n > limit || n < -limit {
				v.Put(from+i, convert(a, n))
			}
		}
	})
}

var doubles = ofSlices(record.Float, (*encoding.Values).Double, func(_ *record.Arena, to *record.Vector, at int, values []float64) {
	floats := to.Floats[at:][:len(values)]
	for i, f := range values {
		floats[i] = f
		if !(math.Abs(f) <= math.MaxFloat64) {
			to.Put(at+i, FloatValue(f, 64))
		}
	}
})

var bools = decoder{record.Bool, func(data encoding.Values) array {
	bits := data.Boolean()
	return array{8 * len(bits), func(_ *record.Arena, to *record.Vector, at, from, count int) {
		for i := range count {
			to.Bools[at+i] = bits[(from+i)/8]>>((from+i)%8)&1 != 0
		}
	}}
}}

var nulls = decoder{record.Mixed, func(encoding.Values) array {
	return array{math.MaxInt32, func(_ *record.Arena, to *record.Vector, at, _, count int) {
		for i := range count {
			to.Put(at+i, record.Value{})
		}
	}}
}}

// byteArrays returns the values of byte arrays, of a fixed length or not: their number, all their
// bytes, and where each starts.
func byteArrays(data encoding.Values) (count int, joined []byte, start func(i int) int) {
	if data.Kind() == encoding.FixedLenByteArray {
		joined, size := data.FixedLenByteArray()
		return len(joined) / size, joined, func(i int) int { return i * size }
	}
	joined, offsets := data.ByteArray()
	if len(offsets) > 0 && (!slices.IsSorted(offsets) || int(offsets[len(offsets)-1]) > len(joined)) {
		panic(errBroken)
	}
	return max(len(offsets)-1, 0), joined, func(i int) int { return int(offsets[i]) }
}

// ofBytes is ofEach for byte arrays.
func ofBytes(kind record.Kind, convert func(*record.Arena, []byte) record.Value) decoder {
	return decoder{kind, func(data encoding.Values) array {
		length, joined, start := byteArrays(data)
		return array{length, func(a *record.Arena, to *record.Vector, at, from, count int) {
			for i := range count {
				to.Put(at+i, convert(a, joined[start(from+i):start(from+i+1)]))
			}
		}}
	}}
}

var notPlain = simd.NewSet(simd.Controls + `"\,`)

// texts finds the traits of many texts at once, which spares an output from checking each.
var texts = decoder{record.Text, func(data encoding.Values) array {
	if data.Kind() == encoding.FixedLenByteArray {
		return ofBytes(record.Text, decodeText).decode(data)
	}
	length, joined, _ := byteArrays(data)
	_, offsets := data.ByteArray()
	return array{length, func(a *record.Arena, to *record.Vector, at, from, count int) {
		bounds, all := offsets[from:][:count+1], unchecked.String(joined)
		texts, traits := to.Texts[at:][:count], to.Traits[at:][:count]
		for i := range texts {
			texts[i] = all[bounds[i]:bounds[i+1]]
		}
		clear(traits)
		if bounds[count]-bounds[0] > 1<<20 { // the positions could take four times as much
			return
		}
		var ascii bool
		a.Scratch, ascii = notPlain.Positions(a.Scratch[:0], all[bounds[0]:bounds[count]])
		if ascii {
			record.Fill(traits, record.Plain|record.NoComma)
			i := 0
			for _, position := range a.Scratch {
				for bounds[i+1] <= bounds[0]+position {
					i++
				}
				traits[i] = 0
			}
		}
	}}
}}
