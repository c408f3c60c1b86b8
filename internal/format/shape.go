package format

import (
	"context"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

var extensions = map[string]string{
	Lines: ".txt", JSONLines: ".jsonl", CSV: ".csv", TSV: ".tsv", Spreadsheet: ".csv", Table: ".txt", Parquet: ".parquet",
}

// A shape is a layout and what it takes to write it. Once finished, it never changes.
type shape struct {
	flow.Layout
	format  string
	columns *record.Schema
	spooler *parquet.Spooler
	table   []tableColumn
}

func newShape(format string, names []string) *shape {
	return &shape{Layout: flow.Layout{Extension: extensions[format]}, format: format, columns: record.NewSchema(names...)}
}

// finish gives a shape its header. plans are its first records.
func (p *planner) finish(ctx context.Context, s *shape, plans []plan, complete bool) error {
	switch names := s.columns.Names(); s.format {
	case CSV, TSV:
		s.Header = string(newCSVWriter(s.format, headerRow(names)).Append(nil, 0)) + "\n"
	case Spreadsheet:
		s.Header = byteOrderMark + string(newCSVWriter(s.format, headerRow(names)).Append(nil, 0)) + "\n"
	case Table:
		s.Header = s.heading()
	case Parquet:
		types, err := p.types.choose(ctx, names, plans, complete)
		if err != nil {
			return err
		}
		s.spooler = parquet.NewSpooler(parquet.Table{Names: names, Types: types, Compression: p.target.Compression})
		s.Header = s.spooler.Header()
	}
	return nil
}

// emptyShape returns the shape for an output that has only a header.
func (p *planner) emptyShape(planned plan) *shape {
	s := newShape(planned.format, cloneAll(planned.names))
	planned.sources, _ = s.match(planned.names, true)
	if s.format == Table {
		s = s.fitted(nil, false)
	}
	// Types that are guessed from no values must not bind later records.
	scratch := planner{target: p.target, types: new(columnTypes)}
	_ = scratch.finish(context.Background(), s, []plan{planned}, true) // it asks no cluster
	return s
}

func headerRow(names []string) [][]record.Value {
	row := make([][]record.Value, len(names))
	for i, name := range names {
		row[i] = []record.Value{record.NewText(name, 0)}
	}
	return row
}

// match finds each column among names, and returns the names that are left over.
func (s *shape) match(names []string, exact bool) (sources []int, added []string) {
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

func cloneAll(names []string) []string {
	clones := make([]string, len(names))
	for i, name := range names {
		clones[i] = strings.Clone(name)
	}
	return clones
}
