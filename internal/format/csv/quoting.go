package csv

import (
	"slices"
	"strconv"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/format"
)

// This file decides what quotes and backslashes mean in a file.

// readBest reads the sample with the escapes and quotes that the user chose, or else with
// those that fit it best.
func (s *sample) readBest(d dialect, text string, end flow.End, o *format.Options) {
	d.Backslash, d.Escapes = o.Escape == `\`, o.Escape == `\`
	head := text[:min(len(text), format.HeadSize)]
	seen, tabs := d.findBackslashes(head), d.delimiter() == "\t"
	if seen != (backslashes{}) && o.Escape == "" && d.Quote == '"' && strings.Contains(head, `"`) {
		headEnd := end
		if len(head) < len(text) {
			headEnd = flow.MoreFollows
		}
		seen = d.findBackslashes(d.withoutQuotedCells(head, headEnd))
	}
	// Unless it is asked to, neither database puts quotes around cells.
	isDump := tabs && (seen.marks || !seen.stray && (seen.breaks || seen.doubled))
	escaped := d
	escaped.Backslash, escaped.Escapes = true, true
	if isDump && o.Quote == "" && !seen.quotes && !s.hasQuotedColumn(escaped, text, end) {
		escaped.Quote = 0
	}
	if !tabs && o.Quote == "" && seen.marks && !seen.stray && !seen.quotes {
		unquoted := escaped
		unquoted.Quote = 0
		s.read(escaped, text, end)
		s.prefer(unquoted, text, end, func(now, before fit) bool { return now.misfits() < before.misfits() })
		escaped = s.dialect
	}
	if d.Escapes {
		s.read(escaped, text, end)
		return
	}
	if o.Escape == "" && seen.marks {
		d.Nulls = append(slices.Clip(d.Nulls), escapedNull)
	}
	s.read(d, text, end)
	if o.Escape == "" && s.faults > 0 && seen.quotes {
		backslash := d
		backslash.Backslash = true
		s.prefer(backslash, text, end, func(_, before fit) bool { return s.faults < before.faults })
	}
	if o.Escape == "" && (isDump || (seen.breaks || seen.marks) && !seen.stray) {
		s.prefer(escaped, text, end, func(now, before fit) bool {
			// A path may end in a backslash, and JSON in a cell has escapes of its own.
			sure := isDump && (seen.marks || !seen.breaks && !seen.quotes)
			return now.misfits() < before.misfits() || sure && now.misfits() == before.misfits()
		})
	}
	s.DoubtsEscapes = o.Escape == "" && !s.Escapes && !s.Backslash && !seen.stray
	if d.isDumpDelimiter() && o.Quote == "" && s.Quote != 0 {
		s.doubtQuotes(text, end)
	}
}

// A fit says how well a dialect reads a sample.
type fit struct{ faults, uneven int }

func (f fit) misfits() int { return f.faults + f.uneven }

func (s *sample) fit() fit {
	if s.matching == 0 {
		return fit{faults: s.faults}
	}
	return fit{s.faults, len(s.rows) - s.matching}
}

// prefer reads the sample with another dialect, and goes back unless that is better.
func (s *sample) prefer(other dialect, text string, end flow.End, better func(now, before fit) bool) {
	d, before := s.dialect, s.fit()
	if s.read(other, text, end); !better(s.fit(), before) {
		s.read(d, text, end)
	}
}

// hasQuotedColumn reports whether some column has quotes in all of its rows that have a value.
func (s *sample) hasQuotedColumn(d dialect, text string, end flow.End) bool {
	if !strings.Contains(text, `"`) {
		return false
	}
	d.Quote = 0
	s.read(d, text, end)
	for column := range s.width {
		quoted, bare := 0, 0
		for i, row := range s.rows {
			if len(row.cells) != s.width || row.cells[column] == "" || row.cells[column] == escapedNull {
				continue
			}
			if isQuoted(row.cells[column]) {
				quoted++
			} else if i > 0 { // the header may lack them
				bare++
			}
		}
		if quoted > 0 && bare == 0 {
			return true
		}
	}
	return false
}

func isQuoted(cell string) bool { return len(cell) > 1 && cell[0] == '"' && cell[len(cell)-1] == '"' }

// doubtQuotes is for a file with tabs or bars, since many programs write those without any quoting.
// It takes quotes as text if they break rows that are even without them, and none is around a cell.
// Where they only join lines that look like rows, the columns must show what is meant. If
// those do not, such a row is left to errSwallowedRows.
func (s *sample) doubtQuotes(text string, end flow.End) {
	s.DoubtsQuotes = true
	joins := slices.IndexFunc(s.rows, func(r sampleRow) bool { return s.swallowsRows(text[r.start:r.stop], s.width) })
	if s.faults == 0 && joins < 0 {
		return
	}
	wellFormed, types := s.faults == 0, s.columnTypes()
	unquoted, needsQuotes := s.dialect, false
	unquoted.Quote, unquoted.DoubtsQuotes = 0, false
	s.prefer(unquoted, text, end, func(now, before fit) bool {
		needsQuotes = wellFormed && (now.uneven > before.uneven || s.breaks(types))
		return !needsQuotes && now.uneven <= before.uneven && s.width > 1 && (!wellFormed || s.hasCounter(joins)) &&
			!slices.ContainsFunc(s.rows, func(r sampleRow) bool {
				cutInQuotes := r.maybeCut && strings.HasPrefix(r.cells[len(r.cells)-1], `"`)
				return cutInQuotes || slices.ContainsFunc(r.cells, isQuoted)
			})
	})
	s.DoubtsQuotes = s.DoubtsQuotes && !needsQuotes
}

// columnTypes returns the type that all values of each column have below the first row, or textCell.
func (s *sample) columnTypes() []cellType {
	types := make([]cellType, s.width)
	for _, row := range s.rows[min(1, len(s.rows)):] {
		for i, cell := range row.cells[:min(len(row.cells), s.width)] {
			if own := typeOf(cell); types[i] == emptyCell {
				types[i] = own
			} else if own != emptyCell && own != types[i] {
				types[i] = textCell
			}
		}
	}
	return types
}

// breaks reports whether a column that had only numbers or times has other values.
func (s *sample) breaks(before []cellType) bool {
	for i, now := range s.columnTypes()[:min(len(before), s.width)] {
		if before[i] > textCell && now != before[i] {
			return true
		}
	}
	return false
}

// hasCounter reports whether a column counts up by one from a row on. The lines inside a cell
// would not go on with that.
func (s *sample) hasCounter(from int) bool {
	rows := s.rows[min(from, len(s.rows)):]
	for column := range s.width {
		counted, last := 0, 0
		for _, row := range rows {
			n, err := strconv.Atoi(row.cells[min(column, len(row.cells)-1)])
			if err != nil || counted > 0 && n != last+1 {
				break
			}
			counted, last = counted+1, n
		}
		if counted > 2 && counted == len(rows) {
			return true
		}
	}
	return false
}
