package format

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/streamer/streamer/flow"
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

const jsonSpace = " \t\r\n"

var (
	noColumns    = record.NewSchema()
	errNotObject = errors.New("the record is not a JSON object")
)

// inspectJSON tells JSON Lines from an array or indented objects.
func (d *dialect) inspectJSON(head string, end flow.End) error {
	text := strings.TrimLeft(head, jsonSpace)
	first := strings.TrimLeft(text, "["+jsonSpace)
	stop, next := cutLine(first, 0, end)
	if end != flow.AtEOF && next < 0 && len(head) < headSize {
		return flow.ErrShortHead
	}
	if d.Documents = strings.HasPrefix(text, "["); !d.Documents && next > 0 {
		// A first line that is cut short is a bad record, unless the next lines complete it.
		var parser jsonscan.Parser
		parser.Load(first)
		var node jsonscan.Node
		err := parser.Read(&node, 0)
		if errors.Is(err, jsonscan.ErrCut) && end != flow.AtEOF && len(head) < headSize {
			return flow.ErrShortHead
		}
		d.Documents = len(node.Text) > stop || first[:stop] == "{" || errors.Is(err, jsonscan.ErrCut) && end != flow.AtEOF
	}
	if d.Documents {
		before := head[:len(head)-len(first)]
		d.Indent = len(before) - len(strings.TrimRight(before, " \t"))
	}
	return nil
}

type jsonSyntax struct {
	dialect
	records string
}

// startsDocument reports whether a line looks like the first of a record.
func (j *jsonSyntax) startsDocument(line string) bool {
	rest := strings.TrimLeft(line, " \t")
	return len(line)-len(rest) <= j.Indent+1 && strings.HasPrefix(rest, "{")
}

func (j *jsonSyntax) guess(text string) int {
	if !j.Documents {
		return guessLine(text, nil)
	}
	if at := guessLine(text, j.startsDocument); at > 0 {
		return at
	}
	for _, between := range []string{"},{", "}, {"} {
		if at := strings.Index(text, between); at >= 0 {
			return at + len(between) - 1
		}
	}
	return -1
}

func (j *jsonSyntax) scan(s *scanner, r *run, end flow.End) {
	text, first := r.text, len(s.objects)
	s.json.OneLine = !j.Documents
	r.ascii = true
	at, line := 0, 0
	var loadedFrom, loadedTo int
	for at < len(text) {
		if at >= loadedTo {
			loadedFrom, loadedTo = at, j.windowEnd(text, at)
			r.ascii = s.json.Load(text[loadedFrom:loadedTo]) && r.ascii
		}
		next := at + 1
		switch c := text[at]; {
		case c == '\n' || c == '\r':
			if next = afterBreak(text, at, end); next > 0 {
				line++
			}
		case c == ' ' || c == '\t' || j.Documents && (c == '[' || c == ',' || c == ']'):
		default:
			if next = j.addRecord(s, r, loadedFrom, at, line, end); next > 0 && j.Documents {
				line += countBreaks(text[at:next])
			} else if uint(next) < uint(len(text)) && text[next] == '\n' {
				next, line = next+1, line+1
			}
		}
		if next < 0 {
			break
		}
		at = next
	}
	r.bytes, r.lines = at, line
	objects := s.objects[first:]
	r.fill = func(block *record.Block) {
		block.Format, block.Schema, block.Objects = JSONLines, noColumns, objects
		if j.Documents {
			s.compact(objects)
		}
		if j.records != "" {
			j.unwrap(s, r, block)
		}
		if block.Objects == nil {
			block.Objects = []jsonscan.Node{}
		}
	}
}

// windowEnd returns how far to load the parser: so little that its index stays in
// the nearest cache, but never part of a record.
func (j *jsonSyntax) windowEnd(text string, from int) int {
	const window = 8 << 10
	if j.Documents || from+window >= len(text) {
		return len(text)
	}
	stop, _ := cutLine(text, from+window, flow.AtEOF)
	return min(stop+1, len(text))
}

// addRecord reads the record at start, and returns where it ends, or -1 if that is not known yet.
func (j *jsonSyntax) addRecord(s *scanner, r *run, loadedFrom, start, line int, end flow.End) int {
	text, known := r.text, len(s.objects)
	s.objects = slices.Grow(s.objects, 1)
	node := &s.objects[:known+1][known]
	fault := s.json.Read(node, start-loadedFrom)
	stop := start + len(node.Text)
	next := stop
	switch {
	case fault != nil:
	case text[start] != '{':
		fault = errNotObject
	case !j.Documents && (stop == len(text) || text[stop] != '\n'):
		// Objects may follow each other directly, but nothing else may follow one.
		rest := strings.TrimLeft(text[stop:], " \t,")
		if next = len(text) - len(rest); rest == "" && end != flow.AtEOF {
			return -1
		}
		if rest != "" && rest[0] != '{' && !lineEnds.Has(rest[0]) {
			fault = errors.New("malformed JSON: text follows the object")
		}
	}
	if fault == nil {
		s.spans, s.objects = append(s.spans, span{uint32(start), uint32(stop), uint32(line)}), s.objects[:known+1]
		return next
	}
	if errors.Is(fault, jsonscan.ErrCut) && end != flow.AtEOF {
		return -1
	}
	if stop = j.endOfBad(text, start, end); stop >= 0 {
		r.bad = append(r.bad, badRecord{span{uint32(start), uint32(stop), uint32(line)}, fault})
	}
	return stop
}

// endOfBad returns the line end before the next record, or -1 if that is not known yet.
func (j *jsonSyntax) endOfBad(text string, start int, end flow.End) int {
	for {
		stop, next := cutLine(text, start, end)
		switch rest := text[max(next, 0):]; {
		case next < 0 || j.Documents && rest == "" && end != flow.AtEOF:
			return -1
		case !j.Documents || rest == "" || j.startsDocument(rest):
			return stop
		}
		start = next
	}
}

// compact puts each object on one line, as output needs it.
func (s *scanner) compact(objects []jsonscan.Node) {
	for i, object := range objects {
		if stop, _ := cutLine(object.Text, 0, flow.AtEOF); stop < len(object.Text) {
			buffer := bytes.NewBuffer(s.arena.Buffer())
			if json.Compact(buffer, []byte(object.Text)) == nil { // both have just been found valid
				objects[i], _ = s.json.Parse(s.arena.Keep(buffer.Bytes()))
			}
		}
	}
}

// unwrap replaces each document by the elements of one of its members.
func (j *jsonSyntax) unwrap(s *scanner, r *run, block *record.Block) {
	var objects []jsonscan.Node
	var spans []span
	for row, document := range block.Objects {
		at := r.spans[row]
		array, err := s.json.Parse(document.Find(j.records))
		if err != nil || array.Text[0] != '[' {
			r.bad = append(r.bad, badRecord{at, fmt.Errorf("the document has no array %q: check --records", j.records)})
			continue
		}
		// A compacted document no longer says where its elements were.
		from := strings.Index(r.text[at.start:at.end], array.Text)
		for _, element := range array.Members {
			place := at
			if from >= 0 {
				place.start, place.end = at.start+uint32(from)+element.Start, at.start+uint32(from)+element.End
			}
			if object, err := s.json.Parse(array.Value(element)); err == nil && object.Text[0] == '{' {
				objects, spans = append(objects, object), append(spans, place)
			} else {
				r.bad = append(r.bad, badRecord{place, errNotObject})
			}
		}
	}
	r.spans, block.Objects, block.Rows = spans, objects, s.arena.Sequence(len(spans))
}
