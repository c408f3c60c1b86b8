package decode

import (
	"errors"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/format/csv"
	"github.com/streamer/streamer/internal/format/jsonl"
	"github.com/streamer/streamer/internal/format/lines"
	"github.com/streamer/streamer/internal/query/record"
)

// A scanner is one worker's flow.Scanner. It passes each piece to the scanner of the
// file's format, and turns the result into a block and rejects.
type scanner struct {
	decoder  *Decoder
	syntaxes map[string]format.Syntax // by encoded dialect
	folders  folderFields
	arena    record.Arena

	lines *lines.Scanner
	csv   *csv.Scanner
	jsonl *jsonl.Scanner
}

// NewScanner implements flow.Decoder.
func (d *Decoder) NewScanner() flow.Scanner[record.Block] { return d.newScanner() }

func (d *Decoder) newScanner() *scanner {
	return &scanner{
		decoder:  d,
		syntaxes: map[string]format.Syntax{},
		lines:    &lines.Scanner{RecordStart: d.recordStart},
		csv:      &csv.Scanner{Options: &d.options, ShortRows: &d.ShortRows},
		jsonl:    jsonl.NewScanner(&d.options),
	}
}

func (s *scanner) Reset() {
	s.arena.Reset()
	s.lines.Reset()
	s.csv.Reset()
	s.jsonl.Reset()
}

// syntax returns the syntax of an encoded dialect.
func (s *scanner) syntax(encoded string) format.Syntax {
	const maxCached = 256
	found, ok := s.syntaxes[encoded]
	if ok {
		return found
	}
	switch dialect := format.ParseDialect(encoded); dialect.Format {
	case format.Lines:
		found = s.lines
	case format.JSONLines:
		found = s.jsonl.Syntax(dialect)
	default:
		found = s.csv.Syntax(dialect)
	}
	if len(s.syntaxes) == maxCached {
		clear(s.syntaxes)
	}
	s.syntaxes[encoded] = found
	return found
}

func (s *scanner) Guess(dialect string, data []byte) int {
	return s.syntax(dialect).Guess(unchecked.String(data))
}

func (s *scanner) Scan(dialect string, data []byte, end flow.End) flow.Run[record.Block] {
	r := &format.Run{Text: unchecked.String(data), ReadAs: dialect}
	syntax := s.syntax(dialect)
	syntax.Scan(r, end)
	// At a boundary, the run that follows has kept back the rows that may be the footer.
	if o := &s.decoder.options; end != flow.AtBoundary && r.Dialect == "" && !o.NoFooter {
		for range o.Footer {
			r.LeaveLast(end)
		}
		if checker, ok := syntax.(format.FooterChecker); ok {
			checker.CheckFooter(r, end)
		}
	}
	s.decoder.dropSubtotals(r)
	return flow.Run[record.Block]{
		Bytes: r.Bytes, Lines: r.Lines, Records: len(r.Spans) + len(r.Bad), Closed: r.Closed, Dialect: r.Dialect,
		Decode: func(at flow.Origin, out *flow.Batch[record.Block]) { s.decode(r, at, out) },
	}
}

func (d *Decoder) dropSubtotals(r *format.Run) {
	if d.options.Subtotals == format.Skip {
		r.Bad = slices.DeleteFunc(r.Bad, func(bad format.BadRecord) bool { return errors.Is(bad.Cause, format.ErrSubtotal) })
	}
}

// decode appends the block and the rejects of a run that starts at the given position.
func (s *scanner) decode(r *format.Run, at flow.Origin, out *flow.Batch[record.Block]) {
	r.At = at
	block := record.Block{Input: r, Rows: s.arena.Sequence(len(r.Spans))}
	r.Fill(&block)
	// Check the whole text first, and the single rows only if that fails.
	anyBytes := r.ASCII || block.Format == format.Lines && s.decoder.encoding == nil
	if s.decoder.checkRecord(r.Text[:r.Bytes], anyBytes) != nil {
		block.Rows = slices.DeleteFunc(block.Rows, func(row uint32) bool {
			cause := s.decoder.checkRecord(r.Raw(row), anyBytes)
			if cause != nil {
				r.Bad = append(r.Bad, format.BadRecord{Span: r.Spans[row], Cause: cause})
			}
			return cause != nil
		})
	}
	for _, bad := range r.Bad {
		out.Rejects = append(out.Rejects, flow.Reject{
			Origin: r.OriginOf(bad.Span), Cause: bad.Cause, Record: []byte(r.Text[bad.Start:bad.End]),
			Trail: flow.Trail{Dialect: r.ReadAs, Unread: true},
		})
	}
	if block.Schema != nil {
		s.folders.add(&s.arena, &block, at.File)
		out.Items = append(out.Items, block)
	}
}

// checkRecord returns an error if text is too long or badly encoded. anyBytes skips
// the test of the encoding.
func (d *Decoder) checkRecord(text string, anyBytes bool) error {
	switch {
	case len(text) > d.options.MaxRecord:
		return option.Errorf("the record is longer than %d bytes: raise --max-record", d.options.MaxRecord)
	case anyBytes:
		return nil
	case !simd.ValidUTF8(text):
		return record.ErrNotUTF8
	case d.encoding != nil && strings.Contains(text, string(utf8.RuneError)):
		return option.Errorf("the text has bytes that mean nothing in %s: check --encoding", d.options.Encoding)
	}
	return nil
}
