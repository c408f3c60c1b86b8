package parquet

import (
	"strings"

	pq "github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/streamer/streamer/internal/query/record"
	"github.com/streamer/streamer/internal/query/types"
)

// A node is a field in a file's schema tree. Its leaves are the columns that are stored.
type node struct {
	name                   string
	definition, repetition int // its maximum definition and repetition levels, as Parquet defines them
	repeated               bool
	form                   form
	children, leaves       []*node

	index    int // a leaf's index among the file's columns
	physical pq.Type
	stored   types.Type
	decode   decoder
}

// A form says how a node is represented in JSON.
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
		n.index, n.physical, n.leaves = column.Index(), column.Type(), []*node{n}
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
		// Older writers repeat the element itself, without a wrapper, and call it array or NAME_tuple.
		n.form = wrapper
		if len(inner.children) == 1 && inner.name != "array" && !strings.HasSuffix(inner.name, "_tuple") {
			inner.form = wrapper
		}
	case *format.MapType:
		n.form = wrapper
		if len(inner.children) == 2 && inner.children[0].form == scalar {
			inner.form = entry
		}
	}
	return n
}

// markFloat16 fixes the decoder of the columns of 16-bit floats, which parquet-go takes
// for byte arrays.
func markFloat16(fields []*node, schema []format.SchemaElement) {
	var halves []bool // by leaf
	for _, element := range schema[1:] {
		if _, half := element.LogicalType.Value.(*format.Float16Type); element.Type.Valid && element.NumChildren.V == 0 {
			halves = append(halves, half)
		}
	}
	for _, field := range fields {
		for _, leaf := range field.allLeaves() {
			if halves[leaf.index] {
				leaf.stored, leaf.decode = types.Of(types.Float), ofBytes(decodeHalf)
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

// flat reports whether n has one scalar in each row.
func (n *node) flat() bool { return n.form == scalar && !n.repeated }

// fieldType returns the type of what assembler.appendField writes.
func (n *node) fieldType() types.Type {
	switch {
	case len(n.leaves) == 0:
		return types.Type{}
	case n.form == entry:
		return types.KeyedMapOf(n.children[0].keyType(), n.children[1].fieldType())
	case n.repeated:
		return types.ListOf(n.valueType())
	}
	return n.valueType()
}

// valueType returns the type of what assembler.appendValue writes.
func (n *node) valueType() types.Type {
	switch n.form {
	case scalar:
		return n.stored
	case wrapper:
		return n.children[0].fieldType()
	}
	fields := make([]types.Field, len(n.children))
	for i, child := range n.children {
		fields[i] = types.Field{Name: child.name, Type: child.fieldType()}
	}
	return types.StructOf(fields...)
}

// keyType returns the type of a map's keys, which is text if no other describes them.
func (n *node) keyType() types.Type {
	if !n.flat() || !n.stored.Known() || n.stored.Kind == types.JSON {
		return types.Of(types.String)
	}
	return n.stored
}

// column builds a top-level field's column from the page slices of each of its leaves.
func (n *node) column(leaves [][]pageSlice, rows []uint32) record.Column {
	if n.flat() {
		return record.Typed{Column: flatColumn(leaves[0]), Type: n.stored}
	}
	return record.Typed{Column: &record.Computed{Rows: rows, Values: assemble(n, leaves, len(rows))}, Type: n.fieldType()}
}
