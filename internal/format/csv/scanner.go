// Package csv reads and writes CSV and TSV.
//
// An Inspector detects a file's delimiter, quoting and header from its first rows.
// A Scanner then locates the cells of each row, and a column decodes a cell only
// when a step asks for it. grammar.go defines what a row is. The scan in scanner.go
// has a SIMD fast path for plain rows, and falls back to the grammar for the rest.
package csv

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A Scanner is one worker's memory for reading CSV. Its buffers hold all the runs
// of a batch.
type Scanner struct {
	Options *format.Options
	// ShortRows counts the rows that had fewer cells than there are columns.
	ShortRows *atomic.Int64

	arena    record.Arena
	spans    []format.Span
	cellEnds []uint32 // backs cellIndex.ends
	firsts   []uint32 // backs cellIndex.firsts
	stops    []uint32 // the positions of syntax.stops in the current run
	cells    []uint32 // the cell ends of the current row
	texts    []string // the cells of a row that may be a footer
}

// Reset frees the runs of the previous batch.
func (s *Scanner) Reset() {
	s.arena.Reset()
	s.spans, s.stops = record.Recycle(s.spans), record.Recycle(s.stops)
	s.cellEnds, s.firsts = record.Recycle(s.cellEnds), record.Recycle(s.firsts)
}

// syntax is the format.Syntax of one dialect.
type syntax struct {
	dialect
	scanner *Scanner
	schema  *record.Schema
	// cellEnds are the delimiter and the line ends. stops are the line ends, and every byte
	// that needs special handling when it is read or written, such as a quote. A row is plain
	// if it has no stops, other than quotes around whole cells.
	cellEnds, stops *simd.Set
	// heads says what a row may be, by its first byte.
	heads [256]head
	plain record.Traits // the traits of the cells of a plain row
	// findsSubtotals has rows checked for subtotals, and judgesEachRow says that their first cell cannot rule one out.
	findsSubtotals, judgesEachRow bool
}

// A head is what the first byte of a row says about it.
type head uint8

const (
	isData       head = iota
	mayBeLabel        // of a subtotal
	mayBeSkipped      // an empty row or a comment
)

