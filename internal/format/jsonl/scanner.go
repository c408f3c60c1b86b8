// Package jsonl reads JSON objects as records: one per line, as the elements of an
// array, or indented over several lines. It validates each object and locates its
// members, but decodes no value. Writing is done by record.JSONWriter.
package jsonl

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/option"
	"github.com/streamer/streamer/internal/format"
	"github.com/streamer/streamer/internal/query/record"
)

var (
	noColumns    = record.NewSchema()
	errNotObject = errors.New("the record is not a JSON object")
)

// A Scanner is one worker's memory for reading JSON. Its buffers hold all the runs
// of a batch.
type Scanner struct {
	records string // format.Options.Records
	json    jsonscan.Parser
	arena   record.Arena
	spans   []format.Span
	objects []jsonscan.Node
}

// NewScanner returns a scanner for one worker.
func NewScanner(options *format.Options) *Scanner {
	return &Scanner{records: options.Records, json: jsonscan.Parser{MaxDepth: options.MaxDepth, Shapes: true}}
}

// Reset frees the runs of the previous batch.
func (s *Scanner) Reset() {
	s.arena.Reset()
	s.json.Reset()
	s.spans, s.objects = record.Recycle(s.spans), record.Recycle(s.objects)
}

// Syntax returns the syntax of a dialect, which uses the scanner's memory.
func (s *Scanner) Syntax(dialect format.Dialect) format.Syntax { return &syntax{dialect, s} }

type syntax struct {
	format.Dialect
	scanner *Scanner
}

// startsDocument reports whether a line looks like the first of a record.
func (j *syntax) startsDocument(line string) bool {
	rest := strings.TrimLeft(line, " \t")
	return len(line)-len(rest) <= j.Indent+1 && strings.HasPrefix(rest, "{")
}

func (j *syntax) Guess(text string) int {
	if !j.Documents {
		return format.GuessLine(text, nil)
	}
	if at := format.GuessLine(text, j.startsDocument); at > 0 {
		return at
	}
	for _, between := range []string{"},{", "}, {"} {
		if at := strings.Index(text, between); at >= 0 {
			return at + len(between) - 1
		}
	}
	return -1
}

func (j *syntax) Scan(r *format.Run, end flow.End) {
	s, text := j.scanner, r.Text
	first, firstSpan := len(s.objects), len(s.spans)
	s.json.OneLine = !j.Documents
	r.ASCII = true
	at, line := 0, 0
	var loadedFrom, loadedTo int
	for at < len(text) {
		if at >= loadedTo {
			loadedFrom, loadedTo = at, j.windowEnd(text, at)
			r.ASCII = s.json.Load(text[loadedFrom:loadedTo]) && r.ASCII
		}
		next := at + 1
		switch c := text[at]; {
		case c == '\n' || c == '\r':
			next = format.NextLine(text, at, end)
			if next > 0 {
				line++
			}
		case c == ' ' || c == '\t' || j.Documents && (c == '[' || c == ',' || c == ']'):
		default:
			next = j.addRecord(s, r, loadedFrom, at, line, end)
			if next > 0 && j.Documents {
				line += format.CountLineEnds(text[at:next])
			} else if uint(next) < uint(len(text)) && text[next] == '\n' {
				next, line = next+1, line+1
			}
		}
		if next < 0 {
			break
		}
		at = next
	}
	r.Bytes, r.Lines = at, line
	r.Spans = slices.Clip(s.spans[firstSpan:])
	objects := s.objects[first:]
	r.Fill = func(block *record.Block) {
		objects := objects[:len(r.Spans)] // a footer may have been left out
		block.Format, block.Schema, block.Objects = format.JSONLines, noColumns, objects
		if j.Documents {
			s.compact(objects)
		}
		if s.records != "" {
			s.unwrap(r, block)
		}
		if block.Objects == nil {
			block.Objects = []jsonscan.Node{}
		}
	}
}

// windowEnd returns how much text to load into the parser. It always ends between records.
func (j *syntax) windowEnd(text string, from int) int {
	if j.Documents || from+jsonscan.Window >= len(text) {
		return len(text)
	}
	stop, _ := format.CutLine(text, from+jsonscan.Window, flow.AtEOF)
	return min(stop+1, len(text))
}

