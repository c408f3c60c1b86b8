package parquet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"sync/atomic"

	pq "github.com/parquet-go/parquet-go"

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
	schema  *record.Schema
	fields  []*node // nil for one that is never read
	needed  []bool
}

// An errorRecorder remembers a failed read. parquet-go may report one as damaged data, but
// an I/O error must not be taken for a fault of the file.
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

// guard runs code of parquet-go, and turns its errors and panics into a clear error. The
// library panics on some kinds of damage.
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
		r.content.ReaderAt = content
		var file *pq.File
		if err := r.guard(func() (err error) { file, err = r.open(size); return err }); err != nil {
			yield(flow.Section[record.Block]{}, err)
			return
		}
		if file.NumRows() == 0 && !yield(r.section(new(rowGroup), 0, 0), nil) {
			return
		}
		var first int64
		for i := range file.RowGroups() {
			var g *rowGroup
			if err := r.guard(func() (err error) { g, err = r.openGroup(file, i, max(skip-first, 0)); return err }); err != nil {
				yield(flow.Section[record.Block]{}, err)
				return
			}
			for index := 0; g.size(index) > 0; index++ {
				if !yield(r.section(g, index, first), nil) {
					return
				}
			}
			first += g.rows
		}
	}
}

func (r *Reader) open(size int64) (*pq.File, error) {
	file, err := pq.OpenFile(&r.content, size, pq.SkipPageIndex(true), pq.SkipBloomFilters(true), pq.ReadBufferSize(32<<10))
	if err != nil {
		return nil, err
	}
	var names []string
	taken := map[string]bool{}
	for _, column := range file.Root().Columns() {
		name := column.Name()
		for n := 2; taken[name]; n++ {
			name = fmt.Sprintf("%s_%d", column.Name(), n)
		}
		var field *node
		needed := r.Needed == nil || r.Needed(name)
		r.needed = append(r.needed, needed)
		if needed || r.KeepOthers {
			field = newNode(column)
		}
		taken[name], names, r.fields = true, append(names, name), append(r.fields, field)
	}
	r.schema = record.NewSchema(names...)
	markFloat16(r.fields, file.Metadata().Schema)
	return file, nil
}

func (r *Reader) openGroup(file *pq.File, index int, skip int64) (*rowGroup, error) {
	rows, chunks := file.RowGroups()[index].NumRows(), file.RowGroups()[index].ColumnChunks()
	if rows < 0 || rows > 0 && (len(chunks) == 0 || chunks[0].NumValues() < rows) {
		return nil, fmt.Errorf("row group %d has a wrong count of rows", index+1)
	}
	g := &rowGroup{rows: rows, skip: skip, cursors: make([]*cursor, len(chunks))}
	if rows > skip && r.excludes(file.Metadata(), index) {
		g.step, g.excluded = rows, true
		return g, nil
	}
	var needed []*cursor
	for f, field := range r.fields {
		for _, leaf := range field.allLeaves() {
			described := &file.Metadata().RowGroups[index].Columns[leaf.index].MetaData
			g.cursors[leaf.index] = &cursor{rowGroup: g, chunk: chunks[leaf.index], described: described, leaf: leaf}
			if r.needed[f] {
				needed = append(needed, g.cursors[leaf.index])
			}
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
