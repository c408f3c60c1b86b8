package format

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/option"
)

// None as Options.Quote or Options.Escape says that the file has no such character.
const None = "none"

// The choices for Options.Subtotals.
const (
	Skip = "skip"
	Keep = "keep"
)

const maxDelimiter, maxFooter = 16, 1000

// Options say how input is read. What they do not specify is detected in each file.
type Options struct {
	// Format is lines, files, csv, tsv, jsonl or parquet. By default the file's name and content decide.
	Format string
	// Encoding is the IANA name of the text's encoding. The default is UTF-8.
	// A byte order mark overrides it.
	Encoding string

	// Columns names the columns of a CSV file that has no header.
	Columns []string
	// NoHeader names them _1, _2 and so on.
	NoHeader bool
	// HeaderRow is the line on which the header is, from 1.
	HeaderRow int
	// Delimiter is what separates cells; "tab" is a tab. Quote and Comment are one ASCII
	// character each. Escape is a backslash if that escapes, or "none".
	Delimiter, Quote, Escape, Comment string
	// KeepSpaces keeps the spaces around unquoted cells.
	KeepSpaces bool
	// KeepEmptyRows keeps rows that have only separators.
	KeepEmptyRows bool
	// Nulls are the cells that mean null.
	Nulls []string
	// Footer is how many rows at the end of each file are skipped. NoFooter says that
	// the last row is data, whatever it looks like.
	Footer   int
	NoFooter bool
	// Subtotals says whether the rows that look like subtotals are skipped or are data. By
	// default they are bad records, unless NoFooter is set.
	Subtotals string

	// KeepLines says that the pipeline uses the field "line", so that a file's content
	// must not change its format from lines. Fields are the others that it reads from its input.
	KeepLines bool
	Fields    []string

	// RecordStart is a regular expression. Lines that do not match it belong to the line before.
	RecordStart string
	// Records names the member of each JSON document whose elements are the records.
	Records string

	// The limits. The defaults are 64 MiB, 1 GiB, 16,384 and 256.
	MaxRecord, MaxFile, MaxColumns, MaxDepth int

	// Log receives a message when rows above a header are skipped.
	Log *zap.Logger
}

// WithDefaults returns the options with their defaults filled in.
func (o Options) WithDefaults() Options {
	o.Format = strings.ToLower(o.Format)
	o.MaxRecord = cmp.Or(o.MaxRecord, 64<<20)
	o.MaxFile = cmp.Or(o.MaxFile, 1<<30)
	o.MaxColumns = cmp.Or(o.MaxColumns, 16384)
	o.MaxDepth = cmp.Or(o.MaxDepth, jsonscan.DefaultMaxDepth)
	o.Log = cmp.Or(o.Log, zap.NewNop())
	if o.Delimiter == "tab" {
		o.Delimiter = "\t"
	}
	o.Delimiter = strings.ReplaceAll(o.Delimiter, `\t`, "\t")
	return o
}

// Validate checks the result of WithDefaults.
func (o Options) Validate() error {
	if inputs := []string{Lines, Files, CSV, TSV, JSONLines, Parquet}; o.Format != "" && !slices.Contains(inputs, o.Format) {
		return option.Errorf("--format %q is not one of %s", o.Format, strings.Join(inputs, ", "))
	}
	for _, option := range [][2]string{{"quote", strings.TrimPrefix(o.Quote, None)}, {"comment", o.Comment}} {
		if value := option[1]; len(value) > 1 || value != "" && (value[0] > '~' || strings.ContainsAny(value, "\r\n\x00")) {
			return fmt.Errorf("--%s %q is not one ASCII character", option[0], value)
		}
	}
	switch {
	case o.Escape != "" && o.Escape != `\` && o.Escape != None && o.Escape != cmp.Or(o.Quote, `"`):
		return option.Errorf(`--escape %q is neither \ nor none`, o.Escape)
	case len(o.Delimiter) > maxDelimiter || !utf8.ValidString(o.Delimiter) || strings.ContainsAny(o.Delimiter, "\r\n\x00"):
		return option.Errorf("--delimiter %q must be text of at most %d bytes, without a line end", o.Delimiter, maxDelimiter)
	case o.Quote != None && strings.Contains(o.Delimiter, cmp.Or(o.Quote, `"`)):
		return option.Errorf("--delimiter and --quote both have %q", cmp.Or(o.Quote, `"`))
	case o.Escape == `\` && strings.Contains(o.Delimiter, `\`):
		return option.Error("--delimiter and --escape both have a backslash")
	case o.Footer < 0 || o.Footer > maxFooter || o.Footer > 0 && o.NoFooter:
		return option.Errorf("--footer must be from 0 to %d", maxFooter)
	case o.Subtotals != "" && o.Subtotals != Skip && o.Subtotals != Keep:
		return option.Errorf("--subtotals %q is neither skip nor keep", o.Subtotals)
	case o.HeaderRow < 0 || o.HeaderRow > 0 && o.NoHeader:
		return option.Errorf("--header-row counts from 1, and cannot go with --no-header")
	case o.MaxRecord < 0 || o.MaxRecord > 1<<30:
		return option.Errorf("--max-record must be at most 1 GiB")
	case o.MaxColumns < 0 || o.MaxDepth < 0 || o.MaxDepth > 100_000:
		return option.Errorf("--max-columns must be positive, and --max-depth at most 100000")
	}
	return nil
}
