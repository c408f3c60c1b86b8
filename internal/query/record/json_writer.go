package record

import (
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// A JSONWriter writes rows of a block as JSON objects.
type JSONWriter struct {
	// Values has, for each column, the values of the rows.
	Values []*Vector

	block   *Block
	rows    []uint32
	written []bool // by column: it has replaced a member of the current row's object
}

// NewJSONWriter returns a writer for some of the block's rows.
func (b *Block) NewJSONWriter(a *Arena, rows []uint32) *JSONWriter {
	o := &JSONWriter{Values: make([]*Vector, len(b.Columns)), block: b, rows: rows}
	for i, column := range b.Columns {
		o.Values[i] = a.Vector(column, rows)
	}
	if b.Objects != nil {
		o.written = make([]bool, len(b.Columns))
	}
	return o
}

// Append writes the i-th row. Members that no step has changed are copied verbatim.
func (o *JSONWriter) Append(dst []byte, i int) []byte {
	b, start := o.block, len(dst)
	if b.Objects != nil {
		object := &b.Objects[o.rows[i]]
		if len(b.Columns) == 0 && len(b.Dropped) == 0 {
			return append(dst, object.Text...)
		}
		dst = o.appendMembers(dst, object, i)
	}
	for c, label := range b.Schema.labels {
		v := o.Values[c]
		if o.written != nil && (o.written[c] || v.IsMisfit(i) && v.boxed[i].kind == Absent) {
			continue
		}
		dst = unchecked.Append(dst, label)
		switch { // the most common cases are inlined for speed
		case v.IsText() && v.Traits[i]&Plain != 0, v.Kind == Time && v.Texts != nil && v.Texts[i] != "":
			dst = append(unchecked.Append(append(dst, '"'), v.Texts[i]), '"')
		case v.Kind == Decimal && v.Texts != nil && v.Texts[i] != "":
			dst = unchecked.Append(dst, v.Texts[i])
		default:
			dst = v.At(i).AppendJSON(dst)
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{' // in place of the first comma
	return append(dst, '}')
}

// appendMembers writes the members of a row's own object, each after a comma. It uses a
// column's value where one replaces a member.
func (o *JSONWriter) appendMembers(dst []byte, object *jsonscan.Node, i int) []byte {
	schema := o.block.Schema
	clear(o.written)
	for _, member := range object.Members {
		name := object.Name(member)
		if c := slices.Index(schema.names, name); c >= 0 {
			dst, o.written[c] = o.Values[c].At(i).AppendJSON(append(dst, schema.labels[c]...)), true
		} else if !slices.Contains(o.block.Dropped, name) {
			dst = append(append(dst, ','), object.Text[member.NameStart-1:member.End]...)
		}
	}
	return dst
}
