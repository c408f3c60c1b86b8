package parquet

import (
	"fmt"
	"sync"

	pq "github.com/parquet-go/parquet-go"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// allRows are the rows of the longest section.
var allRows = sync.OnceValue(func() []uint32 { return new(record.Arena).Sequence(sectionRows) })

// A section is the rows of a group that make one block. It is that block's Input.
type section struct {
	reader *Reader
	group  *group
	index  int
	first  int64 // the file's rows before it
	pages  []pq.Page
}

func (s *section) rows() []uint32 {
	size := s.group.size(s.index)
	return allRows()[:size:size]
}

func (s *section) decode(out *flow.Batch[record.Block]) (err error) {
	out.Defer(s.finish)
	r := s.reader
	block := record.Block{Schema: r.schema, Columns: make([]record.Column, len(r.fields)), Rows: s.rows(), Input: s}
	for i := range r.fields {
		// Neighbouring sections start at different columns, and so rarely wait for each other.
		switch c := (i + s.index) % len(r.fields); {
		case r.needed[c]:
			if block.Columns[c], err = s.read(r.fields[c]); err != nil {
				return err
			}
		case r.KeepOthers:
			block.Columns[c] = &unreadColumn{section: s, field: r.fields[c]}
		default:
			block.Columns[c] = record.Constant{}
		}
	}
	r.Emit(block, out)
	return nil
}

func (s *section) read(field *node) (column record.Column, err error) {
	err = s.reader.guard(func() (err error) {
		leaves := make([][]run, len(field.leaves))
		for i := 0; i < len(leaves) && len(s.rows()) > 0; i++ {
			if leaves[i], err = s.group.cursors[field.leaves[i].index].take(s.index); err != nil {
				return fmt.Errorf("column %q, from row %d: %w", field.name, s.first+1, err)
			}
			for _, r := range leaves[i] {
				s.pages = append(s.pages, r.page)
			}
		}
		column = field.column(leaves, s.rows())
		return nil
	})
	return column, err
}

// finish lets the library reuse the pages, into which the block's values point.
func (s *section) finish() {
	s.group.finished.Store(s.index, true)
	for _, page := range s.pages {
		pq.Release(page)
	}
}

// Origin gives each row its number as its line.
func (s *section) Origin(row uint32) flow.Origin {
	return flow.Origin{File: s.reader.File, Line: s.first + int64(row) + 1, Offset: s.first + int64(row)}
}

func (*section) Raw(uint32) string { return "" }

// An unreadColumn is read when it is first asked for. No result depends on it,
// so if it is damaged, the cause stands in for its values.
type unreadColumn struct {
	section *section
	field   *node
	column  record.Column
}

func (c *unreadColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	if c.column == nil {
		column, err := c.section.read(c.field)
		if err != nil && c.section.reader.content.failure.Load() != nil {
			// The next run may reach the file, so this one must commit no reject without it.
			panic(flow.Reject{Origin: flow.Origin{File: c.section.reader.File}, Cause: err})
		} else if err != nil {
			column = record.Constant{Value: record.NewText("unreadable: "+err.Error(), 0)}
		}
		c.column = column
	}
	return c.column.Gather(a, rows)
}
