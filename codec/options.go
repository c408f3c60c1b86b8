package codec

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/decode"
	"github.com/streamer/streamer/internal/query/record"
)

// Options control how a codec reads. They have no effect on writing. The zero value
// detects the delimiter, quoting and header of each file from its first bytes.
// A codec takes at most one Options.
type Options struct {
	// Encoding is the IANA name of the text's encoding, such as windows-1252. The
	// default is UTF-8. A byte order mark overrides it.
	Encoding string

	// Columns names the columns of a CSV file that has no header.
	Columns []string
	// NoHeader says that a CSV file has no header. Its columns are _1, _2 and so on.
	NoHeader bool
	// HeaderRow is the number of the line that has the header, from 1.
	HeaderRow int
	// Delimiter is the text between cells. "tab" means a tab.
	Delimiter string
	// Quote is the ASCII character around cells, or "none". The default is ".
	Quote string
	// Escape is a backslash for the escapes of MySQL and PostgreSQL, or "none" if a
	// backslash is always text.
	Escape string
	// Comment is the ASCII character that starts the CSV lines to skip.
	Comment string
	// KeepSpaces keeps the spaces around unquoted cells.
	KeepSpaces bool
	// KeepEmptyRows keeps the rows that have only delimiters.
	KeepEmptyRows bool
	// Nulls are the cells that mean null, such as "N/A".
	Nulls []string
	// Footer is how many rows at the end of each file are skipped. Without it, a last row
	// that looks like a total is a bad record.
	Footer int
	// NoFooter says that the last row is data, whatever it looks like.
	NoFooter bool
	// Subtotals is "skip" to leave out the rows that look like subtotals or totals, or "keep"
	// if they are data. Without it they are bad records.
	Subtotals string

	// RecordStart is a regular expression for the first line of a record. A line
	// that does not match it is joined to the line before, as in a stack trace.
	RecordStart string
	// Records names the member of each JSON document whose elements are the records.
	Records string
	// DecimalMark, "." or ",", decides numbers such as 1,234. DateOrder, "dmy" or "mdy", decides
	// dates such as 03/04/2024. Without them, the file's other values decide.
	DecimalMark, DateOrder string
	// Currency, a sign or a code such as "EUR", is that of all amounts, and "any" allows
	// several. Without it, each field takes that of its first amount.
	Currency string
	// Zone is that of the times that name none. The default is UTC.
	Zone *time.Location

	// MaxRecord is the size of the largest record in bytes. The default is 64 MiB.
	MaxRecord int
	// MaxFile is the size of the largest file that [Files] reads. The default is 1 GiB.
	MaxFile int
	// MaxColumns is the most columns that a CSV file may have. The default is 16,384.
	MaxColumns int
	// MaxDepth is how deeply JSON may nest. The default is 256.
	MaxDepth int

	// Log receives a message when rows above a header are skipped. It may be nil.
	Log *zap.Logger
}

// newDecoder returns the decoder for a format and a codec's optional Options.
func newDecoder(name string, options []Options) (*decode.Decoder, error) {
	switch len(options) {
	case 0:
		return decode.New(format.Options{Format: name})
	case 1:
		if _, err := record.ParseSpelling(options[0].DecimalMark, options[0].DateOrder); err != nil {
			return nil, err
		}
		if _, err := record.NewCurrencies(options[0].Currency); err != nil {
			return nil, err
		}
		return decode.New(options[0].forFormat(name))
	}
	return nil, errors.New("a codec takes at most one Options")
}

func (o Options) forFormat(name string) format.Options {
	return format.Options{
		Format: name, Encoding: o.Encoding, Columns: o.Columns, NoHeader: o.NoHeader, HeaderRow: o.HeaderRow,
		Delimiter: o.Delimiter, Quote: o.Quote, Escape: o.Escape, Comment: o.Comment,
		KeepSpaces: o.KeepSpaces, KeepEmptyRows: o.KeepEmptyRows, RecordStart: o.RecordStart, Records: o.Records,
		Nulls: o.Nulls, Footer: o.Footer, NoFooter: o.NoFooter, Subtotals: o.Subtotals,
		MaxRecord: o.MaxRecord, MaxFile: o.MaxFile, MaxColumns: o.MaxColumns, MaxDepth: o.MaxDepth, Log: o.Log,
	}
}

// localeOf returns how a codec reads numbers and dates. newDecoder reports invalid options.
func localeOf(options []Options) (locale record.Locale) {
	var o Options
	if len(options) > 0 {
		o = options[0]
	}
	locale.Spelling, _ = record.ParseSpelling(o.DecimalMark, o.DateOrder)
	locale.Currencies, _ = record.NewCurrencies(o.Currency)
	locale.Zone = o.Zone
	return locale
}
