package record

import (
	"slices"
	"strings"

	"github.com/streamer/streamer/internal/base/jsonscan"
)

// This file takes the JSON of many rows apart at once.

// Nodes parses those of texts that are objects or arrays, which must be valid. The nodes of the
// others are zero.
func (a *Arena) Nodes(texts []string) []jsonscan.Node {
	nodes := a.Objects.Take(len(texts))
	a.parts.ParseAll(nodes, texts)
	return nodes
}

// Members returns one member of each object as a column.
func Members(objects []jsonscan.Node, name string) VectorColumn { return memberColumn{objects, name} }

type memberColumn struct {
	objects []jsonscan.Node
	name    string
}

// texts returns the JSON of the member in each of rows, or "". It also reports whether any may be
// a string with escapes.
func (c memberColumn) texts(a *Arena, rows []uint32) (texts []string, escapes bool) {
	texts = a.Texts.Take(len(rows))
	previous, k := &jsonscan.Node{}, -1
	var escaped uint32
	for i, row := range rows {
		object := &c.objects[row]
		if !object.HasNamesOf(previous) {
			previous, k = object, object.Index(c.name)
		}
		if k < 0 {
			texts[i] = ""
			continue
		}
		texts[i], escaped = object.Value(object.Members[k]), escaped|object.Escaped&jsonscan.MemberBit(k)
	}
	return texts, escaped != 0
}

func (c memberColumn) Gather(a *Arena, rows []uint32) []Value {
	texts, _ := c.texts(a, rows)
	values := a.Values.Take(len(rows))
	for i, text := range texts {
		values[i] = a.FromJSON(text)
	}
	return values
}

func (c memberColumn) Vector(a *Arena, rows []uint32) *Vector {
	return a.vectorFromJSON(c.texts(a, rows))
}

// Flatten returns the elements of Lists and JSON arrays in one vector, and how many each has. Any
// other value has none.
func (a *Arena) Flatten(lists []Value) (elements *Vector, lengths []uint32) {
	texts, boxed := a.Texts.Take(len(lists)), 0
	for i, list := range lists {
		texts[i] = ""
		switch list.kind {
		case JSON:
			texts[i] = list.text
		case List:
			boxed += len(list.List())
		}
	}
	texts, lengths, escapes := a.flatten(a.Nodes(texts))
	if boxed == 0 {
		return a.vectorFromJSON(texts, escapes), lengths
	}
	values := a.Values.Take(len(texts) + boxed)[:0]
	for i, list := range lists {
		for _, text := range texts[:lengths[i]] {
			values = append(values, a.FromJSON(text))
		}
		texts = texts[lengths[i]:]
		if list.kind == List {
			values, lengths[i] = append(values, list.List()...), uint32(len(list.List()))
		}
	}
	return a.Unbox(values), lengths
}

// flatten returns the JSON of the elements of those nodes that are arrays, how many each node has,
// and whether any may be a string with escapes.
func (a *Arena) flatten(nodes []jsonscan.Node) (elements []string, lengths []uint32, escapes bool) {
	total, lengths := 0, a.Rows.Take(len(nodes))
	for i := range nodes {
		lengths[i] = uint32(len(nodes[i].Members) * Bit(nodes[i].IsArray()))
		total, escapes = total+int(lengths[i]), escapes || nodes[i].Escaped != 0
	}
	elements = a.Texts.Take(total)[:0]
	for i := range nodes {
		for _, element := range nodes[i].Members[:lengths[i]] {
			elements = append(elements, nodes[i].Value(element))
		}
	}
	return elements, lengths, escapes
}

// VectorFromJSON is FromJSON for each of texts. It takes the slice over.
func (a *Arena) VectorFromJSON(texts []string) *Vector { return a.vectorFromJSON(texts, true) }

func (a *Arena) vectorFromJSON(texts []string, escapes bool) *Vector {
	var first byte
	if i := slices.IndexFunc(texts, func(text string) bool { return text != "" && text[0] != 'n' }); i >= 0 {
		first = texts[i][0]
	}
	switch {
	case first == '"':
		return a.textsFromJSON(texts, escapes)
	case first == '-' || first-'0' <= 9:
		numbers, others := a.ParseDecimals(texts)
		for _, i := range others {
			numbers.Put(int(i), a.FromJSON(texts[i]))
		}
		return numbers
	case first == 't' || first == 'f':
		bools := a.NewVector(Bool, len(texts))
		for i, text := range texts {
			bools.Bools[i] = len(text) == len("true")
			if text == "" || Bit(text[0] == 't')|Bit(text[0] == 'f') == 0 { // one branch, which is predictable
				bools.Put(i, a.FromJSON(text))
			}
		}
		return bools
	}
	values := a.Values.Take(len(texts))
	for i, text := range texts {
		values[i] = a.FromJSON(text)
	}
	return a.Unbox(values)
}

func (a *Arena) textsFromJSON(texts []string, escapes bool) *Vector {
	v := a.TextVector(texts)
	Fill(v.Traits, Plain)
	for i, text := range texts {
		if len(text) < 2 || text[0] != '"' || escapes && strings.IndexByte(text, '\\') >= 0 {
			v.Put(i, a.FromJSON(text))
		} else {
			texts[i] = text[1 : len(text)-1]
		}
	}
	return v
}
