package parquet

import (
	"encoding/binary"
	"encoding/json"
	"fmt"

	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/query/record"
)

// spoolMark starts a spool. It is followed by the Table as one line of JSON, and then by
// chunks. A chunk is its number of rows, and then for each column its size and its values.
// A value is the byte 0 for null, or 1 followed by what its type's encoder wrote. Numbers
// of rows and sizes take four bytes.
const spoolMark = "streamer parquet spool 1\n"

// A Table describes a file to be written.
type Table struct {
	Names []string
	Types []Type
	// Compression is gzip, zstd, or empty for snappy.
	Compression string `json:",omitempty"`
}

// A Spooler writes a table's spool. It may be used concurrently.
type Spooler struct {
	table    Table
	encoders []encoder
}

// NewSpooler returns a spooler for a table. It does not copy the table's slices.
func NewSpooler(table Table) *Spooler {
	s := &Spooler{table: table}
	for _, t := range table.Types {
		s.encoders = append(s.encoders, encoderFor(t))
	}
	return s
}

// Header returns the start of a spool.
func (s *Spooler) Header() string {
	described, _ := json.Marshal(s.table) // it has only strings and numbers
	return spoolMark + string(described) + "\n"
}

// Append writes a chunk of the given rows of columns. If some rows have a value
// that does not fit its column, it writes nothing, and returns the causes by row.
func (s *Spooler) Append(dst []byte, columns [][]record.Value, rows []uint32) (_ []byte, misfits map[uint32]string) {
	start := len(dst)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(rows)))
	for c, values := range columns {
		dst = append(dst, 0, 0, 0, 0)
		first, encode, text := len(dst), s.encoders[c], isText(s.table.Types[c])
		for _, row := range rows {
			v := values[row]
			if v.IsNull() || !text && v.IsEmpty() {
				dst = append(dst, 0)
				continue
			}
			var fits bool
			dst, fits = encode(append(dst, 1), v)
			if !fits {
				if misfits == nil {
					misfits = map[uint32]string{}
				}
				misfits[row] = s.explain(c, v)
			}
		}
		binary.LittleEndian.PutUint32(dst[first-4:], uint32(len(dst)-first))
	}
	if misfits != nil {
		return dst[:start], misfits
	}
	return dst, nil
}

// explain returns the cause for rejecting a value that does not fit its column.
func (s *Spooler) explain(column int, v record.Value) string {
	name, t := s.table.Names[column], s.table.Types[column]
	if isText(t) {
		return fmt.Sprintf("field %q: %s", name, record.ErrNotUTF8.Error())
	}
	return fmt.Sprintf(option.Text("field %q: %s does not fit the Parquet column's type, %s: convert the field with --types or --set, for a new output if the type is to change"),
		name, v.Quoted(), t)
}

// cutValue returns the first of a column's spooled values, or nil for a null, and the
// rest.
func cutValue(spooled []byte, width int) (value, rest []byte) {
	if spooled[0] == 0 {
		return nil, spooled[1:]
	}
	spooled = spooled[1:]
	if width == 0 {
		width, spooled = int(binary.LittleEndian.Uint32(spooled)), spooled[4:]
	}
	return spooled[:width], spooled[width:]
}
