package extsort

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/streamer/streamer/checkpoint"
	"github.com/streamer/streamer/internal/base/hugepage"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/varint"
)

// Rows is a list of values with keys, which sort as bytes. No key may be the start of a longer one.
// Rows have no pointers, so the garbage collector need not scan them.
type Rows struct {
	// Data has each row's key after its length, and then its value.
	Data []byte
	// starts has the offset of each row, and then the end of the last. It may be empty.
	starts []uint32
}

// Len returns the number of rows.
func (r Rows) Len() int { return max(len(r.starts)-1, 0) }

// Reset empties the list, and keeps its memory.
func (r *Rows) Reset() { r.Data, r.starts = r.Data[:0], r.starts[:0] }

// StartKey begins a row. Append its key to the result, and pass that to EndKey.
func (r *Rows) StartKey() []byte { return append(r.Data, 0) }

// EndKey ends the key that StartKey began. The value may then be appended to Data.
func (r *Rows) EndKey(data []byte) {
	start := len(r.Data)
	if length := len(data) - start - 1; length < 0x80 {
		data[start] = byte(length)
	} else {
		data = slices.Replace(data, start, start+1, binary.AppendUvarint(nil, uint64(length))...)
	}
	r.Data = data
}

// EndRow makes a row of what has been appended to Data since the last one.
func (r *Rows) EndRow() {
	if len(r.starts) == 0 {
		r.starts = append(r.starts, 0)
	}
	r.starts = append(r.starts, uint32(len(r.Data)))
}

// Add adds a row.
func (r *Rows) Add(key, value []byte) {
	r.Data = append(varint.AppendSized(r.Data, key), value...)
	r.EndRow()
}

// Row returns a row as Data has it.
func (r *Rows) Row(i int) string { return unchecked.String(r.Data[r.starts[i]:r.starts[i+1]]) }

// At returns a row's key and value.
func (r *Rows) At(i int) (key, value []byte) {
	row := r.Data[r.starts[i]:r.starts[i+1]]
	if row[0] < 0x80 {
		return row[1 : 1+row[0]], row[1+row[0]:]
	}
	reader := varint.Reader{Rest: row}
	key = reader.Bytes()
	return key, reader.Rest
}

// bytes returns the part of Data that has the rows.
func (r Rows) bytes() []byte {
	if len(r.starts) == 0 {
		return nil
	}
	return r.Data[r.starts[0]:r.starts[len(r.starts)-1]]
}

// RowFormat is the Format of Rows.
type RowFormat struct{}

// Len implements Format.
func (RowFormat) Len(r Rows) int { return r.Len() }

// Size implements Format.
func (RowFormat) Size(r Rows) int { return len(r.bytes()) + 4*len(r.starts) }

// Slice implements Format.
func (RowFormat) Slice(r Rows, from, to int) Rows {
	if to == 0 {
		return Rows{r.Data[:0], r.starts[:0]}
	}
	return Rows{r.Data[:r.starts[to]], r.starts[from : to+1]}
}

// Append implements Format.
func (RowFormat) Append(r, more Rows) Rows {
	if more.Len() == 0 {
		return r
	}
	shift, at := uint32(len(r.Data))-more.starts[0], r.Len()
	r.Data, r.starts = append(hugepage.Grow(r.Data, len(more.bytes())), more.bytes()...), append(hugepage.Grow(r.starts[:at], len(more.starts)), more.starts...)
	for i := range r.starts[at:] {
		r.starts[at+i] += shift
	}
	return r
}

// Compare implements Format.
func (RowFormat) Compare(a Rows, i int, b Rows, j int) int {
	x, _ := a.At(i)
	y, _ := b.At(j)
	return bytes.Compare(x, y)
}

// NewSorter implements Format.
func (RowFormat) NewSorter() func(Rows) Rows { return new(radixSorter).sortRows }

// Storable implements Format.
func (RowFormat) Storable() bool { return true }

// Encode implements Format. It writes the number of rows, their lengths and their bytes.
func (RowFormat) Encode(dst []byte, r Rows) ([]byte, error) {
	dst = binary.AppendUvarint(dst, uint64(r.Len()))
	for i := range r.Len() {
		dst = binary.AppendUvarint(dst, uint64(r.starts[i+1]-r.starts[i]))
	}
	return append(dst, r.bytes()...), nil
}

// Decode implements Format.
func (RowFormat) Decode(data []byte) (Rows, error) {
	r := varint.Reader{Rest: data}
	starts := make([]uint32, r.Count()+1)
	for i := range starts[1:] {
		starts[i+1] = starts[i] + uint32(r.Uint())
	}
	if r.Damaged || int(starts[len(starts)-1]) != len(r.Rest) {
		return Rows{}, checkpoint.ErrDamaged
	}
	return Rows{r.Rest, starts}, nil
}
