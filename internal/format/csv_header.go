package format

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// headSize is how much of a file Inspect is usually given.
const headSize = 64 << 10

var samplePairs = sync.Pool{New: func() any { return new([2]sample) }}

// inspectCSV leaves in found column names that point into pair.
func (d *Decoder) inspectCSV(found *inspection, pair *[2]sample, file *flow.File, head string, end flow.End) error {
	o := &d.options
	text, err := o.startDialect(&found.dialect, head, end)
	if err != nil {
		return err
	}
	s := &pair[0]
	if found.Delimiter != 0 {
		s.readEitherEscape(found.dialect, text, end, o.Escape)
	} else {
		chooseDelimiter(s, &pair[1], found.dialect, text, end, len(o.Columns), o.Escape)
	}
	if !s.isTable() {
		s.width = 1
	}
	// Until there is a table, what has come may be only its title.
	if end != flow.AtEOF && (len(s.rows) == 0 || len(head) < headSize && s.agree < 2 && len(s.rows) < 5 && o.seeksHeader()) {
		return flow.ErrShortHead
	}
	found.dialect = s.dialect
	found.bytes = len(head) - len(text)
	data := s.rows
	switch {
	case len(s.rows) > 0 && (o.HeaderRow > 0 || !o.NoHeader && (o.Columns == nil || sameNames(o.Columns, s.rows[0].cells))):
		header := 0
		if o.seeksHeader() {
			if header, err = s.findHeader(countBreaks(head[:found.bytes]), text); err != nil {
				return err
			}
		}
		if err := s.checkAbove(header, text, o.Log, file); err != nil {
			return err
		}
		found.bytes, data = found.bytes+s.rows[header].next, s.rows[header+1:]
		found.Columns = s.rows[header].cells[:extent(s.rows[header:], len(s.rows[header].cells))]
	case len(s.rows) > 0:
		found.Columns = make([]string, s.width)
	case s.faults > 0 && o.Columns == nil:
		return errors.New("no row can be read as a header: check its quotes, or set --delimiter, --quote or --escape")
	}
	if o.Columns != nil {
		found.Columns = o.Columns
	}
	if len(found.Columns) > o.MaxColumns {
		return fmt.Errorf("the file has %d columns, and the limit is %d: raise --max-columns", len(found.Columns), o.MaxColumns)
	}
	if slices.ContainsFunc(found.Columns, func(name string) bool { return !utf8.ValidString(name) }) {
		return errNotUTF8
	}
	found.Ragged = slices.ContainsFunc(data, func(r sampleRow) bool { return !r.maybeCut && len(r.cells) < len(found.Columns) })
	found.Spellings = spellings(data, len(found.Columns), found.Delimiter)
	found.lines = countBreaks(head[:found.bytes])
	return nil
}

// startDialect sets what the options and a sep= line settle, and returns the text that is left to look at.
func (o *Options) startDialect(d *dialect, head string, end flow.End) (string, error) {
	first := func(text string) byte { return (text + "\x00")[0] }
	d.Delimiter, d.Comment, d.KeepSpaces, d.KeepEmptyRows = first(o.Delimiter), first(o.Comment), o.KeepSpaces, o.KeepEmptyRows
	if o.Quote != None {
		d.Quote = cmp.Or(first(o.Quote), '"')
	}
	start := 0
	stop, next := cutLine(head, 0, end)
	if line := strings.Trim(head[:stop], `"`); next > 0 && len(line) == 5 && strings.EqualFold(line[:4], "sep=") && line[4] <= '~' {
		d.Delimiter, start = cmp.Or(d.Delimiter, line[4]), next
	}
	for line, at := 1, 0; line < o.HeaderRow; line++ {
		if _, at = cutLine(head, at, end); at < 0 {
			return "", flow.ErrShortHead
		}
		if at == len(head) && end == flow.AtEOF && head != "" {
			return "", fmt.Errorf("--header-row is %d, but the file ends with line %d", o.HeaderRow, line)
		}
		start = max(start, at)
	}
	return head[start:], nil
}

func sameNames(names, cells []string) bool {
	return slices.EqualFunc(names, cells, func(a, b string) bool { return record.Fold(a) == record.Fold(b) })
}

