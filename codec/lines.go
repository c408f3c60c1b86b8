package codec

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/lines"
	"github.com/streamer/streamer/internal/query/record"
)

// Lines reads and writes text, one item per line. LF, CRLF and a lone CR each end
// a line. The text need not be UTF-8, but a file of binary data fails.
func Lines(options ...Options) Codec[string] {
	return newCodec(format.Lines, options, func() blockReader[string] { return readLines }, newLineWriter)
}

// ErrSkipLine may be returned by the function given to [ParseLines], for a line that
// is neither an item nor a bad record, such as a comment.
var ErrSkipLine = errors.New("skip this line")

// ParseLines returns a decoder for a format with one record per line. parse gets each
// line without its line end, and may keep it. If it returns an error other than
// [ErrSkipLine], the line is a bad record. parse is called concurrently.
//
// With Options.RecordStart, parse gets records of several lines.
func ParseLines[T any](parse func(line string) (T, error), options ...Options) flow.Decoder[T] {
	return newCodec(format.Lines, options, func() blockReader[T] {
		texts := new(flow.Batch[string])
		return func(block *record.Block, out *flow.Batch[T]) {
			texts.Items, texts.Origins = texts.Items[:0], texts.Origins[:0]
			readLines(block, texts)
			for i, line := range texts.Items {
				switch item, err := parse(line); {
				case err == nil:
					out.Items, out.Origins = append(out.Items, item), append(out.Origins, texts.Origins[i])
				case !errors.Is(err, ErrSkipLine):
					out.Rejects = append(out.Rejects, flow.Reject{Origin: texts.Origins[i], Cause: err, Record: []byte(line)})
				}
			}
		}
	}, nil)
}

// FormatLines returns an encoder that writes each item as the line that toLine
// returns, to which it adds a line end. If toLine returns an error, the item is a bad
// record. toLine is called concurrently.
func FormatLines[T any](toLine func(item T) (string, error)) flow.Encoder[T] {
	return newCodec(format.Lines, nil, nil, func() flow.Step[T, record.Block] {
		writeLines, texts := newLineWriter(), new(flow.Batch[string])
		return func(ctx context.Context, in *flow.Batch[T], out *flow.Batch[record.Block]) error {
			texts.Items, texts.Origins = texts.Items[:0], texts.Origins[:0]
			for i, item := range in.Items {
				line, err := toLine(item)
				if err != nil {
					out.Rejects = append(out.Rejects, flow.Reject{Origin: in.Origin(i), Cause: err, Record: fmt.Appendf(nil, "%+v", item)})
					continue
				}
				texts.Items = append(texts.Items, line)
				if len(in.Origins) > 0 {
					texts.Origins = append(texts.Origins, in.Origins[i])
				}
			}
			return writeLines(ctx, texts, out)
		}
	})
}

// readLines copies a block's text in one piece, since the user may keep its lines.
func readLines(block *record.Block, out *flow.Batch[string]) {
	if len(block.Rows) == 0 {
		return
	}
	run := block.Input.(*format.Run)
	text := strings.Clone(run.Text[:run.Bytes])
	for _, row := range block.Rows {
		out.Items = append(out.Items, text[run.Spans[row].Start:run.Spans[row].End])
	}
	out.Origins = appendOrigins(out.Origins, block)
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
			Format: format.Lines, Schema: lines.Schema, Rows: rows, Input: inputOf(in),
			Columns: []record.Column{&record.Computed{Rows: rows, Values: values}},
		})
		return nil
	}
}
