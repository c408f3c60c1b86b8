package format

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/simd"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// A syntax finds the records of one dialect.
type syntax interface {
	guess(text string) int
	scan(s *scanner, r *run, end flow.End)
}

// A span is where a record is in a run's text, and how many lines precede it.
type span struct{ start, end, line uint32 }

type badRecord struct {
	span
	cause error
}

// A run is the records found in some text. It is its block's Input.
type run struct {
	text         string
	spans        []span
	bad          []badRecord
	bytes, lines int
	ascii        bool
	// fill gives the block its fields. It may replace spans and the block's rows.
	fill func(*record.Block)
	at   flow.Origin
}

func (r *run) origin(s span) flow.Origin {
	return flow.Origin{File: r.at.File, Line: r.at.Line + int64(s.line), Offset: r.at.Offset + int64(s.start)}
}

func (r *run) Origin(row uint32) flow.Origin { return r.origin(r.spans[row]) }
func (r *run) Raw(row uint32) string         { return r.text[r.spans[row].start:r.spans[row].end] }

// A scanner is one worker's memory. Its buffers grow with each run of a batch.
type scanner struct {
	decoder  *Decoder
	syntaxes map[string]syntax
	folders  folderFields

	arena    record.Arena
	spans    []span
	stops    []uint32
	cellEnds []uint32
	firsts   []uint32
	cells    []uint32 // of one row
	objects  []jsonscan.Node
	json     jsonscan.Parser
}

// NewScanner implements flow.Decoder.
func (d *Decoder) NewScanner() flow.Scanner[record.Block] {
	return &scanner{decoder: d, syntaxes: map[string]syntax{}, json: jsonscan.Parser{MaxDepth: d.options.MaxDepth}}
}

func (s *scanner) Reset() {
	s.arena.Reset()
	s.json.Reset()
	s.spans, s.objects = record.Recycle(s.spans), record.Recycle(s.objects)
	s.stops, s.cellEnds, s.firsts = record.Recycle(s.stops), record.Recycle(s.cellEnds), record.Recycle(s.firsts)
}

func (s *scanner) syntax(encoded string) syntax {
	const mostKept = 256
	found, ok := s.syntaxes[encoded]
	if ok {
		return found
	}
	switch d := decodeDialect(encoded); d.Format {
	case Lines:
		found = linesSyntax{s.decoder.recordStart}
	case JSONLines:
		found = &jsonSyntax{d, s.decoder.options.Records}
	default:
		found = newCSVSyntax(d)
	}
	if len(s.syntaxes) == mostKept {
		clear(s.syntaxes)
	}
	s.syntaxes[encoded] = found
	return found
}

func (s *scanner) Guess(dialect string, data []byte) int {
	return s.syntax(dialect).guess(unchecked.String(data))
}

func (s *scanner) Scan(dialect string, data []byte, end flow.End) flow.Run[record.Block] {
	r, first := &run{text: unchecked.String(data)}, len(s.spans)
	s.syntax(dialect).scan(s, r, end)
	r.spans = slices.Clip(s.spans[first:])
	return flow.Run[record.Block]{
		Bytes: r.bytes, Lines: r.lines, Records: len(r.spans) + len(r.bad),
		Decode: func(at flow.Origin, out *flow.Batch[record.Block]) { s.decode(r, at, out) },
	}
}

func (s *scanner) decode(r *run, at flow.Origin, out *flow.Batch[record.Block]) {
	r.at = at
	block := record.Block{Input: r, Rows: s.arena.Sequence(len(r.spans))}
	r.fill(&block)
	// Checking the whole text first spares nearly every run the look at each row.
	binarySafe := r.ascii || block.Format == Lines && s.decoder.encoding == nil
	if s.decoder.fault(r.text[:r.bytes], binarySafe) != nil {
		block.Rows = slices.DeleteFunc(block.Rows, func(row uint32) bool {
			cause := s.decoder.fault(r.Raw(row), binarySafe)
			if cause != nil {
				r.bad = append(r.bad, badRecord{r.spans[row], cause})
			}
			return cause != nil
		})
	}
	for _, bad := range r.bad {
		out.Rejects = append(out.Rejects, flow.Reject{Origin: r.origin(bad.span), Cause: bad.cause, Record: []byte(r.text[bad.start:bad.end])})
	}
	if block.Schema != nil {
		s.folders.add(&s.arena, &block, at.File)
		out.Items = append(out.Items, block)
	}
}

var errNotUTF8 = errors.New(record.NotUTF8)

func (d *Decoder) fault(text string, binarySafe bool) error {
	switch {
	case len(text) > d.options.MaxRecord:
		return fmt.Errorf("the record is longer than %d bytes: raise --max-record", d.options.MaxRecord)
	case binarySafe:
		return nil
	case !simd.ValidUTF8(text):
		return errNotUTF8
	case d.encoding != nil && strings.Contains(text, string(utf8.RuneError)):
		return fmt.Errorf("the text has bytes that mean nothing in %s: check --encoding", d.options.Encoding)
	}
	return nil
}

// folderFields adds the fields that a file's Hive-style folders give it.
type folderFields struct {
	fields   []flow.Field
	from, to *record.Schema
}

func (f *folderFields) add(a *record.Arena, block *record.Block, file *flow.File) {
	if file == nil || len(file.Fields) == 0 {
		return
	}
	sameName := func(a, b flow.Field) bool { return a.Name == b.Name }
	if f.from != block.Schema || !slices.EqualFunc(f.fields, file.Fields, sameName) {
		f.fields, f.from, f.to = file.Fields, block.Schema, block.Schema
		for _, field := range file.Fields {
			if _, taken := f.to.Index(field.Name); !taken {
				f.to = record.NewSchema(append(slices.Clone(f.to.Names()), field.Name)...)
			}
		}
	}
	columns := a.Columns.Take(len(f.to.Names()))
	own := copy(columns, block.Columns)
	for _, field := range file.Fields {
		if i, _ := f.to.Index(field.Name); i >= own {
			columns[i] = record.Constant{Value: record.NewCell(field.Value, 0)}
		}
	}
	block.Schema, block.Columns = f.to, columns
}
