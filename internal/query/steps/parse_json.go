package steps

import (
	"bytes"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/query/record"
)

// A jsonParser is one worker's state for parsing lines as JSON objects.
type jsonParser struct {
	json  jsonscan.Parser
	batch uint64
}

func (p *jsonParser) parse(w *workspace, l lines, out []record.Block) []record.Block {
	if p.batch != w.position.Batch {
		p.batch = w.position.Batch
		p.json.Reset()
	}
	block := l.rest
	block.Rows, block.Objects = w.Rows.Take(len(l.texts))[:0], w.Objects.Take(rowSpan(l.rest.Rows)+1) // never nil
	block.Format, block.Dropped = variableFormat(block.Format), nil
	for i, row := range l.rest.Rows {
		object, err := p.object(&w.Arena, l.texts[i])
		if err == nil && l.rest.Objects != nil {
			object, err = p.join(&w.Arena, &l.rest.Objects[row], l.rest.Dropped, &object)
		}
		if err != nil {
			l.reject(w, i, err.Error())
			continue
		}
		block.Rows, block.Objects[row] = append(block.Rows, row), object
	}
	// A parsed member must replace an existing column of the same name.
	members := record.Block{Schema: noColumns, Objects: block.Objects}
	block.Columns = w.Columns.Take(len(l.rest.Columns))
	for i, name := range block.Schema.Names() {
		block.Columns[i] = overlay{members.Field(name), l.rest.Columns[i]}
	}
	return append(out, block)
}

var noColumns = record.NewSchema()

func (p *jsonParser) object(a *record.Arena, line record.Value) (jsonscan.Node, error) {
	if !line.ValidUTF8() {
		return jsonscan.Node{}, record.ErrNotUTF8
	}
	if !strings.HasPrefix(strings.TrimSpace(line.Text()), "{") {
		return jsonscan.Node{}, errors.New("the line is not a JSON object")
	}
	object, err := p.json.Parse(line.Text())
	if err != nil || strings.IndexByte(object.Text, '\n') < 0 && strings.IndexByte(object.Text, '\r') < 0 {
		return object, err
	}
	// The output writes each object on one line.
	compact := bytes.NewBuffer(a.Buffer())
	if err := json.Compact(compact, []byte(object.Text)); err != nil {
		return object, err
	}
	return p.json.Parse(a.Keep(compact.Bytes()))
}

// join merges a record's own JSON object with the parsed one. It leaves out the record's
// members that were dropped or that the parsed object replaces.
func (p *jsonParser) join(a *record.Arena, own *jsonscan.Node, dropped []string, parsed *jsonscan.Node) (jsonscan.Node, error) {
	text := append(a.Buffer(), '{')
	for _, member := range own.Members {
		if name := own.Name(member); !slices.Contains(dropped, name) && parsed.Find(name) == "" {
			text = append(append(text, own.Text[member.NameStart-1:member.End]...), ',')
		}
	}
	if len(parsed.Members) == 0 {
		text = bytes.TrimSuffix(text, []byte(","))
	}
	return p.json.Parse(a.Keep(append(text, parsed.Text[1:]...)))
}
