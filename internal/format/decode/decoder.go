// Package decode reads files of any format as blocks of records. Its Decoder
// implements flow.Decoder. It picks each file's format, converts other encodings to
// UTF-8, refuses data that is not text, and leaves the parsing to the format's package.
package decode

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/base/unpack"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/jsonl"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

// A Decoder reads files of any format as blocks of records.
type Decoder struct {
	// ShortRows counts the CSV rows that had fewer cells than the header.
	ShortRows atomic.Int64
	// SkippedRows counts the rows that SkipUnless has filtered out, which are in no block.
	SkippedRows atomic.Int64

	options     format.Options
	encoding    encoding.Encoding // nil for UTF-8
	recordStart *regexp.Regexp
	dialects    dialectCache
	projection  parquet.Projection
	filter      parquet.Filter
}

// New checks the options and returns their decoder.
func New(options format.Options) (*Decoder, error) {
	d := &Decoder{options: options.WithDefaults()}
	err := d.options.Validate()
	if err != nil {
		return nil, err
	}
	d.encoding, err = findEncoding(options.Encoding)
	if err != nil {
		return nil, err
	}
	if options.RecordStart != "" {
		d.recordStart, err = regexp.Compile(options.RecordStart)
		if err != nil {
			return nil, option.Errorf("--record-start: %w", err)
		}
	}
	return d, nil
}

func findEncoding(name string) (encoding.Encoding, error) {
	if name == "" {
		return nil, nil
	}
	found, err := ianaindex.IANA.Encoding(name)
	if err != nil || found == nil {
		return nil, option.Errorf("--encoding %q is unknown: use an IANA name such as windows-1252, latin1, utf-16le or shift_jis", name)
	}
	if found == unicode.UTF8 {
		return nil, nil
	}
	return found, nil
}

// FormatOf returns the format in which a file is read.
func (d *Decoder) FormatOf(file *flow.File) string {
	o := &d.options
	if o.Format != "" {
		return o.Format
	}
	named := format.OfPath(file.Path)
	switch {
	case file.Type == string(unpack.Parquet):
		return format.Parquet
	case named != "" && named != format.Lines:
		return named
	case o.Columns != nil || o.NoHeader || o.Delimiter != "" || o.HeaderRow > 0:
		return format.CSV
	case o.Records != "":
		return format.JSONLines
	}
	return format.Lines
}

// MaxRecord implements flow.Decoder.
func (d *Decoder) MaxRecord() int { return d.options.MaxRecord }

// Whole implements flow.Decoder.
func (d *Decoder) Whole(file *flow.File) flow.WholeReader[record.Block] {
	switch d.FormatOf(file) {
	case format.Files:
		return d.wholeFile(file)
	case format.Parquet:
		if !unpack.Type(file.Type).IsArchive() {
			return d.parquetFile(file)
		}
	}
	return nil
}

// Transcoder implements flow.Decoder.
func (d *Decoder) Transcoder(head []byte) func(io.Reader) io.Reader {
	if known := unpack.FindSignature(unchecked.String(head)); known != nil && !known.Weak && d.options.Format != format.Files {
		return nil // leave the signature intact, so that Inspect can name the data
	}
	utf16 := bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff})
	if !utf16 && (d.encoding == nil || bytes.HasPrefix(head, []byte(format.ByteOrderMark))) {
		return nil
	}
	return func(raw io.Reader) io.Reader {
		return transform.NewReader(raw, unicode.BOMOverride(cmp.Or(d.encoding, encoding.Nop).NewDecoder()))
	}
}

// Inspect implements flow.Decoder.
func (d *Decoder) Inspect(file *flow.File, head []byte, end flow.End) (flow.Head, error) {
	text, marked := strings.CutPrefix(unchecked.String(head), format.ByteOrderMark)
	mayBecomeMark := len(text) < len(format.ByteOrderMark) && text == format.ByteOrderMark[:len(text)]
	if end != flow.AtEOF && !marked && mayBecomeMark {
		return flow.Head{}, flow.ErrShortHead
	}
	// The inspector's memory holds the column names until they have been encoded.
	inspector := csvInspectors.Get().(*csv.Inspector)
	defer csvInspectors.Put(inspector)
	found, err := d.inspectText(inspector, file, text, end)
	if errors.Is(err, flow.ErrShortHead) && len(head) > d.options.MaxRecord {
		err = option.Errorf("the first record is longer than %d bytes: close its quote, or raise --max-record", d.options.MaxRecord)
	}
	if err != nil {
		return flow.Head{}, err
	}
	return flow.Head{Dialect: d.dialects.encode(found.Dialect), Bytes: len(head) - len(text) + found.Bytes, Lines: found.Lines}, nil
}

var csvInspectors = sync.Pool{New: func() any { return new(csv.Inspector) }}

// inspectText inspects a file's first bytes, which follow any byte order mark.
func (d *Decoder) inspectText(inspector *csv.Inspector, file *flow.File, head string, end flow.End) (found format.Inspection, err error) {
	if err := checkText(head, end); err != nil {
		return found, err
	}
	found.Format = d.FormatOf(file)
	text := strings.TrimLeft(head, "\x00") // a leading hole
	if found.Format == format.Lines {
		if found.Format, err = d.detect(inspector, file, text, end); err != nil || found.Format == format.Lines {
			return found, err
		}
	}
	// A NUL in the first line would end up in a name.
	if stop, _ := format.CutLine(text, 0, end); strings.Contains(text[:min(stop, 1024)], "\x00") {
		return found, errWideText
	}
	if found.Format == format.JSONLines {
		found, err = jsonl.Inspect(text, end)
	} else {
		found, err = inspector.Inspect(&d.options, found.Format, file, text, end)
	}
	found.Bytes += len(head) - len(text)
	return found, err
}

// Validate implements flow.Decoder. The options were checked when the decoder was made.
func (*Decoder) Validate() error { return nil }

// Project says which columns the pipeline reads, so that a Parquet file's others can be
// skipped. Skipped columns are null. With keepOthers they are still read for a bad record,
// so that it is rejected whole. Call Project before any file is read.
func (d *Decoder) Project(needed func(column string) bool, keepOthers bool) {
	d.projection = parquet.Projection{Needed: needed, KeepOthers: keepOthers}
}

// SkipUnless lets a Parquet file's row groups be skipped if their statistics show that no
// row meets all the conditions. The first step must still test those, in this order and
// before anything else. zone is that of dates and wall-clock times. Call SkipUnless before
// any file is read.
func (d *Decoder) SkipUnless(conditions []format.Condition, zone *time.Location) {
	d.filter = parquet.Filter{Conditions: conditions, Zone: zone, Skipped: func(rows int64) { d.SkippedRows.Add(rows) }}
}
