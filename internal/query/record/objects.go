package record

import (
	"slices"

	"github.com/streamer/streamer/internal/base/jsonscan"
	"github.com/streamer/streamer/internal/base/unchecked"
)

// Objectified is rows of a block, ready to be written as JSON objects.
type Objectified struct {
	// Values has, for each column, the values of the rows.
	Values [][]Value

	block   *Block
	rows    []uint32
	written []bool
}

// Objectify gathers what is needed to write rows as JSON objects.
func (b *Block) Objectify(a *Arena, rows []uint32) *Objectified {
	o := &Objectified{Values: make([][]Value, len(b.Columns)), block: b, rows: rows}
	for i, column := range b.Columns {
		o.Values[i] = column.Gather(a, rows)
	}
	if b.Objects != nil {
		o.written = make([]bool, len(b.Columns))
	}
	return o
}

// Append writes the i-th row. Untouched members are copied as they came.
func (o *Objectified) Append(dst []byte, i int) []byte {
	b, start := o.block, len(dst)
	if b.Objects != nil {
		object := &b.Objects[o.rows[i]]
		if len(b.Columns) == 0 && len(b.Dropped) == 0 {
			return append(dst, object.Text...)
		}
		dst = o.appendMembers(dst, object, i)
	}
	for c, label := range b.Schema.labels {
		v := &o.Values[c][i]
		if o.written != nil && (o.written[c] || v.kind == Absent) {
			continue
		}
		// The two commonest cases are spared a call.
		switch dst = unchecked.Append(dst, label); {
		case v.IsText() && v.Traits()&Plain != 0:
			dst = append(unchecked.Append(append(dst, '"'), v.text), '"')
		case v.kind == Decimal && v.text != "":
			dst = unchecked.Append(dst, v.text)
		default:
			dst = v.AppendJSON(dst)
		}
	}
	if len(dst) == start {
		return append(dst, "{}"...)
	}
	dst[start] = '{' // in place of the first comma
	return append(dst, '}')
}

func (o *Objectified) appendMembers(dst []byte, object *jsonscan.Node, i int) []byte {
	schema := o.block.Schema
	clear(o.written)
	for _, member := range object.Members {
		name := object.Name(member)
		if c := slices.Index(schema.names, name); c >= 0 {
			dst, o.written[c] = o.Values[c][i].AppendJSON(append(dst, schema.labels[c]...)), true
		} else if !slices.Contains(o.block.Dropped, name) {
			dst = append(append(dst, ','), object.Text[member.NameStart-1:member.End]...)
		}
	}
	return dst
}
