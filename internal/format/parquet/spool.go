package parquet

import (
	"encoding/binary"
	"encoding/json"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// spoolMark starts a spool. It is followed by the Table as one line of JSON, and then by
// chunks. A chunk is its number of rows, and then for each column its size and its values.
//
// A value is the byte 0 for null, or 1 and its content. That of a scalar is what its type's
// encoder wrote. That of a struct is a value for each field. That of a list or map is a count,
// and then the elements, or each key and its value. Counts and sizes take four bytes.
const spoolMark = "streamer parquet spool 2\n"

// flatSpoolMark starts a spool of the same form that has no nested types.
const flatSpoolMark = "streamer parquet spool 1\n"

// A Table describes a file to be written.
type Table struct {
	Names []string
	Types []types.Type
	// Compression is gzip, zstd, or empty for snappy.
	Compression string `json:",omitempty"`
	// Rescue says whether the column RescuedColumn follows those of Names.
	Rescue Rescue `json:",omitempty"`
}

// Rescue says whether a file has the column RescuedColumn. Spools store these values.
type Rescue string

// The choices.
const (
	NoRescue     Rescue = ""
	AlwaysRescue Rescue = "always"
	RescueIfUsed Rescue = "if used" // the file has the column only if some row has a value in it
)

// A Spooler writes a table's spool. It may be used concurrently.
type Spooler struct {
	table   Table
	columns []*slot
}

// A slot is a place for values in a table: a column, or a part of one.
type slot struct {
	types.Type
	encode    encoder // of a scalar
	key, elem *slot
	members   []*slot
	index     map[string]int // of members, by name
	full      bool           // the column's type can gain no more parts
}

func newSlot(t types.Type, full bool) *slot {
	s := &slot{Type: t, full: full}
	switch t.Kind {
	case types.Struct:
		s.index = map[string]int{}
		for i, f := range t.Fields {
			s.members, s.index[f.Name] = append(s.members, newSlot(f.Type, full)), i
		}
	case types.List, types.Map:
		s.key, s.elem = newSlot(t.KeyType(), full), newSlot(t.Element(), full)
	default:
		s.encode = encoderFor(t)
	}
	return s
}

// NewSpooler returns a spooler for a table. It does not copy the table's slices.
func NewSpooler(table Table) *Spooler {
	s := &Spooler{table: table}
	for _, t := range table.Types {
		s.columns = append(s.columns, newSlot(t, countParts(t) >= maxParts))
	}
	return s
}

// Header returns the start of a spool.
func (s *Spooler) Header() string {
	described, _ := json.Marshal(s.table) // it has only strings and numbers
	return spoolMark + string(described) + "\n"
}

// Rows are the values of some records.
type Rows struct {
	// Columns has the values for each of the table's Names, and Declared the type that binds
	// them, if any.
	Columns  [][]record.Value
	Declared []types.Type
	// Extra are the fields that have no column.
	Extra []Extra
}

// An Extra is a field that a table lacks.
type Extra struct {
	Name   string
	Values []record.Value
	// Addable says that a later table could have it.
	Addable bool
}

// An Appender is one worker's state for writing chunks. The zero Appender is ready.
type Appender struct {
	// Closed says that structs cannot gain members, and RejectNew that a field or member
	// without a place makes a bad record.
	Closed, RejectNew bool
	// Drift describes the chunks that were written since it was last cleared.
	Drift Drift

	arena   record.Arena
	parsers []*jsonscan.Parser // by depth
	members []record.Value     // a stack of those of the structs on the path
	row     uint32
	path    []pathStep
	rescues []rescue
	causes  map[uint32]string
}

// Append writes a chunk of some rows. If any are bad records, it writes nothing, and returns
// the causes by row. If the table has no column for rescued values, they are only counted
// in Drift, and a chunk that had any must not be used.
func (a *Appender) Append(dst []byte, to *Spooler, from *Rows, rows []uint32) (_ []byte, causes map[uint32]string) {
	a.arena.Reset()
	a.rescues, a.causes = a.rescues[:0], nil
	start := len(dst)
	dst = binary.LittleEndian.AppendUint32(dst, uint32(len(rows)))
	for c, values := range from.Columns {
		a.path = append(a.path[:0], pathStep{to.table.Names[c], noIndex})
		first := len(dst) + 4
		dst = a.appendColumn(append(dst, 0, 0, 0, 0), to.columns[c], &from.Declared[c], values, rows)
		putSize(dst, first)
	}
	for _, extra := range from.Extra {
		a.path = append(a.path[:0], pathStep{extra.Name, noIndex})
		for _, a.row = range rows {
			if v := extra.Values[a.row]; !v.IsEmpty() {
				a.rescueField(extra, v)
			}
		}
	}
	if a.causes != nil {
		return dst[:start], a.causes
	}
	return a.appendRescued(dst, to.table.Rescue, rows), nil
}

// putSize fills in the four bytes before dst[first:] with its size.
func putSize(dst []byte, first int) {
	binary.LittleEndian.PutUint32(dst[first-4:], uint32(len(dst)-first))
}

func (a *Appender) appendColumn(dst []byte, s *slot, declared *types.Type, values []record.Value, rows []uint32) []byte {
	if s.Nested() {
		for _, a.row = range rows {
			dst = a.appendValue(dst, s, declared, values[a.row])
		}
		return dst
	}
	// This is appendValue for scalars, without the cost of a call for each.
	encode, text := s.encode, isText(s.Type)
	for _, row := range rows {
		v, start := values[row], len(dst)
		if v.IsNull() || !text && v.IsEmpty() {
			dst = append(dst, 0)
			continue
		}
		var fits bool
		dst, fits = encode(append(dst, 1), v)
		if !fits {
			a.row = row
			dst = a.appendMisfit(dst[:start], s, declared, v)
		}
	}
	return dst
}

// cutValue returns the first of some spooled scalars, or nil for a null, and the rest.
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
