package csv

import (
	"slices"
	"strconv"
	"strings"

	"go.uber.org/zap"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// namedHeader returns the index of the row that --header-row names or that repeats --columns, or -1.
func (s *sample) namedHeader(o *format.Options) int {
	sameName := func(a, b string) bool { return record.Fold(a) == record.Fold(b) }
	for i, row := range s.rows {
		if o.HeaderRow > 0 || !o.NoHeader && slices.EqualFunc(o.Columns, row.cells, sameName) {
			return i
		}
		if countFilled(row.cells) >= len(o.Columns) { // it is no title
			break
		}
	}
	return -1
}

// countTitles returns how many rows are titles above data that has no header, and logs them. If
// the first row may just as well be data, it counts none and warns.
func (s *sample) countTitles(text string, log *zap.Logger, file *flow.File) int {
	isSparse := func(r sampleRow) bool { return 2*countFilled(r.cells) <= s.width }
	titles := slices.IndexFunc(s.rows, func(r sampleRow) bool { return !isSparse(r) || typeOf(r.cells[0]) != textCell })
	if titles < 0 || len(s.rows)-titles < 2 {
		return 0
	}
	data := s.rows[titles:]
	numbered := titles > 0 && s.typeBelow(titles-1, 0) > textCell && !slices.ContainsFunc(data, func(r sampleRow) bool { return typeOf(r.cells[0]) == textCell })
	standsOut := titles > 0 && !slices.ContainsFunc(data, func(r sampleRow) bool { return countFilled(r.cells) <= 1 })
	// One word in a row of full width is more likely an odd id with missing values.
	worded := len(s.rows[0].cells) < s.width || strings.Contains(s.rows[0].cells[0], " ")
	switch {
	case worded && (numbered || standsOut && data[0].afterGap):
		log.Info("skipped titles above the data", zap.String("file", file.Path), zap.Int("rows", titles), s.firstRow(text))
		return titles
	case numbered || standsOut || s.looksLikeHeader(0):
		log.Warn(option.Text("the first row is read as data, but may be a title or a header: to skip it, use --columns with --header-row"),
			zap.String("file", file.Path), s.firstRow(text))
	}
	return 0
}

func (s *sample) firstRow(text string) zap.Field {
	return zap.String("first", record.NewText(strings.TrimSpace(text[s.rows[0].start:s.rows[0].next]), 0).Quoted())
}

// usedWidth returns width, less the columns at the end that are empty in all rows.
func usedWidth(rows []sampleRow, width int) int {
	for width > 1 && !slices.ContainsFunc(rows, func(r sampleRow) bool { return len(r.cells) >= width && r.cells[width-1] != "" }) {
		width--
	}
	return width
}

// UniqueNames returns column names without blanks or repeats. A blank name becomes _N,
// after its position, and a repeated one becomes name_2, name_3 and so on.
func UniqueNames(written []string) []string {
	names, taken := slices.Clone(written), make(map[string]int, len(written))
	for i, name := range names {
		names[i] = strings.TrimSpace(name)
		taken[names[i]] = 0
	}
	for i, name := range names {
		taken[name]++
		if name != "" && taken[name] == 1 {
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

// checkAbove logs the rows that are skipped above the header. It fails if a malformed row
// precedes the header, because that row may be the real header.
func (s *sample) checkAbove(header int, text string, log *zap.Logger, file *flow.File) error {
	if s.faults > 0 && header == 0 {
		for start := 0; start < s.rows[0].start; {
			_, found := s.split(nil, text, start, flow.AtEOF)
			if found.fault != nil {
				return option.Errorf("in what may be the header, %w; if the header is further down, name its line with --header-row", found.fault)
			}
			start = found.next
		}
	}
	if header > 0 {
		log.Info("skipped rows above the header", zap.String("file", file.Path), zap.Int("rows", header), s.firstRow(text))
	}
	return nil
}

// findHeader returns the index of the header row: the first row that fills the table's
// usual width, or an earlier one that lacks only a few names. It fails if the choice is
// ambiguous, or if that row is data.
func (s *sample) findHeader(linesBefore int, text string) (int, error) {
	line := func(row int) int { return linesBefore + format.CountLineEnds(text[:s.rows[row].start]) + 1 }
	ambiguous := func(one, other int) error {
		return option.Errorf("line %d or line %d may be the header: choose with --header-row", line(one), line(other))
	}
	width := usedWidth(s.rows, s.width)
	full := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) >= width })
	header := slices.IndexFunc(s.rows, func(r sampleRow) bool {
		filled, reachesEnd := countFilled(r.cells), len(r.cells) >= width && r.cells[width-1] != ""
		return 2*filled > width || reachesEnd && (filled > 1 || width == 2)
	})
	switch {
	case header < 0:
		header = 0
	case header < full && !s.isData(header+1) && s.looksLikeHeader(full):
		header = full
	case header < full && !s.isData(header+1) && usedWidth(s.rows[header:header+1], width) < width && s.rows[header+1].cells[0] != "" && full == header+1:
		return 0, ambiguous(header, full)
	}
	next := header + 1
	if next < len(s.rows) && width > 2 && 2*countFilled(s.rows[header].cells) <= width && !s.isData(next) {
		return 0, ambiguous(header, max(full, next)) // most likely a header that spans several rows
	}
	if next < len(s.rows) && countFilled(s.rows[next].cells) >= width && s.looksLikeHeader(next) &&
		(s.rows[next].afterGap || slices.ContainsFunc(s.rows[header].cells, isNumberOrTime)) {
		return 0, ambiguous(header, next)
	}
	if wider := s.widerTable(); wider > header {
		return 0, ambiguous(header, wider)
	}
	if s.isData(header) {
		return 0, option.Errorf("line %d is data, not a header: name the columns with --columns, or use --no-header; if it is a header, use --header-row %[1]d", line(header))
	}
	return header, nil
}

// widerTable handles a file with more title lines than rows. If the sample ends with a
// table that is wider than its usual rows, it returns that table's header, and otherwise
// -1.
func (s *sample) widerTable() int {
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return countFilled(r.cells) > s.width })
	if first < 0 || !s.looksLikeHeader(first) || slices.ContainsFunc(s.rows[first:], func(r sampleRow) bool { return len(r.cells) <= s.width }) {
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