// extent returns width, less the columns at the end that are empty in all rows.
func extent(rows []sampleRow, width int) int {
	for width > 1 && !slices.ContainsFunc(rows, func(r sampleRow) bool { return len(r.cells) >= width && r.cells[width-1] != "" }) {
		width--
	}
	return width
}

// uniqueNames calls a blank column _N after its position, and a repeated one name_2.
func uniqueNames(written []string) []string {
	names, taken := slices.Clone(written), make(map[string]int, len(written))
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		taken[names[i]] = 0
	}
	for i, name := range names {
		if taken[name]++; name != "" && taken[name] == 1 {
			continue
		}
		suffix := taken[name]
		if name == "" {
			suffix = i + 1
		}
		for exists := true; exists; suffix++ {
			names[i] = name + "_" + strconv.Itoa(suffix)
			_, exists = taken[names[i]]
		}
		taken[names[i]] = 1
	}
	return names
}

// checkAbove logs the rows that are skipped above the header. A row that could
// not be read there may have been the header itself.
func (s *sample) checkAbove(header int, text string, log *zap.Logger, file *flow.File) error {
	if s.faults > 0 && header == 0 {
		for start := 0; start < s.rows[0].start; {
			_, found := s.split(nil, text, start, flow.AtEOF)
			if found.fault != nil {
				return fmt.Errorf("in what may be the header, %w; if the header is further down, name its line with --header-row", found.fault)
			}
			start = found.next
		}
	}
	if header > 0 {
		first := text[s.rows[0].start:s.rows[0].next]
		log.Info("skipped rows above the header", zap.String("file", file.Path), zap.Int("rows", header),
			zap.String("first", record.NewText(strings.TrimSpace(first), 0).Quoted()))
	}
	return nil
}

// findHeader returns the first row that fills the table's usual width, or an
// earlier one that only has some names missing.
func (s *sample) findHeader(linesBefore int, text string) (int, error) {
	line := func(row int) int { return linesBefore + countBreaks(text[:s.rows[row].start]) + 1 }
	doubt := func(one, other int) error {
		return fmt.Errorf("line %d or line %d may be the header: choose with --header-row", line(one), line(other))
	}
	width := extent(s.rows, s.width)
	full := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) >= width })
	header := slices.IndexFunc(s.rows, func(r sampleRow) bool {
		filled, reachesEnd := countFilled(r.cells), len(r.cells) >= width && r.cells[width-1] != ""
		return 2*filled > width || reachesEnd && (filled > 1 || width == 2)
	})
	switch {
	case header < 0:
		header = 0
	case header < full && !s.isData(header+1) && s.standsOut(full):
		header = full
	case header < full && !s.isData(header+1) && extent(s.rows[header:header+1], width) < width && s.rows[header+1].cells[0] != "" && full == header+1:
		return 0, doubt(header, full)
	}
	next := header + 1
	if next < len(s.rows) && width > 2 && 2*countFilled(s.rows[header].cells) <= width && !s.isData(next) {
		return 0, doubt(header, max(full, next)) // most likely a header over several rows
	}
	if next < len(s.rows) && countFilled(s.rows[next].cells) >= width && s.standsOut(next) &&
		(s.rows[next].afterGap || slices.ContainsFunc(s.rows[header].cells, isValue)) {
		return 0, doubt(header, next)
	}
	if wider := s.widerTable(); wider > header {
		return 0, doubt(header, wider)
	}
	if s.isData(header) {
		return 0, fmt.Errorf("line %d is data, not a header: name the columns with --columns, or use --no-header; if it is a header, use --header-row %[1]d", line(header))
	}
	return header, nil
}

// widerTable returns the header of a table that ends the sample and is wider than
// the usual rows, which may then be only its titles. It is -1 if there is none.
func (s *sample) widerTable() int {
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) > s.width })
	if first < 0 || !s.standsOut(first) || slices.ContainsFunc(s.rows[first:], func(r sampleRow) bool { return len(r.cells) <= s.width }) {
		return -1
	}
	return first
}

func countFilled(cells []string) (filled int) {
	for _, cell := range cells {
		if cell != "" {
			filled++
		}
	}
	return filled
}
