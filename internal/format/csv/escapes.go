package csv

import (
	"cmp"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// This file has the grammar of the dialects that the usual one cannot read: those with a
// long delimiter, and those with the escapes of MySQL and PostgreSQL. A cell still ends at
// its delimiter's first byte.

const (
	escapedNull = `\N`
	// escapeLetters stand for control characters after a backslash.
	escapeLetters = "0tnrbfvZ"
)

func (d *dialect) isUnusual() bool { return d.Escapes || d.LongDelimiter != "" }

// gap is the distance from the end of a cell to the start of the next.
func (d *dialect) gap() int { return max(1, len(d.LongDelimiter)) }

func (d *dialect) delimiter() string {
	if d.LongDelimiter != "" || d.Delimiter == 0 {
		return d.LongDelimiter
	}
	return string(rune(d.Delimiter))
}

func (d *dialect) setDelimiter(delimiter string) {
	d.Delimiter, d.LongDelimiter = (delimiter + "\x00")[0], ""
	if len(delimiter) > 1 {
		d.LongDelimiter = delimiter
	}
}

// splitUnusual is split for an unusual dialect.
func (d *dialect) splitUnusual(ends []uint32, text string, start int, end flow.End) ([]uint32, row) {
	for i := start; ; i += d.gap() {
		for i < len(text) && d.isSpace(text[i]) {
			i++
		}
		quoted := i < len(text) && text[i] == d.Quote && d.Quote != 0
		if quoted {
			closed, fault := d.skipQuoted(text, i)
			if fault == errUnclosed && end != flow.AtEOF { //nolint:errorlint // it is never wrapped
				return ends, row{next: -1}
			}
			if fault != nil {
				return ends, faultyRow(text, start, end, fault)
			}
			i = closed
		}
		stop := d.endOfCell(text, i)
		// What follows may complete a long delimiter, or make a CR part of an escaped line end.
		if rest := text[stop:]; end == flow.MoreFollows && (rest == "" || rest == "\r\\") {
			return ends, row{next: -1}
		}
		if quoted && stop > i {
			return ends, faultyRow(text, start, end, option.Error("text follows a closing quote: check --delimiter, or use --quote none"))
		}
		ends, i = append(ends, uint32(stop)), stop
		if i == len(text) || text[i] != d.Delimiter {
			return ends, row{stop: i, next: format.NextLine(text, i, end)}
		}
	}
}

// endOfCell returns the position of the first delimiter or line end that is not escaped.
func (d *dialect) endOfCell(text string, i int) int {
	for ; i < len(text); i++ {
		switch c := text[i]; {
		case c == '\\' && d.Escapes && strings.HasPrefix(text[i+1:], "\r\n"):
			i += 2
		case c == '\\' && d.Escapes:
			i++
		case c == '\r' && d.Escapes && strings.HasPrefix(text[i+1:], "\\\n"): // MySQL escapes only the LF of a CRLF
		case c == '\n' || c == '\r' || c == d.Delimiter && c != 0 && strings.HasPrefix(text[i:], d.LongDelimiter):
			return i
		}
	}
	return len(text)
}

// unescape returns the value of a cell that is written with escapes. Only MySQL has
// quotes, and only PostgreSQL has letters such as \t, so those stay as they are in quotes.
// So does a backslash that neither would write.
func (d *dialect) unescape(a *record.Arena, written string) string {
	written = d.trim(written)
	letters, quoted := escapeLetters, len(written) > 1 && written[0] == d.Quote && d.Quote != 0
	if quoted {
		letters, written = "0", written[1:len(written)-1]
	}
	text := a.Buffer()
	for i := 0; i < len(written); i++ {
		c := written[i]
		if i+1 < len(written) && (c == '\\' || quoted && c == d.Quote) {
			next := written[i+1]
			if letter := strings.IndexByte(letters, next); letter >= 0 && c == '\\' {
				c, i = "\x00\t\n\r\b\f\v\x1a"[letter], i+1
			} else if next == '\\' || next == '"' || next == d.Quote && next != 0 || d.endsCell(next) {
				c, i = next, i+1
			}
		}
		text = append(text, c)
	}
	return a.Keep(text)
}

// backslashes is what a sample's backslashes say about its producer.
type backslashes struct {
	// stray says that one is no escape of MySQL's or PostgreSQL's.
	stray bool
	// marks says that there is a \N for a null or a \. for the end, breaks that a delimiter
	// or line end follows one, and doubled that a cell has two in its middle.
	marks, breaks, doubled, quotes bool
}

func (d *dialect) findBackslashes(text string) (found backslashes) {
	for i := 0; ; i += 2 {
		skipped := strings.IndexByte(text[i:], '\\')
		if i += skipped; skipped < 0 || i+1 == len(text) {
			return found
		}
		first := i == 0 || d.endsCell(text[i-1]) || d.LongDelimiter != "" && strings.HasSuffix(text[:i], d.LongDelimiter)
		switch next := text[i+1]; {
		case (next == 'N' || next == '.') && first && (i+2 == len(text) || d.endsCell(text[i+2])):
			found.marks = true
		case d.endsCell(next):
			found.breaks = true
		case next == '\\':
			found.doubled = found.doubled || !first
		case next == '"':
			found.quotes = true
		case strings.IndexByte(escapeLetters, next) < 0 || i > 1 && (i == 2 || d.endsCell(text[i-3])) && startsWithDrive(text[i-2:]):
			found.stray = true
		}
	}
}

// withoutQuotedCells returns text less its cells in quotes, if it is quoted as streamer writes
// it: the rows are even, and only cells that need quotes have them. Those have no escapes, then.
func (d *dialect) withoutQuotedCells(text string, end flow.End) string {
	var rest strings.Builder
	var ends []uint32
	for start, width := 0, 0; start < len(text); {
		var found row
		if ends, found = d.split(ends[:0], text, start, end); found.next < 0 {
			break
		}
		width = cmp.Or(width, len(ends))
		if found.fault != nil || len(ends) != width {
			return text
		}
		severalLines := strings.ContainsAny(text[start:found.stop], "\r\n")
		for _, to := range ends {
			switch cell := text[start:to]; {
			case !isQuoted(cell):
				rest.WriteString(cell + "\n")
			case !severalLines && len(cell) > 2 && !padded(cell[1:len(cell)-1]) && !strings.ContainsAny(cell[1:len(cell)-1], `"\`+d.delimiter()):
				return text
			}
			start = int(to) + d.gap()
		}
		start = found.next
	}
	return rest.String()
}
