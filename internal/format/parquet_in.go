package format

import (
	"context"
	"io"
	"iter"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

func (d *Decoder) parquetFile(file *flow.File) flow.WholeReader[record.Block] {
	return func(ctx context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[record.Block], error] {
		reader := parquet.Reader{File: file, Projection: d.projection, Emit: func(block record.Block, out *flow.Batch[record.Block]) {
			block.Format = Parquet
			new(folderFields).add(new(record.Arena), &block, file)
			out.Items = append(out.Items, block)
		}}
		return reader.Sections(ctx, content, size, skip)
	}
}

// Project says which columns a pipeline may look at. Where a format allows it,
// the others are null or, with keepOthers, read only for a bad record. Call it
// before any file is read.
func (d *Decoder) Project(needed func(column string) bool, keepOthers bool) {
	d.projection = parquet.Projection{Needed: needed, KeepOthers: keepOthers}
}
