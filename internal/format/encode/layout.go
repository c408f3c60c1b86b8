package encode

import (
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

var extensions = map[string]string{
	format.Lines: ".txt", format.JSONLines: ".jsonl", format.CSV: ".csv", format.TSV: ".tsv", format.Spreadsheet: ".csv", format.Table: ".txt", format.Parquet: ".parquet",
}

// An outputLayout is a flow.Layout together with the columns and types that are needed to
// write it. After finish it never changes.
type outputLayout struct {
	flow.Layout
	formatName string
	columns    *record.Schema
	parquet    *parquetLayout
	table      []tableColumn
}

func newLayout(formatName string, names []string) *outputLayout {
	return &outputLayout{Layout: flow.Layout{Extension: extensions[formatName]}, formatName: formatName, columns: record.NewSchema(names...)}
}

// finish completes the layout of a text format with its header.
func (s *outputLayout) finish() {
	switch names := s.columns.Names(); s.formatName {
	case format.CSV, format.TSV:
		s.Header = csv.Header(s.formatName, names)
	case format.Spreadsheet:
		s.Header = format.ByteOrderMark + csv.Header(s.formatName, names)
	case format.Table:
		s.Header = s.heading()
	}
}

// emptyLayout returns the layout for an output that has only a header.
func (c *layoutChooser) emptyLayout(prepared outputBlock) *outputLayout {
	s := newLayout(prepared.formatName, format.CloneNames(prepared.names))
	switch s.formatName {
	case format.Parquet:
		table := parquet.Table{Compression: c.target.Compression}
		for _, column := range sampleColumns(&columnRules{known: knownColumns{}.clone()}, nil, []outputBlock{prepared}) {
			if t := parquet.Writable(column.extend(types.Type{}, parquet.Inference{Final: true})); t.Known() {
				table.Names, table.Types = append(table.Names, column.name), append(table.Types, t)
			}
		}
		return newParquetLayout(table, columnRules{})
	case format.Table:
		s = s.fitted(nil, false)
	}
	s.finish()
	return s
}

func headerRow(names []string) []*record.Vector {
	row, a := make([]*record.Vector, len(names)), new(record.Arena)
	for i, name := range names {
		row[i] = a.Repeat(record.NewText(name, 0), 1)
	}
	return row
}

// match returns, for each column of the layout, its index in names or -1. added has the
// names that match no column. Unless exact is set, letter case is ignored.
func (s *outputLayout) match(names []string, exact bool) (sources []int, added []string) {
	sources = slices.Repeat([]int{-1}, len(s.columns.Names()))
	var inexact []int
	for i, name := range names {
		if column, ok := s.columns.Exact(name); ok {
			sources[column] = i
		} else {
			inexact = append(inexact, i)
		}
	}
	for _, i := range inexact {
		if column, ok := s.columns.Index(names[i]); ok && !exact && sources[column] < 0 {
			sources[column] = i
		} else {
			added = append(added, names[i])
		}
	}
	return sources, added
}
