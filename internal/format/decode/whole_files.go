package decode

import (
	"context"
	"io"
	"iter"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

var fileSchema = record.NewSchema("path", "content")

// OneRecord returns the reader for a format in which a whole file is one record.
// A file of more than limit bytes fails. decode may keep the bytes.
func OneRecord[T any](limit int, decode func(content []byte, out *flow.Batch[T]) error) flow.WholeReader[T] {
	return func(_ context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[T], error] {
		return func(yield func(flow.Section[T], error) bool) {
			if skip > 0 {
				return
			}
			yield(flow.Section[T]{Records: 1, Decode: func(out *flow.Batch[T]) error {
				if size > int64(limit) {
					return option.Errorf("the file has %d bytes, and at most %d are read whole: raise --max-file", size, limit)
				}
				data := make([]byte, size)
				if _, err := io.ReadFull(io.NewSectionReader(content, 0, size), data); err != nil {
					return err
				}
				return decode(data, out)
			}}, nil)
		}
	}
}

func (d *Decoder) wholeFile(file *flow.File) flow.WholeReader[record.Block] {
	return OneRecord(d.options.MaxFile, func(content []byte, out *flow.Batch[record.Block]) (err error) {
		if transcode := d.Transcoder(content); transcode != nil {
			content, err = io.ReadAll(transcode(strings.NewReader(unchecked.String(content))))
			if err != nil {
				return err
			}
		}
		text := strings.TrimPrefix(unchecked.String(content), format.ByteOrderMark)
		block := record.Block{
			Format: format.Files, Schema: fileSchema, Rows: []uint32{0},
			Columns: []record.Column{record.Constant{Value: record.NewText(file.Path, 0)}, record.Constant{Value: record.NewText(text, 0)}},
			Input:   &format.Run{Text: text, Spans: []format.Span{{End: uint32(len(text))}}, At: flow.Origin{File: file, Line: 1}},
		}
		new(folderFields).add(new(record.Arena), &block, file)
		out.Items = append(out.Items, block)
		return nil
	})
}

func (d *Decoder) parquetFile(file *flow.File) flow.WholeReader[record.Block] {
	return func(ctx context.Context, content io.ReaderAt, size, skip int64) iter.Seq2[flow.Section[record.Block], error] {
		reader := parquet.Reader{File: file, Projection: d.projection, Filter: d.filter, Emit: func(block record.Block, out *flow.Batch[record.Block]) {
			block.Format = format.Parquet
			if tableFile, ok := content.(interface{ Reshape(*record.Block) }); ok {
				tableFile.Reshape(&block)
			}
			new(folderFields).add(new(record.Arena), &block, file)
			out.Items = append(out.Items, block)
		}}
		return reader.Sections(ctx, content, size, skip)
	}
}
