package csv

import (
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// sampleRows is how many rows decide how a file is read.
const sampleRows = 200

// A sample is the first rows of a file as one dialect reads them, without the empty and
// malformed ones.
type sample struct {
	dialect
	rows   []sampleRow
	faults int
	// complete says that the rows are probably all that the file has.
	complete bool
	// width is the most common number of cells among the rows that have more than one.
	// matching is how many rows have that number.
	width, matching int

	arena record.Arena
	cells []string
	ends  []uint32
}

type sampleRow struct {
	cells             []string
	start, stop, next int
	ruleEnd           int // where a rule of dashes under it ends, or 0
	ruleWidth         int
	afterGap          bool // an empty row precedes it
	maybeCut          bool // it has no line end, or follows a quote that is never closed
}

func (s *sample) read(d dialect, text string, end flow.End) {
	s.dialect, s.rows, s.cells, s.faults = d, s.rows[:0], s.cells[:0], 0
	s.arena.Reset()
	gap, unclosed := false, false
	start := 0
	for start < len(text) && len(s.rows) < sampleRows {
		var found row
		s.ends, found = d.split(s.ends[:0], text, start, end)
		if found.next < 0 {
			if start > 0 && len(text)-start > format.HeadSize/2 {
				s.faults++ // such a long row is most likely due to a stray quote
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
			first := len(s.cells)
			s.cells = d.appendCells(s.cells, &s.arena, text, start, s.ends)
			if cells, above := s.cells[first:], len(s.rows)-1; above >= 0 && isRule(cells, s.rows[above].cells) {
				s.rows[above].ruleEnd, s.rows[above].ruleWidth = found.next, len(cells)
				break
			}
			s.rows = append(s.rows, sampleRow{
				cells: s.cells[first:], start: start, stop: found.stop, next: found.next, afterGap: gap, maybeCut: unclosed || found.stop == len(text),
			})
			gap = false
		}
		start = found.next
	}
	s.complete = len(s.rows) < sampleRows && (end == flow.AtEOF || len(text) < format.HeadSize/2)
	s.measure()
}

// measure sets width and matching.
func (s *sample) measure() {
	s.width, s.matching = 1, 0
	for i, row := range s.rows {
		width, matching := len(row.cells), 0
		if width == s.width || width == 1 {
			continue
		}
		for _, later := range s.rows[i:] {
			if len(later.cells) == width {
				matching++
			}
		}
		if matching > s.matching {
			s.width, s.matching = width, matching
		}
	}
}

// isTable reports whether the delimiter splits the rows into a table, perhaps below some
// title lines. It is false if the delimiter merely occurs in a few values.
func (s *sample) isTable() bool {
	first := slices.IndexFunc(s.rows, func(r sampleRow) bool { return len(r.cells) > 1 })
	if first <= 0 {
		return first == 0 && (s.matching > 1 || len(s.rows) < 4 || s.Delimiter == usualDelimiter(s.Format))
	}
	return s.matching > 1 && 2*s.matching > len(s.rows)-first
}

// commasAreDecimal reports whether the rows have commas, all of them in numbers.
func (s *sample) commasAreDecimal() (found bool) {
	for _, row := range s.rows {
		for _, cell := range row.cells {
			if strings.Contains(cell, ",") {
				found = record.PossibleMarks(record.PlainAmount(cell)) != 0
				if !found {
					return false
				}
			}
		}
	}
	return found
}

func usualDelimiter(formatName string) byte {
	if formatName == format.TSV {
		return '\t'
	}
	return ','
}

// chooseDelimiter tries each common delimiter, and leaves in best the sample whose rows
// have the most consistent width. trial is scratch space.
func chooseDelimiter(best, trial *sample, d dialect, text string, end flow.End, o *format.Options) {
	usual, columns := usualDelimiter(d.Format), len(o.Columns)
	d.Delimiter = usual
	best.readBest(d, text, end, o)
	if d.Format == format.TSV && best.isTable() {
		return
	}
	for _, delimiter := range []byte(",;\t|") {
		d.Delimiter = delimiter
		if d.Delimiter == usual || strings.IndexByte(text, d.Delimiter) < 0 {
			continue
		}
		trial.readBest(d, text, end, o)
		if trial.isTable() && trial.isBetterThan(best, columns) {
			*best, *trial = *trial, *best
		}
	}
	// A lone column of numbers such as 12,5 has no delimiter at all.
	if best.Delimiter == ',' && len(best.rows) > 0 && (columns == 1 || columns == 0 && len(best.rows[0].cells) == 1) {
		d.Delimiter = 0
		trial.readBest(d, text, end, o)
		if trial.commasAreDecimal() {
			*best, *trial = *trial, *best
		}
	}
}

// isBetterThan reports whether s is a more likely reading of the file than other.
func (s *sample) isBetterThan(other *sample, columns int) bool {
	switch {
	case columns > 0 && (s.width == columns) != (other.width == columns):
		return s.width == columns
	case !other.isTable():
		return true
	case len(other.rows) > 1 && other.fit() == fit{} && len(s.rows[0].cells) == 1:
		return false // its rows are lines inside the other's cells
	case s.matching != other.matching:
		return s.matching > other.matching
	}
	return s.width > other.width || other.Delimiter == ',' && s.commasAreDecimal()
}
