package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// A Projection says which columns are read. The zero Projection reads all.
type Projection struct {
	// Needed reports whether a column is read with each section.
	Needed func(column string) bool
	// KeepOthers makes the other columns be read on demand, which happens when a record is
	// rejected. Otherwise they are null.
	KeepOthers bool
}

// A Reader reads one file.
type Reader struct {
	File *flow.File
	Projection
	Filter
	// Emit appends a block to a batch.
	Emit func(record.Block, *flow.Batch[record.Block])

	content errorRecorder
	size    int64
	footer  *footer
	leaves  int
	schema  *record.Schema
	fields  []*node // nil for one that is never read
	needed  []bool
}

// An errorRecorder remembers a failed read, which must not be taken for a fault of the file.
type errorRecorder struct {
	io.ReaderAt
	failure atomic.Pointer[error]
}

func (w *errorRecorder) ReadAt(p []byte, offset int64) (int, error) {
	n, err := w.ReaderAt.ReadAt(p, offset)
	if err != nil && offset >= 0 && !errors.Is(err, io.EOF) {
		w.failure.Store(&err)
	}
	return n, err
}

// guard runs code that decodes the file, and turns its errors and panics into a clear error.
// Most damage shows as an index out of range.
func (r *Reader) guard(read func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if failure := r.content.failure.Load(); err != nil && failure != nil {
			err = *failure
		} else if err != nil {
			err = fmt.Errorf("the file is not Parquet, or is cut short or damaged: %w", err)
		}
	}()
	return read()
}

// Sections is a flow.WholeReader. It may be called once.
func (r *Reader) Sections(_ context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[record.Block], error] {
	return func(yield func(flow.Section[record.Block], error) bool) {
		r.content.ReaderAt, r.size = content, size
		if err := r.guard(r.open); err != nil {
			yield(flow.Section[record.Block]{}, err)
			return
		}
		groups := r.footer.RowGroups
		if !slices.ContainsFunc(groups, func(g rowGroupInfo) bool { return g.NumRows != 0 }) && !yield(r.section(new(rowGroup), 0, 0), nil) {
			return
		}
		// Each row group is opened before the one before it is read, so that its first pages are ready in time.
		var first int64
		open := func(i int, before int64) (g *rowGroup, err error) {
			if i < len(groups) {
				err = r.guard(func() (err error) { g, err = r.openGroup(&groups[i], max(skip-before, 0)); return err })
			}
			return g, err
		}
		g, err := open(0, 0)
		for i := range groups {
			if err != nil {
				yield(flow.Section[record.Block]{}, err)
				return
			}
			var next *rowGroup
			next, err = open(i+1, first+g.rows)
			for index := 0; g.size(index) > 0; index++ {
				if !yield(r.section(g, index, first), nil) {
					return
				}
			}
			g, first = next, first+g.rows
		}
	}
}

func (r *Reader) open() (err error) {
	r.footer, err = readFooter(&r.content, r.size)
	if err != nil {
		return err
	}
	var names []string
	taken, schema := map[string]bool{}, schemaReader{elements: r.footer.Schema}
	for _, field := range schema.read(nil, 0).children {
		name := field.name
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s_%d", field.name, n)
		}
		needed := r.Needed == nil || r.Needed(name)
		if !needed && !r.KeepOthers {
			field = nil
		}
		taken[name], names, r.fields, r.needed = true, append(names, name), append(r.fields, field), append(r.needed, needed)
	}
	r.schema, r.leaves = record.NewSchema(names...), schema.leaves
	return nil
}

// fewLeaves are so few that workers would often wait for the same page.
const fewLeaves = 16

func (r *Reader) openGroup(info *rowGroupInfo, skip int64) (*rowGroup, error) {
	rows := info.NumRows
	if rows < 0 || len(info.Columns) != r.leaves || rows > 0 && (r.leaves == 0 || info.Columns[0].MetaData.NumValues < rows) {
		return nil, errors.New("a row group has a wrong count of rows or columns")
	}
	g := &rowGroup{rows: rows, skip: skip, cursors: make([]*cursor, r.leaves)}
	if rows <= skip || r.excludes(info) {
		g.step, g.excluded = rows, true
		return g, nil
	}
	var needed []*cursor
	for f, field := range r.fields {
		for _, leaf := range field.allLeaves() {
			c := newCursor(&r.content, g, &info.Columns[leaf.index].MetaData, leaf)
			if c.pages.offset < 0 || c.pages.end < c.pages.offset || c.pages.end > r.size {
				return nil, fmt.Errorf("column %q is not within the file", leaf.name)
			}
			g.cursors[leaf.index] = c
			if r.needed[f] {
				needed = append(needed, c)
			}
		}
	}
	if len(needed) <= fewLeaves {
		for _, c := range needed {
			c.pages.background = true
			c.pages.readAhead()
		}
	}
	return g, g.divide(needed)
}

// section returns section number index of a row group. before is the number of the file's
// rows before that group.
func (r *Reader) section(g *rowGroup, index int, before int64) flow.Section[record.Block] {
	s := &section{reader: r, rowGroup: g, index: index, first: before + g.start(index)}
	if g.excluded {
		return flow.Section[record.Block]{Records: g.size(index), Decode: s.skip}
	}
	return flow.Section[record.Block]{Records: g.size(index), Bytes: g.bytes, Decode: s.decode}
}
