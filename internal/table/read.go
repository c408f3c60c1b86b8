package table

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// readFile visits the rows of a data file in order, as blocks that have some of the
// table's columns. first is the number of the file's rows before a block.
func readFile(ctx context.Context, at *Snapshot, file File, columns []Column, visit func(block record.Block, first int64) error) error {
	if err := readColumns(ctx, at, file, columns, visit); err != nil {
		return fmt.Errorf("%s: %w", file.Path, err)
	}
	return nil
}

func readColumns(ctx context.Context, at *Snapshot, file File, columns []Column, visit func(record.Block, int64) error) error {
	opened, size, err := at.Store.Open(ctx, file.Path)
	if err != nil {
		return err
	}
	defer opened.Close()
	var content io.ReaderAt = opened
	if at.Store.Store.Traits().Ahead > 0 {
		content = &pageCache{content: opened, size: size}
	}
	content, size, err = RenameFields(content, size, columns)
	if err != nil {
		return err
	}
	names := ColumnNames(columns)
	schema := record.NewSchema(names...)
	var first int64
	return ReadBlocks(ctx, file.Path, content, size, names, func(block record.Block) error {
		mapped := make([]record.Column, len(columns))
		for i, c := range columns {
			mapped[i] = record.Constant{}
			if value, ok := at.partitionValue(file, c.Name); ok {
				mapped[i] = record.Constant{Value: value.Value}
			} else if from, ok := block.Schema.Exact(c.Name); ok {
				mapped[i] = block.Columns[from]
			}
		}
		block.Schema, block.Columns = schema, mapped
		err := visit(block, first)
		first += int64(len(block.Rows))
		return err
	})
}

// ReadBlocks visits the rows of a Parquet file in order. Only the named columns are read.
func ReadBlocks(ctx context.Context, path string, content io.ReaderAt, size int64, columns []string, visit func(record.Block) error) error {
	reader := &parquet.Reader{File: &flow.File{Path: path}}
	reader.Needed = func(name string) bool { return slices.Contains(columns, name) }
	reader.Emit = func(block record.Block, out *flow.Batch[record.Block]) { out.Items = append(out.Items, block) }
	for section, err := range reader.Sections(ctx, content, size, 0) {
		var batch flow.Batch[record.Block]
		if err == nil {
			err = section.Decode(&batch)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		for _, block := range batch.Items {
			if err := visit(block); err != nil {
				return err
			}
		}
	}
	return nil
}

// partitionValue returns the value that a column has in all rows of a file, if the
// table is partitioned by it. The file itself may lack such a column.
func (s *Snapshot) partitionValue(file File, column string) (Value, bool) {
	i := slices.IndexFunc(s.Partitions, func(p PartitionField) bool { return p.Source == column && p.Transform == nil })
	if i < 0 || file.Spec != s.Spec || i >= len(file.Partition) {
		return Value{}, false
	}
	return file.Partition[i], true
}

const (
	pageSize    = 1 << 20
	cachedPages = 32
)

// A pageCache turns the small reads of a Parquet reader into few requests.
type pageCache struct {
	content io.ReaderAt
	size    int64

	mu    sync.Mutex
	pages []page // the most recently used last
}

type page struct {
	start int64
	data  []byte
}

func (c *pageCache) ReadAt(p []byte, offset int64) (n int, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for n < len(p) {
		if offset < 0 || offset >= c.size {
			return n, io.EOF
		}
		data, err := c.page(offset - offset%pageSize)
		if err != nil {
			return n, err
		}
		copied := copy(p[n:], data[offset%pageSize:])
		n, offset = n+copied, offset+int64(copied)
	}
	return n, nil
}

func (c *pageCache) page(start int64) ([]byte, error) {
	found := page{start: start}
	if i := slices.IndexFunc(c.pages, func(p page) bool { return p.start == start }); i >= 0 {
		found = c.pages[i]
		c.pages = slices.Delete(c.pages, i, i+1)
	} else {
		found.data = make([]byte, min(pageSize, c.size-start))
		if n, err := c.content.ReadAt(found.data, start); n < len(found.data) {
			return nil, err
		}
	}
	if len(c.pages) == cachedPages {
		c.pages = slices.Delete(c.pages, 0, 1)
	}
	c.pages = append(c.pages, found)
	return found.data, nil
}
