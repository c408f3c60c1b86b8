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
	logical  format.LogicalTypeValue
	stored   types.Type
	decoder
}

// A form says how a node is represented in JSON.
type form uint8

const (
	scalar  form = iota
	object       // its children as members
	wrapper      // its only child
	entry        // of a map: "key":value
)

// A schemaReader builds nodes from a file's list of schema elements. It panics if that is damaged.
type schemaReader struct {
	elements []format.SchemaElement
	leaves   int
}

// maxNesting is far deeper than any real schema, and bounds the recursion.
const maxNesting = 1000

func (r *schemaReader) read(parent *node, depth int) *node {
	e := &r.elements[0]
	r.elements = r.elements[1:]
	n := &node{name: strings.Clone(e.Name), logical: logicalType(e)}
	if depth > maxNesting {
		panic("its fields are nested too deeply")
	}
	if parent != nil {
		n.repeated = e.RepetitionType.V == format.Repeated
		n.definition, n.repetition = parent.definition+record.Bit(e.RepetitionType.V != format.Required), parent.repetition+record.Bit(n.repeated)
	}
	if parent != nil && e.Type.Valid && e.NumChildren.V == 0 {
		n.index, n.physical, n.leaves = r.leaves, physicalType(e), []*node{n}
		n.stored, n.decoder = decoderFor(e, n.physical.Kind())
		r.leaves++
		return n
	}
	n.form = object
	for range e.NumChildren.V {
		n.children = append(n.children, r.read(n, depth+1))
		n.leaves = append(n.leaves, n.children[len(n.children)-1].leaves...)
	}
	if len(n.children) != 1 || !n.children[0].repeated {
		return n
	}
	switch inner := n.children[0]; n.logical.(type) {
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

// column builds a top-level field's column from the rows of each of its leaves.
func (n *node) column(leaves []*leafSection, rows []uint32) record.Column {
	switch {
	case len(leaves) == 0:
		return record.Typed{Column: record.Constant{}, Type: n.fieldType()}
	case n.flat():
		return record.Typed{Column: leaves[0].flatColumn(rows), Type: n.stored}
	}
	return record.Typed{Column: &record.Computed{Rows: rows, Values: assemble(n, leaves, len(rows))}, Type: n.fieldType()}
}
