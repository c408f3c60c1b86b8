package decode

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/jsonl"
	"github.com/streamer/streamer/internal/query/record"
)

// A Rereader reads rejected records again, each in the dialect that its file had. The decoder's
// options override that, since they may be what has been corrected. It belongs to one worker.
type Rereader struct {
	// documents reads what was never decoded, and records the rest, which options such as
	// Records have already been applied to.
	documents, records *scanner
	amended            map[string]string
}

// NewRereader returns a Rereader with the decoder's options.
func (d *Decoder) NewRereader() *Rereader {
	r := &Rereader{documents: d.newScanner(), records: d.newScanner(), amended: map[string]string{}}
	r.records.jsonl = jsonl.NewScanner(&format.Options{MaxDepth: d.options.MaxDepth})
	return r
}

// Reset frees the blocks of the previous batch.
func (r *Rereader) Reset() {
	r.documents.Reset()
	r.records.Reset()
}

// Reread appends the block and the rejects that a reject's record gives now.
func (r *Rereader) Reread(reject flow.Reject, out *flow.Batch[record.Block]) {
	s, text := r.records, reject.Record
	d := s.decoder
	if d.encoding != nil && !utf8.Valid(text) {
		text, _ = d.encoding.NewDecoder().Bytes(text) // bad bytes are replaced, and found below
	}
	cause := reject.Cause.Error()
	if reject.Trail.Unread {
		s = r.documents
	}
	// A row that was cut off is known by its lack of a line end.
	if !reject.Trail.Unread || !strings.Contains(cause, "cut off") {
		text = append(bytes.Clone(text), '\n')
	}
	if reject.Trail.Unread && d.options.Footer > 0 && strings.Contains(cause, "a footer") {
		return
	}
	run := &format.Run{Text: unchecked.String(text), ReadAs: reject.Trail.Dialect}
	syntax := s.syntax(r.amend(reject.Trail.Dialect))
	syntax.Scan(run, flow.AtEOF)
	if checker, ok := syntax.(format.FooterChecker); ok && reject.Trail.Unread && !d.options.NoFooter {
		checker.CheckFooter(run, flow.AtEOF)
	}
	d.dropSubtotals(run)
	first := len(out.Items)
	s.decode(run, reject.Origin, out)
	if reject.Trail.Dialect == ParquetRows && len(out.Items) > first {
		out.Items[first].Format = format.Parquet
	}
}

// ParquetRows is the dialect of a Parquet file's rejects, which hold its rows as JSON.
const ParquetRows = `{"Format":"parquet"}`

// amend applies the options to an encoded dialect.
func (r *Rereader) amend(encoded string) string {
	if r.amended[encoded] == "" {
		d := format.ParseDialect(encoded)
		switch d.Format {
		case format.Parquet:
			d.Format = format.JSONLines
		case format.CSV, format.TSV:
			csv.Amend(&d, &r.records.decoder.options)
		}
		r.amended[encoded] = d.Encode()
	}
	return r.amended[encoded]
}
