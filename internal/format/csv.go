package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/query/record"
)

type csvSyntax struct {
	dialect
	schema *record.Schema
	// cellEnds are the delimiter and line ends. stops are line ends and every
	// byte that keeps a row from being plain: needing no care to read or write.
	cellEnds, stops *simd.Set
	// doubtful are the first bytes of rows that may be empty or comments.
	doubtful *simd.Set
	plain    record.Traits
}

func newCSVSyntax(d dialect) *csvSyntax {
	optional := func(c byte) string { return strings.Trim(string(c), "\x00") }
	delimiter := optional(d.Delimiter)
	c := &csvSyntax{
		dialect:  d,
		cellEnds: simd.NewSet("\r\n" + delimiter),
		stops:    simd.NewSet(strings.Replace(simd.Controls+`"\`, delimiter, "", 1) + optional(d.Quote)),
		doubtful: simd.NewSet(" \r\n" + delimiter + optional(d.Comment)),
		plain:    record.Plain,
	}
	if d.Delimiter == ',' {
		c.plain |= record.NoComma
	}
	if d.Columns != nil {
		c.schema = record.NewSchema(d.Columns...)
	}
	return c
}

// guess takes the first line end that seems to be outside quotes. Whether text
// starts inside them is told by the first quote that can only open or only close.
func (c *csvSyntax) guess(text string) int {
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
		stop, next := cutLine(text, at, flow.MoreFollows)
		if c.Quote != 0 && strings.Count(text[at:stop], string(c.Quote))%2 == 1 {
			inside = !inside
		}
		if !inside || next < 0 || next > lookAhead {
			return next
		}
		at = next
	}
}

// A csvTable locates cells. Cell c of a row lies between ends[first+c] and
// ends[first+c+1], where first is the row's entry in firsts.
type csvTable struct {
	*csvSyntax
	text   string
	ends   []uint32
	firsts []uint32
	// plainEnds is how many of ends the kernel found. The others were appended
	// for the rows that are not plain.
	plainEnds uint32
	shortRows int64
}

func (c *csvSyntax) scan(s *scanner, r *run, end flow.End) {
	text, width := r.text, len(c.Columns)
	// Positions take more room than their text, which an unclosed quote makes huge.
	if len(text) > 1<<20 {
		if _, first := c.split(nil, text, 0, end); first.next < 0 {
			text = ""
		}
	}
	firstEnd, firstRow := len(s.cellEnds), len(s.firsts)
	s.cellEnds, _ = c.cellEnds.Positions(append(s.cellEnds, 1<<32-1), text) // as if a line ended at -1
	s.stops, r.ascii = c.stops.Positions(s.stops[:0], text)
	ends, stops := s.cellEnds[firstEnd:], s.stops
	table := &csvTable{csvSyntax: c, text: text, plainEnds: uint32(len(ends))}

	// first is the index in ends of the line end before start, and stops begins at or after start.
	start, line, first := 0, 0, 0
	for start < len(text) {
		plain := c.plainRows(s, text, ends[first:], stops, uint32(first), uint32(line))
		if plain.rows > 0 {
			first, stops, line = first+plain.ends, stops[plain.stops:], line+plain.rows
			if start = int(ends[first]) + 1; start == len(text) {
				break
			}
		}
		// The cells before the row's first stop are as the kernel found them.
		known := first + 1
		for len(stops) > 0 && known < len(ends) && ends[known] < stops[0] {
			known++
		}
		s.cells = append(s.cells[:0], ends[first+1:known]...)
		row := table.addRow(s, r, firstEnd, start, line, end)
		if row.next < 0 {
			break
		}
		for ; len(stops) > 0 && int(stops[0]) < row.next; stops = stops[1:] {
			if at := int(stops[0]); lineEnds.Has(text[at]) && afterBreak(text, at, flow.AtEOF) == at+1 {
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
	r.bytes, r.lines = start, line
	table.ends, table.firsts = s.cellEnds[firstEnd:], s.firsts[firstRow:]
	r.fill = func(block *record.Block) {
		if table.shortRows > 0 {
			s.decoder.ShortRows.Add(table.shortRows)
		}
		block.Format, block.Schema, block.Columns = c.Format, c.schema, s.arena.Columns.Take(width)
		columns := make([]csvColumn, width)
		for i := range columns {
			columns[i] = csvColumn{table, uint32(i)}
			block.Columns[i] = &columns[i]
		}
	}
}

// plainRows takes rows for as long as each has no stop before the end of its last
// cell, except for quotes around cells. It returns how many rows, ends and stops that was.
func (c *csvSyntax) plainRows(s *scanner, text string, ends, stops []uint32, first, line uint32) (took struct{ rows, ends, stops int }) {
	s.spans, s.firsts = slices.Grow(s.spans, len(stops)), slices.Grow(s.firsts, len(stops))
	spans, firsts := s.spans[len(s.spans):][:len(stops)], s.firsts[len(s.firsts):][:len(stops)]
	width, doubtful := len(c.Columns), c.doubtful
	var row, end, stop int
	// The text's last byte is left to the grammar, as a CR there may be half a line end.
	for ; width > 0 && stop < len(stops) && end+width < len(ends); row++ {
		from, to := ends[end]+1, ends[end+width]
		if int(to)+1 >= len(text) || doubtful.Has(text[from]) {
			break
		}
		if stops[stop] != to {
			quotes := c.outerQuotes(text, ends[end:end+width+1], stops[stop:])
			if quotes == 0 {
				break
			}
			stop += quotes
		}
		spans[row], firsts[row] = span{from, to, line + uint32(row)}, first+uint32(end)
		if end, stop = end+width, stop+1; text[to] == '\r' && text[to+1] == '\n' {
			end, stop = end+1, stop+1
		}
	}
	s.spans, s.firsts = s.spans[:len(s.spans)+row], s.firsts[:len(s.firsts)+row]
	took.rows, took.ends, took.stops = row, end, stop
	return took
}

// outerQuotes counts the stops in the row whose cells lie between ends, if each is
// a quote at the start or end of a cell that has both. Otherwise it returns 0.
func (c *csvSyntax) outerQuotes(text string, ends, stops []uint32) (n int) {
	last := ends[len(ends)-1]
	if !lineEnds.Has(text[last]) || ends[1]-ends[0] <= 3 && text[ends[0]+1] == c.Quote { // "" may start an empty row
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

// addRow reads the rest of the row in s.cells by the full grammar, and files it as good, bad or empty.
func (t *csvTable) addRow(s *scanner, r *run, firstEnd, start, line int, end flow.End) (found row) {
	s.cells, found = t.split(s.cells, t.text, start, end)
	if found.next < 0 {
		return found
	}
	cells, width := s.cells, len(t.Columns)
	if found.fault == nil {
		filled := t.filled(&s.arena, t.text, start, cells)
		quotedLone := width == 1 && len(cells) == 1 && strings.IndexByte(t.text[start:found.stop], t.Quote) >= 0
		if len(cells) == 0 || found.stop == start || filled == 0 && !t.KeepEmptyRows && !quotedLone {
			return found
		}
		if filled > width {
			found = faultyRow(t.text, start, end, fmt.Errorf("the row has %d cells, but there are %d columns", filled, width))
		} else if len(cells) < width && found.stop == len(t.text) && !t.Ragged {
			found.fault = fmt.Errorf("the last row has %d of %d cells and no line end: the file seems to be cut off", len(cells), width)
		}
	} else if errors.Is(found.fault, errUnclosed) && !t.looksLikeRows(t.text[found.next:]) {
		stop := len(strings.TrimRight(t.text, "\r\n"))
		found = row{stop, afterBreak(t.text, stop, end), errCutInQuotes}
	}
	at := span{uint32(start), uint32(found.stop), uint32(line)}
	if found.fault != nil {
		r.bad = append(r.bad, badRecord{at, found.fault})
		return found
	}
	s.spans = append(s.spans, at)
	s.firsts = append(s.firsts, uint32(len(s.cellEnds)-firstEnd))
	s.cellEnds = append(append(s.cellEnds, at.start-1), cells[:min(len(cells), width)]...)
	if len(cells) < width {
		t.shortRows++
		s.cellEnds = append(s.cellEnds, slices.Repeat(cells[len(cells)-1:], width-len(cells))...)
	}
	return found
}

var errCutInQuotes = errors.New("a quote is never closed: the file seems to be cut off in its last row")

// looksLikeRows reports whether most of the complete lines of text have a row's
// number of delimiters. After a quote that is never closed, that tells the rows
// which follow a stray quote from the lines of a cell that was cut off.
func (c *csvSyntax) looksLikeRows(text string) bool {
	delimiters := len(c.Columns) - 1
	if c.Ragged {
		delimiters = 1
	}
	lines, rows := 0, 0
	for start := 0; ; {
		stop, next := cutLine(text, start, flow.AtEOF)
		if stop == len(text) {
			return 2*rows > lines
		}
		if stop > start {
			lines++
			if strings.Count(text[start:stop], string(c.Delimiter)) >= delimiters {
				rows++
			}
		}
		start = next
	}
}
