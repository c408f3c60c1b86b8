package parquet

import (
	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
	"github.com/streamer/streamer/internal/query/record"
)

// An assembler rebuilds nested values from the definition and repetition levels of their
// leaf columns.
type assembler struct {
	leaves []leafData
	first  int // the index of the first leaf
}

// A leafData is the levels and values of one leaf that have not been consumed yet.
type leafData struct {
	definitions, repetitions []uint32
	values                   *record.Vector // without the nulls
	next                     int            // the index in values
}

// advance drops the levels of the first value.
func (r *leafData) advance() {
	r.definitions, r.repetitions = r.definitions[min(1, len(r.definitions)):], r.repetitions[min(1, len(r.repetitions)):]
}

// assemble returns the values of a nested field as JSON.
func assemble(field *node, leaves []*leafSection, rows int) []record.Value {
	values := leaves[0].arena.Values.Take(rows)
	clear(values)
	a := assembler{leaves: make([]leafData, len(leaves)), first: field.leaves[0].index}
	for i, s := range leaves {
		a.leaves[i] = leafData{definitions: s.definitions, repetitions: s.repetitions, values: s.values(0)}
	}
	var text []byte
	for i := range values {
		start := len(text)
		text = a.appendField(text, field)
		if text[start] != 'n' {
			values[i] = record.NewJSON(unchecked.String(text[start:]))
		}
	}
	return values
}

func (a *assembler) rest(n *node) *leafData { return &a.leaves[n.leaves[0].index-a.first] }

func (a *assembler) appendField(dst []byte, n *node) []byte {
	if len(n.leaves) == 0 {
		return append(dst, "null"...)
	}
	rest, brackets := a.rest(n), "[]"
	if n.form == entry {
		brackets = "{}"
	}
	if len(rest.definitions) > 0 && int(rest.definitions[0]) < n.definition {
		for _, leaf := range n.leaves {
			a.rest(leaf).advance()
		}
		if n.repeated {
			return append(dst, brackets...)
		}
		return append(dst, "null"...)
	}
	if !n.repeated {
		return a.appendValue(dst, n)
	}
	dst = a.appendValue(append(dst, brackets[0]), n)
	for len(rest.repetitions) > 0 && int(rest.repetitions[0]) == n.repetition {
		dst = a.appendValue(append(dst, ','), n)
	}
	return append(dst, brackets[1])
}

func (a *assembler) appendValue(dst []byte, n *node) []byte {
	switch n.form {
	case scalar:
		rest := a.rest(n)
		dst, rest.next = rest.values.At(rest.next).AppendJSON(dst), rest.next+1
		rest.advance()
		return dst
	case wrapper:
		return a.appendField(dst, n.children[0])
	case entry:
		start := len(dst)
		dst = a.appendField(dst, n.children[0])
		if dst[start] != '"' {
			dst = jsonscan.AppendQuoted(dst[:start], string(dst[start:]))
		}
		return a.appendField(append(dst, ':'), n.children[1])
	}
	separator := byte('{')
	for _, child := range n.children {
		dst = a.appendField(append(jsonscan.AppendQuoted(append(dst, separator), child.name), ':'), child)
		separator = ','
	}
	return append(dst, '}')
}
