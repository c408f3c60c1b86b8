package encode

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// A draft is a block that is already written as Parquet chunks. Only writing shows whether
// all its values fit a layout, so workers draft their blocks for the latest one. The serial step
// then keeps the drafts, except for the few that it must write again for a newer layout.
type draft struct {
	flow.Batch[flow.Chunk]
	drift parquet.Drift
}

// draft gives a block a layout, and writes it.
func (c *chunker) draft(b *outputBlock, layout *outputLayout) {
	b.layout, b.draft = layout, new(draft)
	b.sources, b.extra = layout.match(b.names, b.exact)
	c.appender.Closed, c.appender.RejectNew = layout.parquet.closed, layout.parquet.NewFields == FailFields
	c.appender.Drift = parquet.Drift{}
	c.write(b, &b.draft.Batch)
	b.draft.drift = c.appender.Drift
}

func (c *chunker) newParquetWriter(b *outputBlock) groupWriter {
	layout := b.layout.parquet
	rows := new(parquet.Rows)
	for i := range b.sources {
		typed := record.AsTyped(b.column(i))
		codes, values := c.arena.Codes(typed, b.Rows)
		if values == nil {
			values = c.arena.Vector(typed, b.Rows)
		}
		rows.Columns, rows.Codes = append(rows.Columns, values), append(rows.Codes, codes)
		if typed.Inferred {
			typed = record.Typed{}
		}
		rows.Declared = append(rows.Declared, layout.binding(i, typed.Type))
	}
	for _, field := range b.extra {
		column := b.Field(field)
		name, addable := layout.columnFor(field, b.exact)
		addable = addable && (name == field || !slices.Contains(b.names, name))
		// A field that has only nulls gets a column too, if its type is known.
		if addable && (b.hasFixedColumns() || parquet.Writable(record.TypeOf(column)).Known() || layout.known.byName[name].Known()) {
			c.appender.Drift.Outgrown = true
		}
		rows.Extra = append(rows.Extra, parquet.Extra{Name: field, Values: column.Gather(&c.arena, b.Rows), Addable: addable})
	}
	return func(dst []byte, group []uint32) ([]byte, map[uint32]string) {
		return c.appender.Append(dst, layout.spooler, rows, group)
	}
}
