package csv

import (
	"encoding/json"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
)

// This file finds the rows that can be read in two ways, in a file whose first rows have not
// shown what its quotes and backslashes mean. The Writer writes no such row.

var (
	errSwallowedRows = option.Error(`a quote opens a cell that runs over lines which look like rows: ` +
		`if quotes are ordinary text here, use --quote none, and otherwise --quote '"'`)
	errMayBeEscaped = option.Error(`a backslash may be an escape, as in a dump of PostgreSQL or MySQL: ` +
		`if so, use --escape '\', and otherwise --escape none`)
)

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

// mayBeStrayQuotes reports whether a row that has been split may as well be several rows with
// quotes in their text. That is not so if each of its cells is in quotes.
func (d *dialect) mayBeStrayQuotes(text string, start int, ends []uint32) bool {
	if !d.swallowsRows(text[start:ends[len(ends)-1]], len(ends)) {
		return false
	}
	for _, to := range ends {
		if !isQuoted(d.trim(text[start:to])) {
			return true
		}
		start = int(to) + d.gap()
	}
	return false
}

// mayBeEscaped reports whether a row that has been split would read otherwise in a dump.
// A cell that is just \N is a null either way.
func (d *dialect) mayBeEscaped(text string, start int, ends []uint32, width int) bool {
	if strings.IndexByte(text[start:ends[len(ends)-1]], '\\') < 0 {
		return false
	}
	escapes, nulls, breaks := false, false, false
	for _, to := range ends {
		switch cell := d.trim(text[start:to]); {
		case cell == escapedNull:
			nulls = true
		case cell == "" || cell[0] == d.Quote || strings.IndexByte(cell, '\\') < 0:
		case !looksEscaped(cell):
			return false
		default:
			escapes, breaks = true, breaks || cell[len(cell)-1] == '\\'
		}
		start = int(to) + d.gap()
	}
	// Between commas, a \n is usually meant as it is written.
	return escapes && (nulls || d.isDumpDelimiter() || breaks && len(ends) != width)
}

// isDumpDelimiter reports whether many programs write the delimiter without any quoting.
func (d *dialect) isDumpDelimiter() bool {
	return d.LongDelimiter == "" && (d.Delimiter == '\t' || d.Delimiter == '|')
}

// looksEscaped reports whether a cell has backslashes, and a dump could have written them all.
func looksEscaped(cell string) bool {
	i := strings.IndexByte(cell, '\\')
	if i < 0 || startsWithDrive(cell) {
		return false
	}
	for ; i < len(cell)-1; i++ {
		if cell[i] == '\\' {
			if i++; strings.IndexByte(escapeLetters+`\`, cell[i]) < 0 {
				return false
			}
		}
	}
	// JSON has the same escapes, which a dump would have doubled.
	return cell[0] != '{' && cell[0] != '[' || strings.Contains(cell, `\\`) || !json.Valid(unchecked.Bytes(cell))
}

// startsWithDrive reports whether text starts like C:\temp, whose backslash a dump would have doubled.
func startsWithDrive(text string) bool {
	return len(text) > 3 && text[0]|0x20-'a' < 26 && text[1:3] == `:\` && text[3] != '\\'
}
