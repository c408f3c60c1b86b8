package parquet

import (
	"strings"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/jsonscan"
	"github.com/streamer/streamer/internal/record"
)

// A node is a field of a file's schema.
type node struct {
	name                   string
	definition, repetition int // the levels at which it is present, and repeats
	repeated               bool
	form                   form
	children, leaves       []*node

	index  int // of a leaf among the columns
	stored Type
	decode decoder
}

// A form is what a node becomes in JSON.
type form uint8

const (
	scalar  form = iota
	object       // its children as members
	wrapper      // its only child
	entry        // of a map: "key":value
)

func newNode(column *pq.Column) *node {
	n := &node{name: column.Name(), definition: column.MaxDefinitionLevel(), repetition: column.MaxRepetitionLevel(), repeated: column.Repeated()}
	if column.Leaf() {
		n.index, n.leaves = column.Index(), []*node{n}
		n.stored, n.decode = decoderFor(column.Type())
		return n
	}
	n.form = object
	for _, child := range column.Columns() {
		n.children = append(n.children, newNode(child))
		n.leaves = append(n.leaves, n.children[len(n.children)-1].leaves...)
	}
	if len(n.children) != 1 || !n.children[0].repeated {
		return n
	}
	switch inner := n.children[0]; logical(column.Type()).(type) {
	case *format.ListType:
		// Older writers repeat the element itself, and name it in these ways.
		if n.form = wrapper; len(inner.children) == 1 && inner.name != "array" && !strings.HasSuffix(inner.name, "_tuple") {
			inner.form = wrapper
		}
	case *format.MapType:
		if n.form = wrapper; len(inner.children) == 2 && inner.children[0].form == scalar {
			inner.form = entry
		}
	}
	return n
}

// markHalves finds the columns of 16-bit floats, which the library takes for bytes.
func markHalves(fields []*node, schema []format.SchemaElement) {
	var halves []bool // by leaf
	for _, element := range schema[1:] {
		if _, half := element.LogicalType.Value.(*format.Float16Type); element.Type.Valid && element.NumChildren.V == 0 {
			halves = append(halves, half)
		}
	}
	for _, field := range fields {
		for _, leaf := range field.allLeaves() {
			if halves[leaf.index] {
				leaf.stored, leaf.decode = Type{Kind: Float}, decodeHalf
			}
		}
	}
}

func (n *node) allLeaves() []*node {
	if n == nil {
		return nil
	}
	return n.leaves
}

// read returns a top-level field's column for one section.
func (n *node) read(g *group, section int, rows []uint32) (_ record.Column, err error) {
	a := assembly{leaves: make([][]pq.Value, len(n.leaves))}
	for i, leaf := range n.leaves {
		if a.first = n.leaves[0].index; len(rows) > 0 {
			if a.leaves[i], err = g.cursors[leaf.index].take(section); err != nil {
				return nil, err
			}
		}
	}
	if n.form == scalar && !n.repeated {
		return Typed{flatColumn{a.leaves[0], n.decode}, n.stored}, nil
	}
	values := make([]record.Value, len(rows))
	var text []byte
	for i := 0; i < len(values) && len(n.leaves) > 0; i++ {
		start := len(text)
		if text = a.appendField(text, n); text[start] != 'n' {
			values[i] = record.NewJSON(record.String(text[start:]))
		}
	}
	return Typed{&record.Computed{Rows: rows, Values: values}, Type{Kind: JSON}}, nil
}

// A flatColumn converts only the values that are asked for.
type flatColumn struct {
	values []pq.Value
	decode decoder
}

func (c flatColumn) Gather(a *record.Arena, rows []uint32) []record.Value {
	values := a.Values.Take(len(rows))
	for i, row := range rows {
		if v := &c.values[row]; v.IsNull() {
			values[i] = record.Value{}
		} else {
			values[i] = c.decode(a, v)
		}
	}
	return values
}

// An assembly puts nested values together again from the levels of their leaves.
type assembly struct {
	leaves [][]pq.Value // what is left of each
	first  int          // the index of the first leaf
	arena  record.Arena
}

func (a *assembly) rest(n *node) *[]pq.Value { return &a.leaves[n.leaves[0].index-a.first] }

func (a *assembly) appendField(dst []byte, n *node) []byte {
	if len(n.leaves) == 0 {
		return append(dst, "null"...)
	}
	rest, brackets := a.rest(n), "[]"
	if n.form == entry {
		brackets = "{}"
	}
	if (*rest)[0].DefinitionLevel() < n.definition {
		for _, leaf := range n.leaves {
			*a.rest(leaf) = (*a.rest(leaf))[1:]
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
	for len(*rest) > 0 && (*rest)[0].RepetitionLevel() == n.repetition {
		dst = a.appendValue(append(dst, ','), n)
	}
	return append(dst, brackets[1])
}

func (a *assembly) appendValue(dst []byte, n *node) []byte {
	switch n.form {
	case scalar:
		rest := a.rest(n)
		a.arena.Reset()
		dst, *rest = n.decode(&a.arena, &(*rest)[0]).AppendJSON(dst), (*rest)[1:]
		return dst
	case wrapper:
		return a.appendField(dst, n.children[0])
	case entry:
		start := len(dst)
		if dst = a.appendField(dst, n.children[0]); dst[start] != '"' {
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
