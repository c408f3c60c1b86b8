package codec

import (
	"context"
	"encoding/base64"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/rejected"
	"github.com/streamer/streamer/internal/query/record"
)

var rejectSchema = record.NewSchema("file", "line", "offset", "cause", "record", "record_base64", "whole_file", "redo")

// Rejects writes bad records as JSON Lines with the members file, line, offset,
// cause and record. A record that is not UTF-8 has its exact bytes in
// record_base64 as well. whole_file is true if the rest of the file failed too.
// redo is the trail of a reject that has a State in it.
func Rejects() flow.Encoder[flow.Reject] {
	return newCodec(format.JSONLines, nil, nil, newRejectWriter)
}

func newRejectWriter() flow.Step[flow.Reject, record.Block] {
	var arena record.Arena
	return func(_ context.Context, in *flow.Batch[flow.Reject], out *flow.Batch[record.Block]) error {
		arena.Reset()
		rows := arena.Sequence(len(in.Items))
		columns := make([][]record.Value, len(rejectSchema.Names()))
		for _, reject := range in.Items {
			for c, value := range rejectValues(reject) {
				columns[c] = append(columns[c], value)
			}
		}
		block := record.Block{Schema: rejectSchema, Rows: rows, Objects: emptyObjects(&arena, len(rows))}
		for _, values := range columns {
			block.Columns = append(block.Columns, &record.Computed{Rows: rows, Values: values})
		}
		out.Items = append(out.Items, block)
		return nil
	}
}

func rejectValues(reject flow.Reject) [8]record.Value {
	text := func(s string) record.Value { return record.NewText(strings.ToValidUTF8(s, string(utf8.RuneError)), 0) }
	var file, cause record.Value
	exact, whole, trail := record.NewAbsent(), record.NewAbsent(), record.NewAbsent()
	if reject.File != nil {
		file = text(reject.File.Path)
	}
	if reject.Cause != nil {
		cause = text(reject.Cause.Error())
	}
	if !utf8.Valid(reject.Record) {
		exact = text(base64.StdEncoding.EncodeToString(reject.Record))
	}
	if reject.WholeFile {
		whole = record.NewBool(true)
	}
	if reject.Trail.State != "" {
		trail = record.NewJSON(rejected.Trail(reject))
	}
	return [...]record.Value{file, record.NewInt(reject.Line), record.NewInt(reject.Offset), cause, text(unchecked.String(reject.Record)), exact, whole, trail}
}
