package format

import (
	"regexp"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/query/record"
)

var (
	lineEnds   = simd.NewSet("\r\n")
	lineSchema = record.NewSchema("line")
)

// afterBreak returns where the next line starts, given the position of a CR or
// LF or the end of the text. It is -1 if that depends on what follows the text.
func afterBreak(text string, at int, end flow.End) int {
	switch {
	case at < len(text) && text[at] == '\n':
		return at + 1
	case at+1 >= len(text) && end == flow.MoreFollows || at == len(text) && end != flow.AtEOF:
		return -1
	case at+1 < len(text) && text[at+1] == '\n':
		return at + 2
	}
	return min(at+1, len(text))
}

// cutLine returns where the line that holds position from ends, and afterBreak of that.
func cutLine(text string, from int, end flow.End) (stop, next int) {
	// In windows, so that a file with only one kind of line end is not searched to its end for the other.
	for stop = from; stop < len(text); {
		window := text[stop:min(stop+512, len(text))]
		length := len(window)
		for _, c := range []byte("\n\r") {
			if i := strings.IndexByte(window[:length], c); i >= 0 {
				length = i
			}
		}
		if stop += length; length < len(window) {
			break
		}
	}
	return stop, afterBreak(text, stop, end)
}

func countBreaks(text string) int {
	breaks := strings.Count(text, "\n")
	if returns := strings.Count(text, "\r"); returns > 0 {
		breaks += returns - strings.Count(text, "\r\n")
	}
	return breaks
}

// guessLine returns the start of the first line after text's first for which starts holds, or -1.
func guessLine(text string, starts func(line string) bool) int {
	_, at := cutLine(text, 0, flow.MoreFollows)
	for at > 0 && starts != nil {
		stop, next := cutLine(text, at, flow.MoreFollows)
		if next > 0 && starts(text[at:stop]) {
			break
		}
		at = next
	}
	return at
}

type linesSyntax struct{ recordStart *regexp.Regexp }

func (l linesSyntax) guess(text string) int {
	if l.recordStart == nil {
		return guessLine(text, nil)
	}
	return guessLine(text, l.recordStart.MatchString)
}

func (l linesSyntax) scan(s *scanner, r *run, end flow.End) {
	text, first := r.text, len(s.spans)
	s.stops, r.ascii = lineEnds.Positions(s.stops[:0], text)
	s.stops = append(s.stops, uint32(len(text)))
	spans, start, line := s.spans, 0, 0
	for _, stop := range s.stops {
		if int(stop) < start || start == len(text) {
			continue // the LF of a CRLF, or the end after a final line end
		}
		next := afterBreak(text, int(stop), end)
		if next < 0 {
			break
		}
		spans = append(spans, span{uint32(start), stop, uint32(line)})
		start, line = next, line+1
	}
	s.spans, r.bytes, r.lines = spans, start, line
	if l.recordStart != nil {
		s.spans = s.spans[:first+l.join(r, s.spans[first:], end)]
	}
	r.fill = func(block *record.Block) {
		block.Format, block.Schema, block.Columns = Lines, lineSchema, s.arena.Columns.Take(1)
		block.Columns[0] = lineColumn{r}
	}
}

// join merges lines into records, in place, and returns how many are complete.
func (l linesSyntax) join(r *run, lines []span, end flow.End) int {
	records := lines[:0]
	for i, line := range lines {
		if i == 0 || l.recordStart.MatchString(r.text[line.start:line.end]) {
			records = append(records, line)
		} else {
			records[len(records)-1].end = line.end
		}
	}
	if end != flow.MoreFollows || len(records) == 0 {
		return len(records)
	}
	open := records[len(records)-1]
	r.bytes, r.lines = int(open.start), int(open.line)
	return len(records) - 1
}

type lineColumn struct{ *run }

func (c lineColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		values[i] = record.NewText(c.Raw(row), 0)
	}
	return values
}

// Contains searches the run's text from one match to the next, not line by line.
func (c lineColumn) Contains(a *record.Arena, rows []uint32, part string) []record.Value {
	values, match := a.Values.Take(len(rows)), -1
	for i, row := range rows {
		line := c.spans[row]
		if match < int(line.start) {
			if match = simd.Index(c.text[line.start:], part); match < 0 {
				match = len(c.text)
			}
			match += int(line.start)
		}
		values[i] = record.NewBool(match+len(part) <= int(line.end))
	}
	return values
}