// Syntax returns the syntax of a dialect, which uses the scanner's memory.
func (s *Scanner) Syntax(d format.Dialect) format.Syntax {
	optional := func(c byte) string { return strings.Trim(string(c), "\x00") }
	delimiter := optional(d.Delimiter)
	if d.LongDelimiter != "" {
		delimiter = "" // only the grammar can find it
	}
	c := &syntax{
		dialect:  dialect(d),
		scanner:  s,
		cellEnds: simd.NewSet("\r\n" + delimiter),
		stops:    simd.NewSet(strings.Replace(simd.Controls+`"\`, delimiter, "", 1) + optional(d.Quote)),
		plain:    record.Plain,
	}
	if subtotals := s.Options.Subtotals; subtotals == format.Skip || subtotals == "" && d.FindsFooter && !s.Options.NoFooter {
		c.findsSubtotals, c.judgesEachRow = true, d.LateLabels || d.SubtotalGap > 0
		record.Fill(c.heads[:'0'], mayBeLabel)
		record.Fill(c.heads['9'+1:], mayBeLabel)
	}
	for _, first := range []byte(" \r\n" + delimiter + optional(d.Comment)) {
		c.heads[first] = mayBeSkipped
	}
	if d.Delimiter == ',' {
		c.plain |= record.NoComma
	}
	if d.Columns != nil {
		c.schema = record.NewSchema(d.Columns...)
	}
	return c
}

// Guess returns the position after the first line end that seems to be outside quotes. To
// tell whether text starts inside quotes, it looks for the first quote that can only be an
// opening one or only a closing one.
func (c *syntax) Guess(text string) int {
	const lookAhead = 16 << 10
	near, inside := text[:min(len(text), lookAhead)], false
	for from, odd := 1, len(near) > 0 && near[0] == c.Quote; c.Quote != 0 && from < len(near); odd = !odd {
		i := strings.IndexByte(near[from:len(near)-1], c.Quote) + from
		if i < from {
			break
		}
		opens, closes := c.endsCell(near[i-1]), c.endsCell(near[i+1])
		if opens != closes && near[i-1] != c.Quote && near[i+1] != c.Quote {
			inside = closes != odd
			break
		}
		from = i + 1
	}
	for at := 0; ; {
		stop, next := format.CutLine(text, at, flow.MoreFollows)
		if c.Quote != 0 && strings.Count(text[at:stop], string(c.Quote))%2 == 1 {
			inside = !inside
		}
		escaped := c.Escapes && next > 0 && (strings.HasSuffix(text[:stop], `\`) || strings.HasPrefix(text[stop:], "\r\\"))
		if next < 0 || !escaped && (!inside || next > lookAhead) {
			return next
		}
		at = next
	}
}

// A cellIndex locates the cells of a run. Cell c of a row lies between ends[first+c] and
// ends[first+c+1], where first is the row's entry in firsts.
type cellIndex struct {
	*syntax
	text   string
	ends   []uint32
	firsts []uint32
	// plainEnds is how many of ends the SIMD kernel found. The rest were appended by the
	// grammar, for the rows that are not plain.
	plainEnds uint32
	// plainColumns is how many of the first columns come before the first stop in those rows too.
	plainColumns uint32
	shortRows    []uint32 // the indexes of the rows that have too few cells
}

func (c *syntax) Scan(r *format.Run, end flow.End) {
	s, text, width := c.scanner, r.Text, len(c.Columns)
	// An unclosed quote can make the text huge, and its positions would be larger still.
	// So do not index a large text whose first row is incomplete.
	if len(text) > 1<<20 {
		if _, first := c.split(nil, text, 0, end); first.next < 0 {
			text = ""
		}
	}
	firstEnd, firstRow, firstSpan := len(s.cellEnds), len(s.firsts), len(s.spans)
	s.cellEnds, _ = c.cellEnds.Positions(append(s.cellEnds, 1<<32-1), text) // as if a line ended at -1
	s.stops, r.ASCII = c.stops.Positions(s.stops[:0], text)
	ends, stops := s.cellEnds[firstEnd:], s.stops
	table := &cellIndex{syntax: c, text: text, plainEnds: uint32(len(ends)), plainColumns: uint32(width)}

	// first is the index in ends of the line end before start, and stops begins at or after start.
	start, line, first := 0, 0, 0
	hasPlainRows := c.LongDelimiter == "" && !c.judgesEachRow && !c.mayHaveLastLabel(text, stops) && (!c.Escapes || !strings.Contains(text, "\r\\"))
	for start < len(text) && r.Dialect == "" {
		var plain struct{ rows, ends, stops int }
		if hasPlainRows {
			plain = c.plainRows(s, text, ends[first:], stops, uint32(first), uint32(line))
		}
		if plain.rows > 0 {
			first, stops, line = first+plain.ends, stops[plain.stops:], line+plain.rows
			start = int(ends[first]) + 1
			if start == len(text) {
				break
			}
		}
		// The next row needs the grammar, but its cell ends before the first stop can be reused.
		known := first + 1
		for len(stops) > 0 && known < len(ends) && ends[known] < stops[0] {
			known++
		}
		s.cells = append(s.cells[:0], ends[first+1:known]...)
		plainCells, rows := uint32(len(s.cells)), len(s.spans)
		row := table.addRow(s, r, firstEnd, start, line, end)
		if row.next < 0 {
			break
		}
		if len(s.spans) > rows {
			table.plainColumns = min(table.plainColumns, plainCells)
		}
		for ; len(stops) > 0 && int(stops[0]) < row.next; stops = stops[1:] {
			if at := int(stops[0]); format.LineEnds.Has(text[at]) && format.NextLine(text, at, flow.AtEOF) == at+1 {
				line++
			}
		}
		if row.stop == len(text) {
			line++
		}
		for first+1 < len(ends) && int(ends[first+1]) < row.next {
			first++
		}
		start = row.next
	}
	r.Bytes, r.Lines = start, line
	table.ends, table.firsts = s.cellEnds[firstEnd:], s.firsts[firstRow:]
	r.Spans = slices.Clip(s.spans[firstSpan:])
	r.Fill = func(block *record.Block) {
		if short, _ := slices.BinarySearch(table.shortRows, uint32(firstSpan+len(r.Spans))); short > 0 {
			s.ShortRows.Add(int64(short))
		}
		block.Format, block.Schema, block.Columns = c.Format, c.schema, s.arena.Columns.Take(width)
		if c.isUnusual() || c.Nulls != nil {
			for i := range block.Columns {
				block.Columns[i] = decodedColumn{table, uint32(i)}
			}
			return
		}
		columns := make([]column, width)
		for i := range columns {
			columns[i] = column{table, uint32(i)}
			block.Columns[i] = &columns[i]
		}
	}
}

// plainRows is the fast path. It adds rows until it meets one that is not plain or has the
// wrong number of cells. It returns how many rows, ends and stops it consumed.
func (c *syntax) plainRows(s *Scanner, text string, ends, stops []uint32, first, line uint32) (took struct{ rows, ends, stops int }) {
	s.spans, s.firsts = slices.Grow(s.spans, len(stops)), slices.Grow(s.firsts, len(stops))
	spans, firsts := s.spans[len(s.spans):][:len(stops)], s.firsts[len(s.firsts):][:len(stops)]
	width, words := len(c.Columns), unchecked.TextOf(text)
	var row, end, stop int
	// A row near the end of the text is left to the grammar: a final CR may be half of a CRLF, and words are read whole.
	for width > 0 && stop < len(stops) && end+width < len(ends) {
		from, to := ends[end]+1, ends[end+width]
		if int(to)+8 >= len(text) {
			break
		}
		if simd.Vector && stops[stop] == to && from >= 4 {
			limit := min(uint32(len(text)-9), stops[len(stops)-1])
			rows, crlfs := bareRowsVector(c, text, ends[end:], &stops[stop], &spans[row], &firsts[row], width, first+uint32(end), line+uint32(row), limit)
			if rows > 0 {
				row, end, stop = row+rows, end+rows*width+crlfs, stop+rows+crlfs
				continue
			}
		}
		if head := words.Byte(int(from)); c.heads[head] != isData {
			// A short cell gives bytes around it too. That needs no branch, and at worst leaves the row to the grammar.
			quoted := uint32(record.Bit(head == '"'))
			start, finish := words.Uint64(int(from+quoted)), words.Uint64(int(max(ends[end+1]-quoted, 4)-4))
			if c.heads[head] == mayBeSkipped || boundsTotal(uint32(start)|lowerCase, uint32(finish)|lowerCase) {
				break
			}
		}
		if stops[stop] != to {
			quotes := c.outerQuotes(text, ends[end:end+width+1], stops[stop:])
			if quotes == 0 {
				break
			}
			stop += quotes
		}
		spans[row], firsts[row] = format.Span{Start: from, End: to, Line: line + uint32(row)}, first+uint32(end)
		row, end, stop = row+1, end+width, stop+1
		if text[to] == '\r' && text[to+1] == '\n' {
			end, stop = end+1, stop+1
		}
	}
	s.spans, s.firsts = s.spans[:len(s.spans)+row], s.firsts[:len(s.firsts)+row]
	took.rows, took.ends, took.stops = row, end, stop
	return took
}

// outerQuotes counts the stops in the row whose cells lie between ends, provided that they
// are all quotes around whole cells. Otherwise it returns 0.
func (c *syntax) outerQuotes(text string, ends, stops []uint32) (n int) {
	last := ends[len(ends)-1]
	if !format.LineEnds.Has(text[last]) || ends[1]-ends[0] <= 3 && text[ends[0]+1] == c.Quote { // "" may start an empty row
		return 0
	}
	for i, to := range ends[1:] {
		if from := ends[i] + 1; stops[n] == from && from+1 < to {
			if stops[n+1] != to-1 || text[from] != c.Quote || text[to-1] != c.Quote || c.Quote == 0 {
				return 0
			}
			n += 2
		}
		if stops[n] < to {
			return 0
		}
	}
	return n
}

// addRow reads one row with the grammar. s.cells holds the cell ends that are already
// known. It adds the row as a good or bad record, or skips it if it is empty.
func (t *cellIndex) addRow(s *Scanner, r *format.Run, firstEnd, start, line int, end flow.End) (found row) {
	s.cells, found = t.split(s.cells, t.text, start, end)
	if found.next < 0 {
		return found
	}
	cells, width := s.cells, len(t.Columns)
	switch {
	case found.fault == nil:
		if len(cells) == 0 && t.Directives {
			r.Dialect = t.nextDialect(t.text[start:found.stop])
		}
		filled := t.filled(&s.arena, t.text, start, cells)
		quotedLone := width == 1 && len(cells) == 1 && strings.IndexByte(t.text[start:found.stop], t.Quote) >= 0
		if len(cells) == 0 || found.stop == start || filled == 0 && !t.KeepEmptyRows && !quotedLone {
			return found
		}
		switch {
		case t.DoubtsEscapes && t.mayBeEscaped(t.text, start, cells, width):
			escaped := t.dialect
			escaped.Escapes, escaped.Backslash = true, true
			_, found = escaped.split(nil, t.text, start, end) // an escaped line end is part of the row
			if found.next < 0 {
				return found
			}
			found.fault = errMayBeEscaped
		case filled > width:
			found = faultyRow(t.text, start, end, fmt.Errorf("the row has %d cells, but there are %d columns", filled, width))
		case len(cells) < width && found.stop == len(t.text) && !t.Ragged:
			found.fault = fmt.Errorf("the last row has %d of %d cells and no line end: the file seems to be cut off", len(cells), width)
		case t.DoubtsQuotes && t.mayBeStrayQuotes(t.text, start, cells):
			found.fault = errSwallowedRows
		case t.findsSubtotals && t.holdsSubtotal(t.text, start, cells):
			found.fault = format.ErrSubtotal
		}
	case errors.Is(found.fault, errUnclosed) && !t.looksLikeRows(t.text[found.next:]):
		stop := len(strings.TrimRight(t.text, "\r\n"))
		found = row{stop, format.NextLine(t.text, stop, end), errCutInQuotes}
	case t.DoubtsQuotes:
		found.fault = option.Errorf("%w; if quotes are ordinary text here, use --quote none", found.fault)
	}
	at := format.Span{Start: uint32(start), End: uint32(found.stop), Line: uint32(line)}
	if found.fault != nil {
		r.Bad = append(r.Bad, format.BadRecord{Span: at, Cause: found.fault})
		return found
	}
	s.spans = append(s.spans, at)
	s.firsts = append(s.firsts, uint32(len(s.cellEnds)-firstEnd))
	s.cellEnds = append(append(s.cellEnds, at.Start-1), cells[:min(len(cells), width)]...)
	if len(cells) < width {
		t.shortRows = append(t.shortRows, uint32(len(s.spans)-1))
		s.cellEnds = append(s.cellEnds, slices.Repeat(cells[len(cells)-1:], width-len(cells))...)
	}
	return found
}

var errCutInQuotes = errors.New("a quote is never closed: the file seems to be cut off in its last row")

// looksLikeRows reports whether most complete lines of text have enough delimiters to be
// rows. text follows a quote that is never closed. If so, that was a stray quote. If not,
// the lines are the rest of a cell that was cut off.
func (c *syntax) looksLikeRows(text string) bool {
	delimiters := len(c.Columns) - 1
	if c.Ragged {
		delimiters = 1
	}
	lines, rows := 0, 0
	for start := 0; ; {
		stop, next := format.CutLine(text, start, flow.AtEOF)
		if stop == len(text) {
			return 2*rows > lines
		}
		if stop > start {
			lines++
			if strings.Count(text[start:stop], c.delimiter()) >= delimiters {
				rows++
			}
		}
		start = next
	}
}
