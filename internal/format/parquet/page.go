package parquet

import (
	"bytes"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/streamer/streamer/internal/query/record"
)

// An array is the values of a page or a dictionary, without nulls. They stay in the form
// that parquet-go decoded, and become record.Values only on demand.
type array struct {
	length int
	// gather sets to[i] to the value at indexes[i]. It cannot fail.
	gather func(a *record.Arena, to []record.Value, indexes []uint32)
}

// A decoder makes an array from a page's data. Like parquet-go, it panics if the data is
// damaged.
type decoder func(encoding.Values) array

// ofEach returns the decoder for a type that parquet-go gives as a slice.
func ofEach[T any](view func(*encoding.Values) []T, convert func(*record.Arena, T) record.Value) decoder {
	return func(data encoding.Values) array {
		values := view(&data)
		return array{len(values), func(a *record.Arena, to []record.Value, indexes []uint32) {
			for i, index := range indexes {
				to[i] = convert(a, values[index])
			}
		}}
	}
}

// ofBytes returns the decoder for byte arrays, of a fixed length or not.
func ofBytes(convert func(*record.Arena, []byte) record.Value) decoder {
	return func(data encoding.Values) array {
		if data.Kind() == encoding.FixedLenByteArray {
			joined, size := data.FixedLenByteArray()
			return array{len(joined) / size, func(a *record.Arena, to []record.Value, indexes []uint32) {
				for i, index := range indexes {
					to[i] = convert(a, joined[int(index)*size:][:size])
				}
			}}
		}
		joined, offsets := data.ByteArray()
		if len(offsets) > 0 && (!slices.IsSorted(offsets) || int(offsets[len(offsets)-1]) > len(joined)) {
			panic(errBroken)
		}
		return array{max(len(offsets)-1, 0), func(a *record.Arena, to []record.Value, indexes []uint32) {
			for i, index := range indexes {
				to[i] = convert(a, joined[offsets[index]:offsets[index+1]])
			}
		}}
	}
}

func (values array) slice(a *record.Arena, from, count int) []record.Value {
	indexes, converted := a.Rows.Take(count), a.Values.Take(count)
	for i := range indexes {
		indexes[i] = uint32(from + i)
	}
	values.gather(a, converted, indexes)
	return converted
}

// converted returns an equal array whose values are all converted in advance.
func (values array) converted() array {
	all := values.slice(new(record.Arena), 0, values.length)
	return array{len(all), func(_ *record.Arena, to []record.Value, indexes []uint32) {
		for i, index := range indexes {
			to[i] = all[index]
		}
	}}
}

// lookUp returns the array of a dictionary-encoded page, given its indexes into the
// dictionary.
func (values array) lookUp(entries []uint32) array {
	if len(entries) > 0 && int64(slices.Max(entries)) >= int64(values.length) {
		panic(errBroken)
	}
	return array{len(entries), func(a *record.Arena, to []record.Value, indexes []uint32) {
		chosen := a.Rows.Take(len(indexes))
		for i, index := range indexes {
			chosen[i] = entries[index]
		}
		values.gather(a, to, chosen)
	}}
}

// A pageSlice is consecutive values of one page, including nulls.
type pageSlice struct {
	page   pq.Page
	values array
	count  int
	// These have one level per value. They are nil if the column has no such levels.
	definitions, repetitions []byte
	// The values that are not null are values[from:to].
	from, to int
}

// cut removes the first n values from r, and returns them. defined is the
// definition level of a value that is not null.
func (r *pageSlice) cut(n int, defined byte) pageSlice {
	head := *r
	head.count, head.to = n, r.from+n
	if r.definitions != nil {
		head.definitions, r.definitions = r.definitions[:n], r.definitions[n:]
		head.to = r.from + bytes.Count(head.definitions, []byte{defined})
	}
	if r.repetitions != nil {
		head.repetitions, r.repetitions = r.repetitions[:n], r.repetitions[n:]
	}
	r.count, r.from = r.count-n, head.to
	return head
}

// measure returns how many values of r to take to get at most the given number of rows,
// and how many rows begin among them. Leading values may complete a row from the previous
// page.
func (r *pageSlice) measure(rows int) (values, begun int) {
	if r.repetitions == nil {
		return min(rows, r.count), min(rows, r.count)
	}
	for i, level := range r.repetitions {
		if level == 0 && begun == rows {
			return i, begun
		} else if level == 0 {
			begun++
		}
	}
	return r.count, begun
}

// A flatColumn is a section of a top-level field that has one value in each row.
type flatColumn []pageSlice

func (c flatColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	to, start := values, uint32(0)
	for i := range c {
		end := start + uint32(c[i].count)
		n, _ := slices.BinarySearch(rows, end)
		c[i].gather(a, to[:n], rows[:n], start)
		to, rows, start = to[n:], rows[n:], end
	}
	return values
}

// gather sets to[i] to the value of rows[i]. start is the row at which r begins.
func (r *pageSlice) gather(a *record.Arena, to []record.Value, rows []uint32, start uint32) {
	indexes := a.Rows.Take(len(rows))
	if r.to-r.from == r.count {
		for i, row := range rows {
			indexes[i] = row - start + uint32(r.from)
		}
		r.values.gather(a, to, indexes)
		return
	}
	indexes = indexes[:0]
	at, index := start, uint32(r.from)
	for _, row := range rows {
		for ; at < row; at++ {
			if r.definitions[at-start] == 1 {
				index++
			}
		}
		if r.definitions[row-start] == 1 {
			indexes = append(indexes, index)
		}
	}
	r.values.gather(a, to, indexes)
	// Spread the values out to make room for the nulls, working backwards so that none is overwritten.
	present := len(indexes)
	for i, row := range slices.Backward(rows) {
		if r.definitions[row-start] == 1 {
			present--
			to[i] = to[present]
		} else {
			to[i] = record.Value{}
		}
	}
}
