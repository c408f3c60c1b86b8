// Package codec has the formats in which connectors read and write Go values.
package codec

import (
	"context"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

var lineSchema = record.NewSchema("line")

// Lines reads and writes text, one item a line. LF, CRLF and a lone CR each end
// a line, and the bytes need not be UTF-8.
func Lines(options ...Options) Codec[string] {
	return newCodec(format.Lines, options, newLineReader, newLineWriter)
}

func newLineReader() blockReader[string] {
	var arena record.Arena
	return func(block *record.Block, out *flow.Batch[string]) {
		arena.Reset()
		values, size := block.Columns[0].Gather(&arena, block.Rows), 0
		for _, value := range values {
			size += len(value.Text())
		}
		// One copy for the whole block, which is the user's to keep.
		var text strings.Builder
		text.Grow(size)
		for i, value := range values {
			start := text.Len()
			text.WriteString(value.Text())
			out.Items, out.Origins = append(out.Items, text.String()[start:]), append(out.Origins, block.Origin(block.Rows[i]))
		}
	}
}

func newLineWriter() flow.Step[string, record.Block] {
	var arena record.Arena
	return func(_ context.Context, in *flow.Batch[string], out *flow.Batch[record.Block]) error {
		arena.Reset()
		rows, values := arena.Sequence(len(in.Items)), arena.Values.Take(len(in.Items))
		for i, line := range in.Items {
			values[i] = record.NewText(line, 0)
		}
		out.Items = append(out.Items, record.Block{
			Format: format.Lines, Schema: lineSchema, Rows: rows, Input: inputOf(in),
			Columns: []record.Column{&record.Computed{Rows: rows, Values: values}},
		})
		return nil
	}
}
