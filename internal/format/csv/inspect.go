package csv

import (
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// An Inspector detects the dialect of files. It holds only scratch memory, and must
// not be used concurrently. The zero value is ready.
type Inspector struct{ best, trial sample }

// Inspect decides from a file's first bytes how it is read. formatName is format.CSV or
// format.TSV. It may return flow.ErrShortHead. The column names in the result point into
// head or the inspector's memory, and may repeat: see UniqueNames.
func (in *Inspector) Inspect(o *format.Options, formatName string, file *flow.File, head string, end flow.End) (format.Inspection, error) {
	var found format.Inspection
	found.Format = formatName
	text, err := applyOptions((*dialect)(&found.Dialect), o, head, end)
	if err != nil {
		return found, err
	}
	if detectsHeader(o) && o.Comment == "" {
		if fields, size, err := readDirectives(head, end); err != nil {
			return found, err
		} else if fields != nil {
			return inspectW3C(o, dialect(found.Dialect), fields, head, size, end)
		}
	}
	if isFlowLog(text) {
		found.Delimiter, found.Nulls = cmp.Or(found.Delimiter, ' '), slices.Concat(found.Nulls, logNulls)
	}
	s := &in.best
	if found.Delimiter != 0 {
		s.readBest(dialect(found.Dialect), text, end, o)
	} else {
		chooseDelimiter(s, &in.trial, dialect(found.Dialect), text, end, o)
	}
	s.dropFooter(o)
	// A line sep=X can name only the middle of a long delimiter.
	if o.Delimiter == "" && (found.Delimiter == 0 || s.wrappedDelimiter() != "") {
		if err := tryLongDelimiter(s, &in.trial, dialect(found.Dialect), text, end, o); err != nil {
			return found, err
		}
	}
	if !s.isTable() {
		s.width = 1
	}
	// Until the rows form a table, they may be only its title lines, so wait for more.
	if end != flow.AtEOF && (len(s.rows) == 0 || len(head) < format.HeadSize && s.matching < 2 && len(s.rows) < 5 && detectsHeader(o)) {
		return found, flow.ErrShortHead
	}
	found.Dialect = format.Dialect(s.dialect)
	found.Bytes = len(head) - len(text)
	data, header := s.rows, s.namedHeader(o)
	if len(s.rows) > 0 && detectsHeader(o) {
		header, err = s.findHeader(format.CountLineEnds(head[:found.Bytes]), text)
		if err != nil {
			return found, err
		}
	}
	switch {
	case header >= 0:
		if err := s.checkAbove(header, text, o.Log, file); err != nil {
			return found, err
		}
		names := s.rows[header]
		found.Bytes, data = found.Bytes+max(names.next, names.ruleEnd), s.rows[header+1:]
		found.Columns = names.cells[:usedWidth(s.rows[header:], len(names.cells))]
		if names.ruleWidth == len(names.cells) && o.Nulls == nil { // as sqlcmd writes it
			found.Nulls = append(slices.Clip(found.Nulls), "NULL")
		}
	case len(s.rows) > 0:
		found.Columns = make([]string, s.width)
		if titles := s.countTitles(text, o.Log, file); titles > 0 {
			found.Bytes, data = found.Bytes+max(s.rows[titles-1].next, s.rows[titles-1].ruleEnd), s.rows[titles:]
		}
	case s.faults > 0 && o.Columns == nil:
		return found, option.Error("no row can be read as a header: check its quotes, or set --delimiter, --quote or --escape")
	}
	if o.Columns != nil {
		found.Columns = o.Columns
	}
	if err := checkColumns(o, found.Columns); err != nil {
		return found, err
	}
	// A lone row without a header, such as a message, is no footer.
	found.FindsFooter = !o.NoFooter && (len(data) < len(s.rows) || len(data) > 1)
	if found.FindsFooter {
		found.TotalGaps = totalGaps(data, s.complete)
	}
	if found.FindsFooter || o.Subtotals == format.Skip {
		findSubtotals(&found.Dialect, data)
	}
	found.Ragged = slices.ContainsFunc(data, func(r sampleRow) bool { return !r.maybeCut && len(r.cells) < len(found.Columns) })
	found.Spellings = spellings(data, len(found.Columns), found.Delimiter)
	found.Lines = format.CountLineEnds(head[:found.Bytes])
	return found, nil
}

func checkColumns(o *format.Options, names []string) error {
	if len(names) > o.MaxColumns {
		return option.Errorf("the file has %d columns, and the limit is %d: raise --max-columns", len(names), o.MaxColumns)
	}
	if slices.ContainsFunc(names, func(name string) bool { return !utf8.ValidString(name) }) {
		return record.ErrNotUTF8
	}
	return nil
}

// applyOptions sets the parts of d that the options or a first line sep=X specify. It
// returns head without that line, and without the lines above --header-row.
func applyOptions(d *dialect, o *format.Options, head string, end flow.End) (string, error) {
	first := func(text string) byte { return (text + "\x00")[0] }
	d.setDelimiter(o.Delimiter)
	d.Comment, d.KeepSpaces, d.KeepEmptyRows, d.Nulls = first(o.Comment), o.KeepSpaces, o.KeepEmptyRows, o.Nulls
	if o.Quote != format.None {
		d.Quote = cmp.Or(first(o.Quote), '"')
	}
	start := 0
	stop, next := format.CutLine(head, 0, end)
	if line := strings.Trim(head[:stop], `"`); next > 0 && len(line) == 5 && strings.EqualFold(line[:4], "sep=") && line[4] <= '~' {
		d.Delimiter, start = cmp.Or(d.Delimiter, line[4]), next
	}
	for line, at := 1, 0; line < o.HeaderRow; line++ {
		_, at = format.CutLine(head, at, end)
		if at < 0 {
			return "", flow.ErrShortHead
		}
		if at == len(head) && end == flow.AtEOF && head != "" {
			return "", option.Errorf("--header-row is %d, but the file ends with line %d", o.HeaderRow, line)
		}
		start = max(start, at)
	}
	return head[start:], nil
}

// detectsHeader reports whether the options leave it to the inspector to find the header.
func detectsHeader(o *format.Options) bool {
	return o.Columns == nil && !o.NoHeader && o.HeaderRow == 0
}
