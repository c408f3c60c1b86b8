package parquet

import (
	"fmt"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// allRows returns the row indexes of the longest possible section. Every block uses a
// prefix of them.
var allRows = sync.OnceValue(func() []uint32 { return new(record.Arena).Sequence(sectionRows) })

// A section is the rows of a row group that form one block. It is that block's
// record.Input.
type section struct {
	reader   *Reader
	rowGroup *rowGroup
	index    int
	first    int64 // the number of the file's rows before it
	leaves   []*leafSection
}

func (s *section) rows() []uint32 {
	size := s.rowGroup.size(s.index)
	return allRows()[:size:size]
}

func (s *section) decode(out *flow.Batch[record.Block]) (err error) {
	out.Defer(s.finish)
	r := s.reader
	block := record.Block{Schema: r.schema, Columns: make([]record.Column, len(r.fields)), Rows: s.rows(), Input: s}
	for i := range r.fields {
		// Consecutive sections start at different columns, so they rarely wait for the same cursor.
		switch c := (i + s.index) % len(r.fields); {
		case r.needed[c]:
			block.Columns[c], err = s.read(r.fields[c])
			if err != nil {
				return err
			}
		case r.KeepOthers:
			block.Columns[c] = &lazyColumn{section: s, field: r.fields[c]}
		default:
			block.Columns[c] = record.Constant{}
		}
	}
	r.Emit(block, out)
	return nil
}

// skip emits the row of nulls that stands for an excluded row group.
func (s *section) skip(out *flow.Batch[record.Block]) error {
	r := s.reader
	block := record.Block{Schema: r.schema, Columns: make([]record.Column, len(r.fields)), Rows: allRows()[:1:1], Input: s}
	for i, field := range r.fields {
		block.Columns[i] = record.Constant{}
		if field != nil {
			block.Columns[i] = record.Typed{Column: record.Constant{}, Type: field.fieldType()}
		}
	}
	r.Skipped(s.rowGroup.size(s.index) - 1)
	r.Emit(block, out)
	return nil
}

func (s *section) read(field *node) (column record.Column, err error) {
	err = s.reader.guard(func() (err error) {
		first := len(s.leaves)
		for i := 0; i < len(field.leaves) && len(s.rows()) > 0; i++ {
			leaf, err := s.rowGroup.cursors[field.leaves[i].index].take(s.index)
			if err != nil {
				return fmt.Errorf("column %q, from row %d: %w", field.name, s.first+1, err)
			}
			s.leaves = append(s.leaves, leaf)
		}
		column = field.column(s.leaves[first:], s.rows())
		return nil
	})
	return column, err
}

// finish releases the section's pages for reuse. It must wait until the batch has ended,
// because the block's values point into them.
func (s *section) finish() {
	s.rowGroup.finished.Store(s.index, true)
	for _, leaf := range s.leaves {
		leaf.release()
	}
}

// Origin uses a row's number in the file as its line.
func (s *section) Origin(row uint32) flow.Origin {
	return flow.Origin{File: s.reader.File, Line: s.first + int64(row) + 1, Offset: s.first + int64(row)}
}

func (*section) Raw(uint32) string { return "" }

// A lazyColumn is a column that no step needs. It is read only to reject a record whole.
// No result depends on it, so if it is damaged, its values become the error's text.
type lazyColumn struct {
	section *section
	field   *node
	column  record.Column
}

func (c *lazyColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	if c.column == nil {
		column, err := c.section.read(c.field)
		if err != nil && c.section.reader.content.failure.Load() != nil {
			// This is an I/O error, which a later run may not have. Stop the run, rather
			// than commit a reject that lacks the column.
			panic(flow.Reject{Origin: flow.Origin{File: c.section.reader.File}, Cause: err})
		} else if err != nil {
			column = record.Constant{Value: record.NewText("unreadable: "+err.Error(), 0)}
		}
		c.column = column
	}
	return c.column.Gather(a, rows)
}
