package encode

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/lines"
	"github.com/streamer/streamer/internal/query/record"
)

// An outputBlock is a block together with what is needed to write it.
type outputBlock struct {
	record.Block
	keys       []record.Column // the values of flow.Target.Keys
	formatName string
	names      []string // the names of its fields, if the format has columns
	exact      bool     // the names are JSON members, so their letter case matters
	layout     *outputLayout
	// sources gives, for each column of the layout, its index in names, or -1 if the block
	// lacks it.
	sources []int
	// preface is written before the rows. It is the new heading of a table that has grown.
	preface string
	// For Parquet, extra has the names that the layout lacks, and draft the written rows.
	extra []string
	draft *draft
}

// hasFixedColumns reports whether the fields come from a header or a schema, so that one with only
// nulls is still a column.
func (b *outputBlock) hasFixedColumns() bool { return !b.exact && b.Format != format.JSONLines }

// reject returns the i-th row as a bad record. It restores the partition keys that were
// removed from the row.
func (b *outputBlock) reject(i uint32, to flow.Target, cause string) flow.Reject {
	var a record.Arena
	block := b.Block
	if to.Shape == flow.Parts {
		for k, name := range to.Keys {
			block = (&record.Setter{Name: name}).Apply(&a, block, b.keys[k])
		}
	}
	return block.Reject(b.Rows[i], cause)
}

// firstWith returns the first row that has a field.
func (b *outputBlock) firstWith(name string) uint32 {
	values := b.Field(name).Gather(new(record.Arena), b.Rows)
	return b.Rows[max(0, slices.IndexFunc(values, func(v record.Value) bool { return v.Kind() != record.Absent }))]
}

// column returns the block's values for column i of the layout.
func (b *outputBlock) column(i int) record.Column {
	if b.sources[i] < 0 {
		return record.Constant{}
	}
	return b.Field(b.names[b.sources[i]])
}

// gather returns the values for all columns of the layout.
func (b *outputBlock) gather(a *record.Arena) []*record.Vector {
	columns := make([]*record.Vector, len(b.sources))
	for i := range columns {
		columns[i] = a.Vector(b.column(i), b.Rows)
	}
	return columns
}

// newWriter returns the writer for a text format.
func (b *outputBlock) newWriter(a *record.Arena) format.RowWriter {
	switch {
	case b.formatName == format.Table:
		return tableWriter{b.layout.table, b.gather(a)}
	case hasColumns(b.formatName):
		columns := a.Columns.Take(len(b.sources))
		for i := range columns {
			columns[i] = b.column(i)
		}
		return csv.NewWriter(a, b.formatName, columns, b.Rows)
	case b.formatName == format.Lines && b.Objects == nil:
		return lines.NewWriter(a, a.Vector(b.Columns[0], b.Rows))
	}
	return b.NewJSONWriter(a, b.Rows)
}
