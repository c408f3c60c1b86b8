// Package lines reads and writes plain text, in which each line is a record with
// the single field "line".
package lines

import (
	"regexp"
	"slices"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

// Schema is the schema of every block of lines.
var Schema = record.NewSchema("line")

// A Scanner is one worker's format.Syntax for lines. Its buffers hold all the runs
// of a batch.
type Scanner struct {
	// RecordStart, unless nil, matches the first line of each record. Other lines
	// are joined to the line before them.
	RecordStart *regexp.Regexp

	columns record.Slab[record.Column]
	spans   []format.Span
	stops   []uint32 // the positions of the line ends in the current run
}

// Reset frees the runs of the previous batch.
func (s *Scanner) Reset() {
	s.columns.Reset()
	s.spans, s.stops = record.Recycle(s.spans), record.Recycle(s.stops)
}

// Guess implements format.Syntax.
func (s *Scanner) Guess(text string) int {
	if s.RecordStart == nil {
		return format.GuessLine(text, nil)
	}
	return format.GuessLine(text, s.RecordStart.MatchString)
}

// Scan implements format.Syntax.
func (s *Scanner) Scan(r *format.Run, end flow.End) {
	text, first := r.Text, len(s.spans)
	s.stops, r.ASCII = format.LineEnds.Positions(s.stops[:0], text)
	s.stops = append(s.stops, uint32(len(text)))
	spans, start, line := s.spans, 0, 0
	for _, stop := range s.stops {
		if int(stop) < start || start == len(text) {
			continue // the LF of a CRLF, or the end after a final line end
		}
		next := format.NextLine(text, int(stop), end)
		if next < 0 {
			break
		}
		spans = append(spans, format.Span{Start: uint32(start), End: stop, Line: uint32(line)})
		start, line = next, line+1
	}
	s.spans, r.Bytes, r.Lines = spans, start, line
	if s.RecordStart != nil {
		s.spans = s.spans[:first+s.join(r, s.spans[first:], end)]
	}
	r.Spans = slices.Clip(s.spans[first:])
	r.Fill = func(block *record.Block) {
		block.Format, block.Schema, block.Columns = format.Lines, Schema, s.columns.Take(1)
		block.Columns[0] = lineColumn{r}
	}
}

// join merges continuation lines into their records, in place, and returns how many
// records are complete. The last is incomplete if more text follows, since that may
// continue it.
func (s *Scanner) join(r *format.Run, lines []format.Span, end flow.End) int {
	records := lines[:0]
	for i, line := range lines {
		if i == 0 || s.RecordStart.MatchString(r.Text[line.Start:line.End]) {
			records = append(records, line)
		} else {
			records[len(records)-1].End = line.End
		}
	}
	if end != flow.MoreFollows || len(records) == 0 {
		return len(records)
	}
	open := records[len(records)-1]
	r.Bytes, r.Lines = int(open.Start), int(open.Line)
	return len(records) - 1
}

// A Writer is the format.RowWriter for lines. It writes each value as text.
type Writer struct{ joiner simd.Joiner }

// NewWriter returns a writer of the given values.
func NewWriter(a *record.Arena, values *record.Vector) *Writer {
	w := new(Writer)
	w.joiner.Add("", values.AsTexts(a, func(dst []byte, v record.Value) []byte { return v.AppendText(dst) }))
	w.joiner.Add("\n", nil)
	return w
}

// AppendLines implements format.RowWriter.
func (w *Writer) AppendLines(dst []byte, indexes []uint32) []byte {
	return w.joiner.Append(dst, indexes)
}
