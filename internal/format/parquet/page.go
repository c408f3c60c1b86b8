package parquet

import (
	"bytes"
	"slices"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/streamer/streamer/internal/query/record"
)

// An array is the values of a page or a dictionary, without nulls. They stay as
// the library decoded them, and are converted when they are asked for.
type array struct {
	length int
	// gather sets each of to to the value at the index beside it. It cannot fail.
	gather func(a *record.Arena, to []record.Value, indexes []uint32)
}

// A decoder makes an array. Like the library, it panics if the data is damaged.
type decoder func(encoding.Values) array

// ofEach returns the decoder for a type that the library gives as a slice.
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

// converted returns an array whose values are converted now, and once.
func (values array) converted() array {
	all := values.slice(new(record.Arena), 0, values.length)
	return array{len(all), func(_ *record.Arena, to []record.Value, indexes []uint32) {
		for i, index := range indexes {
			to[i] = all[index]
		}
	}}
}

// lookUp returns the array of a page that holds the indexes of a dictionary's entries.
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

// A run is consecutive values of one page, nulls included.
type run struct {
	page   pq.Page
	values array
	count  int
	// These have a level for each value, unless the column has none.
	definitions, repetitions []byte
	// The values that are not null are those of the array from from up to to.
	from, to int
}

// cut removes the first n values from r, and returns them. defined is the
// definition level of a value that is not null.
func (r *run) cut(n int, defined byte) run {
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

// measure returns how many values at the start of r end a row that began earlier
// or belong to the next rows, and how many of those rows they begin.
func (r *run) measure(rows int) (values, begun int) {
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
type flatColumn []run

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

// gather sets to to the values of rows, in a flatColumn in which r begins at start.
func (r *run) gather(a *record.Arena, to []record.Value, rows []uint32, start uint32) {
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
	// The values move apart, the last one first, to make room for the nulls.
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
