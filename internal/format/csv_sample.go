package format

import (
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/query/record"
)

// sampleRows is how many rows decide how a file is read.
const sampleRows = 200

// A sample is the first rows of a file, as one dialect reads them, without
// empty and faulty ones.
type sample struct {
	dialect
	rows   []sampleRow
	faults int
	// width is the usual number of cells of the rows that have several, and agree counts those that have it.
	width, agree int

	arena record.Arena
	cells []string
	ends  []uint32
}

type sampleRow struct {
	cells       []string
	start, next int
	afterGap    bool // an empty row precedes it
	maybeCut    bool // it has no line end, or follows a quote that is never closed
}

func (s *sample) read(d dialect, text string, end flow.End) {
	s.dialect, s.rows, s.cells, s.faults = d, s.rows[:0], s.cells[:0], 0
	s.arena.Reset()
	gap, unclosed := false, false
	for start := 0; start < len(text) && len(s.rows) < sampleRows; {
		var found row
		if s.ends, found = d.split(s.ends[:0], text, start, end); found.next < 0 {
			if start > 0 && len(text)-start > headSize/2 {
				s.faults++ // most likely a quote that is not one
			}
			break
		}
		switch {
		case found.fault != nil:
			s.faults++
			unclosed = unclosed || errors.Is(found.fault, errUnclosed)
		case d.filled(&s.arena, text, start, s.ends) == 0:
			gap = true
		default:
			first, from := len(s.cells), start
			for _, to := range s.ends {
				s.cells, from = append(s.cells, d.cell(&s.arena, text[from:to])), int(to)+1
			}
			s.rows, gap = append(s.rows, sampleRow{s.cells[first:], start, found.next, gap, unclosed || found.stop == len(text)}), false
		}
		start = found.next
	}
	s.measure()
}

func (s *sample) measure() {
	s.width, s.agree = 1, 0
	for i, row := range s.rows {
		width, agree := len(row.cells), 0
		if width == s.width || width == 1 {
			continue
		}
		for _, later := range s.rows[i:] {
			if len(later.cells) == width {
				agree++
			}
		}
		if agree > s.agree {
			s.width, s.agree = width, agree
		}
	}
}

// isTable reports whether the delimiter makes a table of the rows, perhaps below
// titles, and is not just something that a few values have in them.
func (s *sample) isTable() bool {
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return len(r.cells) > 1 })
	if first <= 0 {
		return first == 0 && (s.agree > 1 || len(s.rows) < 4 || s.Delimiter == usualDelimiter(s.Format))
	}
	return s.agree > 1 && 2*s.agree > len(s.rows)-first
}

// commasAreDecimal reports whether the rows have commas, all of them in numbers.
func (s *sample) commasAreDecimal() (found bool) {
	for _, row := range s.rows {
		for _, cell := range row.cells {
			if strings.Contains(cell, ",") {
				if found = record.PossibleMarks(cell) != 0; !found {
					return false
				}
			}
		}
	}
	return found
}

func usualDelimiter(format string) byte {
	if format == TSV {
		return '\t'
	}
	return ','
}

// chooseDelimiter leaves in best the reading that gives the most even table.
// columns is the number that the user named, or 0.
func chooseDelimiter(best, trial *sample, d dialect, text string, end flow.End, columns int, escape string) {
	usual := usualDelimiter(d.Format)
	d.Delimiter = usual
	best.readEitherEscape(d, text, end, escape)
	if d.Format == TSV && best.isTable() {
		return
	}
	for _, d.Delimiter = range []byte(",;\t|") {
		if d.Delimiter == usual || strings.IndexByte(text, d.Delimiter) < 0 {
			continue
		}
		if trial.readEitherEscape(d, text, end, escape); trial.isTable() && trial.beats(best, columns) {
			*best, *trial = *trial, *best
		}
	}
	// A lone column of numbers such as 12,5 has no delimiter at all.
	if best.Delimiter == ',' && len(best.rows) > 0 && (columns == 1 || columns == 0 && len(best.rows[0].cells) == 1) {
		d.Delimiter = 0
		if trial.readEitherEscape(d, text, end, escape); trial.commasAreDecimal() {
			*best, *trial = *trial, *best
		}
	}
}

func (s *sample) beats(other *sample, columns int) bool {
	switch {
	case columns > 0 && (s.width == columns) != (other.width == columns):
		return s.width == columns
	case !other.isTable():
		return true
	case s.agree != other.agree:
		return s.agree > other.agree
	}
	return s.width > other.width || other.Delimiter == ',' && s.commasAreDecimal()
}

// readEitherEscape reads with backslash escapes if the user chose them, or made
// no choice and they give fewer faulty rows.
func (s *sample) readEitherEscape(d dialect, text string, end flow.End, escape string) {
	d.Backslash = escape == `\`
	s.read(d, text, end)
	if faults := s.faults; escape == "" && faults > 0 && strings.Contains(text, `\`+string(d.Quote)) {
		d.Backslash = true
		if s.read(d, text, end); s.faults >= faults {
			d.Backslash = false
			s.read(d, text, end)
		}
	}
}

const (
	decimalMarks = record.DecimalPoint | record.DecimalComma
	dateOrders   = record.DayFirst | record.MonthFirst
)

// spellings returns, by column, how the rows spell numbers and dates. A column
// that does not show it follows the others.
func spellings(rows []sampleRow, width int, delimiter byte) []byte {
	columns := make([]byte, width)
	var all record.Traits
	for _, row := range rows {
		for i, cell := range row.cells[:min(width, len(row.cells))] {
			shown := spellingOf(cell)
			columns[i], all = columns[i]|byte(shown), all|shown
		}
	}
	if delimiter == ';' && all&decimalMarks == 0 {
		all |= decimalMarks // where ; separates, 1.234 is often a thousand and more
	}
	if all == 0 {
		return nil
	}
	for i := range columns {
		for _, question := range [...]record.Traits{decimalMarks, dateOrders} {
			if columns[i]&byte(question) == 0 {
				columns[i] |= byte(all & question)
			}
		}
	}
	return columns
}

// spellingOf returns the trait that a cell proves, if any.
func spellingOf(cell string) record.Traits {
	if len(cell) < 3 || cell[0] > '9' {
		return 0
	}
	firstMark := 1
	for firstMark < len(cell) && cell[firstMark]-'0' <= 9 {
		firstMark++
	}
	if firstMark == len(cell) {
		return 0
	}
	if mark := cell[firstMark]; mark == '/' || mark == '-' {
		if firstMark > 2 {
			return 0
		}
		if orders := record.PossibleOrders(cell); orders != dateOrders {
			return orders
		}
	} else if marks := record.PossibleMarks(cell); marks != decimalMarks {
		return marks
	}
	return 0
}
