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
	definitions, repetitions []byte
	values                   []record.Value // without the nulls
}

// advance drops the levels of the first value.
func (r *leafData) advance() {
	r.definitions, r.repetitions = r.definitions[min(1, len(r.definitions)):], r.repetitions[min(1, len(r.repetitions)):]
}

// assemble returns the values of a nested field as JSON.
func assemble(field *node, leaves [][]pageSlice, rows int) []record.Value {
	values := make([]record.Value, rows)
	if len(leaves) == 0 {
		return values
	}
	var arena record.Arena
	a := assembler{leaves: make([]leafData, len(leaves)), first: field.leaves[0].index}
	for i, parts := range leaves {
		for _, r := range parts {
			leaf := &a.leaves[i]
			leaf.definitions, leaf.repetitions = append(leaf.definitions, r.definitions...), append(leaf.repetitions, r.repetitions...)
			leaf.values = append(leaf.values, r.values.slice(&arena, r.from, r.to-r.from)...)
		}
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
	if n.definition > 0 && int(rest.definitions[0]) < n.definition {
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
		dst, rest.values = rest.values[0].AppendJSON(dst), rest.values[1:]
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
