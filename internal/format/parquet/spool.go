package parquet

import (
	"encoding/binary"
	"encoding/json"
	"slices"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// spoolMark starts a spool. It is followed by the Table as one line of JSON, and then by chunks.
// A chunk is its number of rows, and then for each leaf the size of a segment and that segment.
// Those two numbers take four bytes each.
const spoolMark = "streamer parquet spool 3\n"

// firstSpoolMark starts a spool of format 1, which has no nested types and other segments.
const firstSpoolMark = "streamer parquet spool 1\n"

// A Table describes a file to be written.
type Table struct {
	Names []string
	Types []types.Type
	// Compression is gzip, zstd, or empty for snappy.
	Compression string `json:",omitempty"`
	// Rescue says whether the column RescuedColumn follows those of Names.
	Rescue Rescue `json:",omitempty"`
}

// withRescued returns the table with RescuedColumn among its Names, if it has that.
func (t Table) withRescued() Table {
	if t.Rescue != NoRescue {
		t.Names, t.Types = append(slices.Clip(t.Names), RescuedColumn), append(slices.Clip(t.Types), types.Of(types.JSON))
	}
	return t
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
	leaves  []*leaf
}

// A slot is a place for values in a table: a column, or a part of one.
type slot struct {
	types.Type
	encode    encoder // of a scalar
	key, elem *slot
	members   []*slot
	names     map[string]bool // of members
	full      bool            // the column's type can gain no more parts
	firstLeaf int             // the index of its first among the table's
	lists     uint8           // how many lists and maps are around it
}

// newSlot returns the slot for a type. leaves counts those of the slots so far.
func newSlot(t types.Type, full bool, lists uint8, leaves *int) *slot {
	s := &slot{Type: t, full: full, firstLeaf: *leaves, lists: lists}
	switch t.Kind {
	case types.Struct:
		s.names = map[string]bool{}
		for _, f := range t.Fields {
			s.members, s.names[f.Name] = append(s.members, newSlot(f.Type, full, lists, leaves)), true
		}
	case types.Map:
		s.key = newSlot(t.KeyType(), full, lists+1, leaves)
		fallthrough
	case types.List:
		s.elem = newSlot(t.Element(), full, lists+1, leaves)
	default:
		s.encode = encoderFor(t)
		*leaves++
	}
	return s
}

// NewSpooler returns a spooler for a table. It does not copy the table's slices.
func NewSpooler(table Table) *Spooler {
	s, leaves := &Spooler{table: table, leaves: newFileSchema(table.withRescued()).leaves}, 0
	for _, t := range table.Types {
		s.columns = append(s.columns, newSlot(t, countParts(t) >= maxParts, 0, &leaves))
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
	Columns  []*record.Vector
	Declared []types.Type
	// Codes may have, for a column, each row's index in that vector, which is then a dictionary.
	Codes [][]uint32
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

	arena    record.Arena
	levels   record.Slab[level]
	segments segmentWriter
	to       *Spooler
	chunk    []byte
	// row and path are those of the value that is being rescued or rejected.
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
	a.levels.Reset()
	a.to, a.chunk = to, binary.LittleEndian.AppendUint32(dst, uint32(len(rows)))
	for c, values := range from.Columns {
		mark := a.arena.Mark()
		indexes, coded := rows, c < len(from.Codes) && from.Codes[c] != nil
		if coded {
			indexes = record.Pick(&a.arena.Rows, from.Codes[c], rows)
		}
		if !coded || !a.appendCoded(to.columns[c], values, indexes) {
			if coded || len(rows) < values.Len {
				values = values.Pick(&a.arena, indexes)
			}
			a.appendValues(to.columns[c], &from.Declared[c], values, &places{owners: rows, name: to.table.Names[c]})
		}
		a.arena.Release(mark)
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
		return dst, a.causes
	}
	a.countRescued()
	if to.table.Rescue != NoRescue {
		a.appendRescued(rows)
	}
	return a.chunk, nil
}
