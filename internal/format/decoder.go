package format

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/ianaindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format/parquet"
	"github.com/streamer/streamer/internal/query/record"
)

const byteOrderMark = "\ufeff"

// A Decoder reads files of any format as blocks of records.
type Decoder struct {
	// ShortRows counts the CSV rows that had fewer cells than the header.
	ShortRows atomic.Int64

	options     Options
	encoding    encoding.Encoding // nil for UTF-8
	recordStart *regexp.Regexp
	lastDialect atomic.Pointer[encodedDialect]
	projection  parquet.Projection
}

// NewDecoder checks the options and returns their decoder.
func NewDecoder(options Options) (*Decoder, error) {
	d := &Decoder{options: options.withDefaults()}
	err := d.options.validate()
	if err != nil {
		return nil, err
	}
	if d.encoding, err = findEncoding(options.Encoding); err != nil {
		return nil, err
	}
	if options.RecordStart != "" {
		if d.recordStart, err = regexp.Compile(options.RecordStart); err != nil {
			return nil, fmt.Errorf("--record-start: %w", err)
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
		return nil, fmt.Errorf("--encoding %q is unknown: use an IANA name such as windows-1252, latin1, utf-16le or shift_jis", name)
	}
	if found == unicode.UTF8 {
		return nil, nil
	}
	return found, nil
}

// FormatOf returns the format in which a file is read.
func (d *Decoder) FormatOf(path string) string {
	o := &d.options
	if o.Format != "" {
		return o.Format
	}
	named := OfPath(path)
	switch {
	case named != "" && named != Lines:
		return named
	case o.Columns != nil || o.NoHeader || o.Delimiter != "" || o.HeaderRow > 0:
		return CSV
	case o.Records != "":
		return JSONLines
	}
	return Lines
}

// MaxRecord implements flow.Decoder.
func (d *Decoder) MaxRecord() int { return d.options.MaxRecord }

// Whole implements flow.Decoder.
func (d *Decoder) Whole(file *flow.File) flow.WholeReader[record.Block] {
	switch d.FormatOf(file.Path) {
	case Files:
		return d.wholeFile(file)
	case Parquet:
		return d.parquetFile(file)
	}
	return nil
}

// Transcoder implements flow.Decoder.
func (d *Decoder) Transcoder(head []byte) func(io.Reader) io.Reader {
	if known := findSignature(unchecked.String(head)); known != nil && !known.weak && d.options.Format != Files {
		return nil // so that Inspect sees the signature too
	}
	utf16 := bytes.HasPrefix(head, []byte{0xff, 0xfe}) || bytes.HasPrefix(head, []byte{0xfe, 0xff})
	if !utf16 && (d.encoding == nil || bytes.HasPrefix(head, []byte(byteOrderMark))) {
		return nil
	}
	return func(raw io.Reader) io.Reader {
		return transform.NewReader(raw, unicode.BOMOverride(cmp.Or(d.encoding, encoding.Nop).NewDecoder()))
	}
}

// Inspect implements flow.Decoder.
func (d *Decoder) Inspect(file *flow.File, head []byte, end flow.End) (flow.Head, error) {
	text, marked := strings.CutPrefix(unchecked.String(head), byteOrderMark)
	if end != flow.AtEOF && !marked && strings.HasPrefix(byteOrderMark, text) {
		return flow.Head{}, flow.ErrShortHead
	}
	var found inspection
	found.Format = d.FormatOf(file.Path)
	err := checkText(text, end)
	if err == nil && found.Format != Lines {
		text = strings.TrimLeft(text, "\x00")
		if stop, _ := cutLine(text, 0, end); strings.Contains(text[:min(stop, 1024)], "\x00") {
			return flow.Head{}, errWideText
		}
		if found.Format == JSONLines {
			err = found.inspectJSON(text, end)
		} else {
			pair := samplePairs.Get().(*[2]sample)
			defer samplePairs.Put(pair)
			err = d.inspectCSV(&found, pair, file, text, end)
		}
	}
	if errors.Is(err, flow.ErrShortHead) && len(head) > d.options.MaxRecord {
		err = fmt.Errorf("the first record is longer than %d bytes: close its quote, or raise --max-record", d.options.MaxRecord)
	}
	if err != nil {
		return flow.Head{}, err
	}
	return flow.Head{Dialect: d.encode(found.dialect), Bytes: len(head) - len(text) + found.bytes, Lines: found.lines}, nil
}

// An inspection is a dialect, and what precedes the first record.
type inspection struct {
	dialect
	bytes, lines int
}

// Validate implements flow.Decoder. The options were checked when the decoder was made.
func (*Decoder) Validate() error { return nil }
