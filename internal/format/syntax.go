package format

import (
	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/query/record"
)

// ErrSubtotal is the cause for a row that may sum up others.
var ErrSubtotal = option.Error("the row looks like a subtotal: leave such rows out with --subtotals skip, or use --subtotals keep if they are data")

// HeadSize is how many of a file's first bytes are usually inspected.
const HeadSize = 64 << 10

// An Inspection is the result of looking at a file's first bytes.
type Inspection struct {
	Dialect
	// Bytes and Lines are the size of what precedes the first record, such as a header.
	Bytes, Lines int
}

// A Syntax finds the records in text of one Dialect. It belongs to one worker.
type Syntax interface {
	// Guess returns the first position after 0 at which a record probably starts,
	// or -1. text may start in the middle of a record.
	Guess(text string) int
	// Scan finds the complete records in r.Text, which starts with one, and sets the
	// other fields of r, except At.
	Scan(r *Run, end flow.End)
}

// A FooterChecker is a Syntax that can tell a footer from data.
type FooterChecker interface {
	// CheckFooter is given a run after Scan, less the rows that Options.Footer skips.
	CheckFooter(r *Run, end flow.End)
}

// A Run is the consecutive records that one Scan has found. It is the record.Input
// of the block that is made of them.
type Run struct {
	Text string
	// Spans locates the good records. The block's rows are indexes into it.
	Spans []Span
	Bad   []BadRecord
	// Bytes and Lines are how much of Text the records take up.
	Bytes, Lines int
	// Closed and Dialect are those of flow.Run.
	Closed  bool
	Dialect string
	// ASCII says that Text is all ASCII, and so needs no UTF-8 validation.
	ASCII bool
	// Fill gives the block its format and fields. It is called only once the run's
	// start has been confirmed, and may replace Spans and the block's rows.
	Fill func(*record.Block)
	// At is the position of Text in its file.
	At flow.Origin
	// ReadAs is the encoded dialect with which Text was scanned.
	ReadAs string
}

// A Span is the position of a record in a Run's text, and how many lines precede it there.
type Span struct{ Start, End, Line uint32 }

// A BadRecord is a record that could not be read.
type BadRecord struct {
	Span
	Cause error
}

// Last returns the run's last record, good or bad, if it has any.
func (r *Run) Last() (last Span, found bool) {
	if n := len(r.Spans); n > 0 {
		last, found = r.Spans[n-1], true
	}
	if n := len(r.Bad); n > 0 && r.Bad[n-1].Start >= last.Start {
		last, found = r.Bad[n-1].Span, true
	}
	return last, found
}

// LeaveLast takes any last record out of the run. At the end of the file it is skipped,
// and otherwise left for the next run.
func (r *Run) LeaveLast(end flow.End) {
	last, found := r.Last()
	switch n := len(r.Bad); {
	case !found:
		return
	case n > 0 && r.Bad[n-1].Span == last:
		r.Bad = r.Bad[:n-1]
	default:
		r.Spans = r.Spans[:len(r.Spans)-1]
	}
	if end == flow.AtEOF {
		r.Closed = true
	} else {
		r.Bytes, r.Lines = int(last.Start), int(last.Line)
	}
}

// OriginOf returns the position of a span in the file.
func (r *Run) OriginOf(s Span) flow.Origin {
	return flow.Origin{File: r.At.File, Line: r.At.Line + int64(s.Line), Offset: r.At.Offset + int64(s.Start)}
}

// Origin implements record.Input.
func (r *Run) Origin(row uint32) flow.Origin { return r.OriginOf(r.Spans[row]) }

// Raw implements record.Input.
func (r *Run) Raw(row uint32) string { return r.Text[r.Spans[row].Start:r.Spans[row].End] }

// Trail implements record.Tracer.
func (r *Run) Trail(uint32) flow.Trail { return flow.Trail{Dialect: r.ReadAs} }

// A RowWriter writes the rows of one block in a text format.
type RowWriter interface {
	// AppendLines appends the rows at some indexes, each with a line end.
	AppendLines(dst []byte, indexes []uint32) []byte
}
