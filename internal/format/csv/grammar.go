package csv

import (
	"cmp"
	"errors"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// A dialect has the methods that make up the CSV grammar.
type dialect format.Dialect

var errUnclosed = errors.New("a quote is never closed")

// A row is the result of split.
type row struct {
	stop, next int // the row's line end, and the start of the next row, or -1 if this one is incomplete
	fault      error
}

// isSpace reports whether c is padding around a cell.
func (d *dialect) isSpace(c byte) bool {
	return (c == ' ' || c == '\t') && c != d.Delimiter && !d.KeepSpaces
}

func (d *dialect) endsCell(c byte) bool {
	return c == d.Delimiter && c != 0 || c == '\n' || c == '\r'
}

// split appends to ends the position after each cell of the row that starts at start. ends
// may already hold its first cells. A malformed row is taken to end with its first line,
// so that a stray quote costs only one record.
func (d *dialect) split(ends []uint32, text string, start int, end flow.End) ([]uint32, row) {
	if d.Comment != 0 && text[start] == d.Comment {
		stop, next := format.CutLine(text, start, end)
		return ends[:0], row{stop: stop, next: next}
	}
	if d.isUnusual() {
		return d.splitUnusual(ends[:0], text, start, end)
	}
	i, delimiter := start, cmp.Or(d.Delimiter, '\n')
	if len(ends) > 0 {
		i = int(ends[len(ends)-1]) + 1
	}
	for ; ; i++ {
		for i < len(text) && d.isSpace(text[i]) {
			i++
		}
		if i < len(text) && text[i] == d.Quote && d.Quote != 0 {
			var fault error
			i, fault = d.skipQuoted(text, i)
			if errors.Is(fault, errUnclosed) && end != flow.AtEOF {
				return ends, row{next: -1}
			}
			if fault != nil {
				return ends, faultyRow(text, start, end, fault)
			}
		}
		for ; uint(i) < uint(len(text)); i++ {
			if c := text[i]; c == delimiter || c <= '\r' && (c == '\n' || c == '\r') {
				break
			}
		}
		ends = append(ends, uint32(i))
		if i == len(text) || text[i] != d.Delimiter {
			return ends, row{stop: i, next: format.NextLine(text, i, end)}
		}
	}
}

func faultyRow(text string, start int, end flow.End, fault error) row {
	stop, next := format.CutLine(text, start, end)
	return row{stop, next, fault}
}

// skipQuoted returns the end of the cell whose opening quote is at open.
func (d *dialect) skipQuoted(text string, open int) (int, error) {
	i := open + 1
	for {
		length := strings.IndexByte(text[i:], d.Quote)
		if length < 0 {
			return 0, errUnclosed
		}
		inside := text[i : i+length]
		i += length + 1
		if d.Backslash && (len(inside)-len(strings.TrimRight(inside, `\`)))%2 == 1 {
			continue
		}
		if i == len(text) || text[i] != d.Quote {
			break
		}
		i++
	}
	closed := i
	for i < len(text) && d.isSpace(text[i]) {
		i++
	}
	switch {
	case i == len(text) || d.endsCell(text[i]):
		return i, nil
	case strings.ContainsAny(text[open:closed], "\r\n"):
		return 0, errors.New("a quote is not closed on its line, nor properly on a later one")
	case text[closed-2] == '\\':
		return 0, option.Error(`text follows a closing quote: if \" is an escaped quote, say so with --escape '\'`)
	}
	return 0, option.Errorf("text follows a closing quote: double the quotes inside a cell, or use --quote %s", format.None)
}

// cell returns the value of a cell, without its padding, quotes and escapes.
func (d *dialect) cell(a *record.Arena, written string) string {
	if written != "" && written[0] > ' ' && written[0] != d.Quote && written[len(written)-1] > ' ' {
		return written
	}
	return d.unwrap(a, written)
}

func (d *dialect) trim(written string) string {
	for written != "" && d.isSpace(written[0]) {
		written = written[1:]
	}
	for written != "" && d.isSpace(written[len(written)-1]) {
		written = written[:len(written)-1]
	}
	return written
}

func (d *dialect) unwrap(a *record.Arena, written string) string {
	written = d.trim(written)
	if written == "" || written[0] != d.Quote || d.Quote == 0 {
		return written
	}
	inside := written[1 : len(written)-1]
	if strings.IndexByte(inside, d.Quote) < 0 && (!d.Backslash || strings.IndexByte(inside, '\\') < 0) {
		return inside
	}
	text := a.Buffer()
	for i := 0; i < len(inside); i++ {
		if c := inside[i]; i+1 < len(inside) && (c == d.Quote || c == '\\' && d.Backslash && (inside[i+1] == d.Quote || inside[i+1] == '\\')) {
			i++
		}
		text = append(text, inside[i])
	}
	return a.Keep(text)
}

// appendCells appends the values of a row's cells.
func (d *dialect) appendCells(cells []string, a *record.Arena, text string, start int, ends []uint32) []string {
	for _, to := range ends {
		cells, start = append(cells, d.cell(a, text[start:to])), int(to)+d.gap()
	}
	return cells
}

// filled returns the number of cells in a row, not counting empty ones at its end.
func (d *dialect) filled(a *record.Arena, text string, start int, ends []uint32) int {
	for n := len(ends); n > 0; n-- {
		from := start
		if n > 1 {
			from = int(ends[n-2]) + d.gap()
		}
		if written := d.trim(text[from:ends[n-1]]); len(written) > 2 || d.cell(a, written) != "" {
			return n
		}
	}
	return 0
}
