package csv

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
)

// This file decides what quotes and backslashes mean in a file.

var errSwallowedRows = option.Error(`a quote opens a cell that runs over lines which look like rows: ` +
	`if quotes are ordinary text here, use --quote none, and otherwise --quote '"'`)

// readBest reads the sample with the escapes and quotes that the user chose, or else with
// those that fit it best.
func (s *sample) readBest(d dialect, text string, end flow.End, o *format.Options) {
	d.Backslash, d.Escapes = o.Escape == `\`, o.Escape == `\`
	seen, tabs := d.findBackslashes(text), d.delimiter() == "\t"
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
	if (tabs || d.delimiter() == "|") && o.Quote == "" && s.Quote != 0 {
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
func (s *sample) doubtQuotes(text string, end flow.End) {
	s.DoubtsQuotes = true
	// Two lines may as well be one row with a quoted cell. Such a row is left to errSwallowedRows.
	holdsWholeRow := func(r sampleRow) bool {
		return s.swallowsRows(text[r.start:r.stop], s.width) && format.CountLineEnds(text[r.start:r.stop]) > 1
	}
	if s.faults == 0 && !slices.ContainsFunc(s.rows, holdsWholeRow) {
		return
	}
	unquoted := s.dialect
	unquoted.Quote, unquoted.DoubtsQuotes = 0, false
	s.prefer(unquoted, text, end, func(now, before fit) bool {
		return now.uneven <= before.uneven && s.width > 1 && !slices.ContainsFunc(s.rows, func(r sampleRow) bool {
			cutInQuotes := r.maybeCut && strings.HasPrefix(r.cells[len(r.cells)-1], `"`)
			return cutInQuotes || slices.ContainsFunc(r.cells, isQuoted)
		})
	})
}

// swallowsRows reports whether a row has several lines, each with the delimiters of a whole row.
func (d *dialect) swallowsRows(text string, width int) bool {
	for start := 0; width > 1; {
		stop, next := format.CutLine(text, start, flow.AtEOF)
		if stop == len(text) && start == 0 || stop > start && strings.Count(text[start:stop], d.delimiter()) != width-1 {
			return false
		}
		if stop == len(text) {
			return true
		}
		start = next
	}
	return false
}