// addRecord reads the record at start, and returns where it ends, or -1 if that is not known yet.
func (j *syntax) addRecord(s *Scanner, r *format.Run, loadedFrom, start, line int, end flow.End) int {
	text, known := r.Text, len(s.objects)
	s.objects = slices.Grow(s.objects, 1)
	node := &s.objects[:known+1][known]
	fault := s.json.Read(node, start-loadedFrom)
	stop := loadedFrom + s.json.End
	next := stop
	switch {
	case fault != nil:
	case text[start] != '{':
		fault = errNotObject
	case !j.Documents && (stop == len(text) || text[stop] != '\n'):
		// Objects may follow each other directly, but nothing else may follow one.
		rest := strings.TrimLeft(text[stop:], " \t,")
		next = len(text) - len(rest)
		if rest == "" && end != flow.AtEOF {
			return -1
		}
		if rest != "" && rest[0] != '{' && !format.LineEnds.Has(rest[0]) {
			fault = errors.New("malformed JSON: text follows the object")
		}
	}
	if fault == nil {
		s.spans, s.objects = append(s.spans, format.Span{Start: uint32(start), End: uint32(stop), Line: uint32(line)}), s.objects[:known+1]
		return next
	}
	if errors.Is(fault, jsonscan.ErrCut) && end != flow.AtEOF {
		return -1
	}
	stop = j.endOfBad(text, start, end)
	if stop >= 0 {
		r.Bad = append(r.Bad, format.BadRecord{Span: format.Span{Start: uint32(start), End: uint32(stop), Line: uint32(line)}, Cause: fault})
	}
	return stop
}

// endOfBad returns where a bad record ends: at the line end before the next record. It
// returns -1 if that is not known yet.
func (j *syntax) endOfBad(text string, start int, end flow.End) int {
	for {
		stop, next := format.CutLine(text, start, end)
		switch rest := text[max(next, 0):]; {
		case next < 0 || j.Documents && rest == "" && end != flow.AtEOF:
			return -1
		case !j.Documents || rest == "" || j.startsDocument(rest):
			return stop
		}
		start = next
	}
}

// compact rewrites each object that spans lines onto one line, as the output requires.
func (s *Scanner) compact(objects []jsonscan.Node) {
	for i, object := range objects {
		if stop, _ := format.CutLine(object.Text, 0, flow.AtEOF); stop < len(object.Text) {
			buffer := bytes.NewBuffer(s.arena.Buffer())
			if json.Compact(buffer, []byte(object.Text)) == nil { // neither call can fail, since the object is valid
				objects[i], _ = s.json.Parse(s.arena.Keep(buffer.Bytes()))
			}
		}
	}
}

// unwrap replaces each document by the elements of its member s.records.
func (s *Scanner) unwrap(r *format.Run, block *record.Block) {
	var objects []jsonscan.Node
	var spans []format.Span
	for row, document := range block.Objects {
		at := r.Spans[row]
		array, err := s.json.Parse(document.Find(s.records))
		if err != nil || array.Text[0] != '[' {
			r.Bad = append(r.Bad, format.BadRecord{Span: at, Cause: option.Errorf("the document has no array %q: check --records", s.records)})
			continue
		}
		// If the document was compacted, its elements get the position of the whole document.
		from := strings.Index(r.Text[at.Start:at.End], array.Text)
		for _, element := range array.Members {
			place := at
			if from >= 0 {
				place.Start, place.End = at.Start+uint32(from)+element.Start, at.Start+uint32(from)+element.End
			}
			if object, err := s.json.Parse(array.Value(element)); err == nil && object.Text[0] == '{' {
				objects, spans = append(objects, object), append(spans, place)
			} else {
				r.Bad = append(r.Bad, format.BadRecord{Span: place, Cause: errNotObject})
			}
		}
	}
	r.Spans, block.Objects, block.Rows = spans, objects, s.arena.Sequence(len(spans))
}
